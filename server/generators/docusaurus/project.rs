//! Finds a Docusaurus project, and reads the literal values in its configuration.

use std::path::Path;

use mandate::Result;

use super::{Docusaurus, NAME};
use crate::{
    content::{Address, AddressKind, Fields, Languages, ProjectRelation},
    filesystem::{
        ExclusionInput, ExclusionRules, ProjectConfig, ProjectDescription, ProjectInput, ProjectReader,
        RegisteredReader, UsualBuild, get_parent_directory, split_extension,
    },
    generators::shared::{
        config::{has_extension, normalize_directory, read_config_script},
        javascript::{find_literal, read_literals, select_literals},
        links::{BaseUrl, join_path},
        references::ReferenceCollector,
    },
};

/// The keys in a sidebar whose values are no ids.
const LABEL_KEYS: [&str; 6] = ["type", "label", "title", "description", "dirName", "className"];

inventory::submit!(RegisteredReader(&DocusaurusReader));

struct DocusaurusReader;

/// A page whose name or directory starts with `_` is only imported by others.
struct DocusaurusExclusions;

impl ExclusionRules for DocusaurusExclusions {
    fn ignores(&self, name: &str) -> bool {
        has_extension(name, &["md", "mdx"]) && name.split('/').any(|name| name.starts_with('_'))
            || has_extension(name, &["markdown"])
    }
}

fn read_settings(input: &ProjectInput) -> Docusaurus {
    let ProjectConfig { file, values: config, content_directory, .. } = &input.project.config;
    let site_directory = get_parent_directory(file);
    let has_versions = input.list_files(&format!("{site_directory}versions.json")).len() == 1;
    let is_unreleased = has_versions && find_literal(config, "docs.lastVersion") != Some("current");
    let version =
        find_literal(config, "versions.current.path").unwrap_or(if is_unreleased { "next" } else { "" });
    let base_path = input.options.base_path.as_deref().or(find_literal(config, "baseUrl")).or(Some(""));
    Docusaurus {
        site_url: BaseUrl::new(find_literal(config, "url"), base_path),
        content_directory: content_directory.clone(),
        site_directory: site_directory.to_owned(),
        route: join_path(find_literal(config, "docs.routeBasePath").unwrap_or("docs"), version),
        has_trailing_slash: find_literal(config, "trailingSlash").map(|flag| flag == "true"),
        allows_broken_links: find_literal(config, "onBrokenLinks").is_some_and(|level| level != "throw"),
        has_strict_mdx: ["future.v4", "v4.mdx1CompatDisabledByDefault"]
            .iter()
            .any(|keys| find_literal(config, keys) == Some("true"))
            && find_literal(config, "mdx1Compat.comments") != Some("true"),
        has_commonmark: find_literal(config, "markdown.format").is_some_and(|format| format != "mdx"),
    }
}

/// Adds the ids at the keys in `literals` that `is_id_key` accepts.
fn add_required_ids(
    references: &mut ReferenceCollector,
    file: &str,
    literals: &Fields,
    is_id_key: impl Fn(&str) -> bool,
) {
    for id in select_literals(literals, |path| is_id_key(path.rsplit('.').next().unwrap_or(path))) {
        references.add(&Address::new(AddressKind::Name, id), ProjectRelation::Requires, file);
    }
}

impl ProjectReader for DocusaurusReader {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn get_usual_build(&self, config: &ProjectConfig) -> Option<UsualBuild> {
        let directory = get_parent_directory(&config.file);
        let prefix = if directory.is_empty() { String::new() } else { format!(" --prefix {directory}") };
        Some(UsualBuild {
            command: format!("npm run build{prefix}"),
            output_directory: format!("{directory}build"),
        })
    }

    fn get_content_directory(&self) -> &'static str {
        "docs/"
    }

    fn list_source_directories(&self) -> &'static [&'static str] {
        &["src/", "static/", "blog/", "sidebar", "versions.json", "website/"]
    }

    fn list_output_directories(&self) -> &'static [&'static str] {
        &["build/", "website/build/"]
    }

    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        for site_directory in ["", "website/"] {
            if let Some((file, text)) =
                read_config_script(root, &format!("{site_directory}docusaurus.config"))?
            {
                let values = read_literals(&text);
                let content_directory = normalize_directory(&join_path(
                    site_directory,
                    find_literal(&values, "docs.path").unwrap_or("docs"),
                ));
                return Ok(Some(ProjectConfig {
                    file,
                    values,
                    content_directory,
                    ..ProjectConfig::default()
                }));
            }
        }
        Ok(None)
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let ProjectConfig { file, values: config, content_directory, .. } = &input.project.config;
        let docusaurus = read_settings(input);
        let in_site = |name: &str| format!("{}{name}", docusaurus.site_directory);
        let mut references = ReferenceCollector::new(input, &docusaurus.site_url);
        references.add_static_files(&in_site("static/"));
        references.add_importable_files();
        let pages_directory = in_site("src/pages/");
        for name in input.list_files(&pages_directory) {
            let path = split_extension(name.strip_prefix(&pages_directory).unwrap_or(&name))
                .0
                .trim_end_matches("index");
            references.add(
                &Address::for_page_url(&docusaurus.site_url.join(path)),
                ProjectRelation::Provides,
                &name,
            );
        }
        let relation =
            if docusaurus.allows_broken_links { ProjectRelation::Links } else { ProjectRelation::Requires };
        references
            .add_url_links(&references.read_texts(&[file, &in_site("src/"), &in_site("blog/")]), relation);
        add_required_ids(&mut references, file, config, |key| key == "docId");
        for (name, text) in references.read_texts(&[&in_site("sidebar")]) {
            add_required_ids(&mut references, &name, &read_literals(&text), |key| !LABEL_KEYS.contains(&key));
        }
        for name in
            input.list_files(content_directory).into_iter().filter(|name| name.contains("/_category_."))
        {
            let category = input
                .read_text(&name)
                .and_then(|text| crate::filesystem::read_data(&name, text.as_bytes()).ok());
            let Some(id) = category.as_ref().and_then(|category| category.pointer("/link/id")?.as_str())
            else {
                continue;
            };
            let directory = get_parent_directory(&name).strip_prefix(content_directory).unwrap_or_default();
            for id in [id.to_owned(), format!("{directory}{id}")] {
                references.add(&Address::new(AddressKind::Name, id), ProjectRelation::Requires, &name);
            }
        }
        let default = input
            .options
            .languages
            .first()
            .map(String::as_str)
            .or(find_literal(config, "i18n.defaultLocale"));
        Ok(ProjectDescription {
            addresses: references.addresses,
            settings: serde_json::to_value(&docusaurus)?,
            languages: Some(Languages {
                default: default.unwrap_or("en").to_lowercase(),
                ..Languages::default()
            }),
            has_fixed_languages: true,
            ..ProjectDescription::default()
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        _: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        Ok(Some(Box::new(DocusaurusExclusions)))
    }
}
