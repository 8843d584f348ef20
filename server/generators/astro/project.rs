//! Finds an Astro project, and reads the literal values in its configuration.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::LazyLock,
};

use mandate::Result;
use regex::Regex;

use super::{Astro, NAME};
use crate::{
    content::{Address, AddressKind, Languages, ProjectRelation},
    filesystem::{
        ExclusionInput, ExclusionRules, ProjectConfig, ProjectDescription, ProjectInput, ProjectReader,
        RegisteredReader, UsualBuild, get_base_name, get_parent_directory,
    },
    generators::shared::{
        config::{has_extension, read_config_script},
        javascript::{find_literal, read_literals, select_literals},
        links::BaseUrl,
        references::ReferenceCollector,
    },
};

const STARLIGHT_DIRECTORY: &str = "src/content/docs/";
const PAGES_DIRECTORY: &str = "src/pages/";
const ROOT_LOCALE: &str = "root";
static COLLECTION_QUERY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"getCollection\(\s*['"]([\w-]+)['"]"#).expect("the pattern is valid"));

inventory::submit!(RegisteredReader(&AstroReader));

struct AstroReader;

struct AstroExclusions;

impl ExclusionRules for AstroExclusions {
    fn ignores(&self, name: &str) -> bool {
        get_base_name(name).starts_with('_') && has_extension(name, &["md", "mdx", "markdown"])
    }
}

/// Starlight's locales, from the setting, or else the configuration, or else the names of the directories.
fn read_languages(input: &ProjectInput) -> Languages {
    let config = &input.project.config.values;
    let get_locale = |path: &String| Some(path.split_once("locales.")?.1.split('.').next()?.to_lowercase());
    let mut folders: BTreeSet<_> = config.keys().filter_map(get_locale).filter(|name| name != "[]").collect();
    let named_default =
        select_literals(config, |path| path.ends_with("defaultLocale")).find(|name| *name != ROOT_LOCALE);
    let mut default = named_default
        .or(find_literal(config, "locales.root.lang"))
        .unwrap_or(&input.languages.default)
        .to_lowercase();
    if let Some(first) = input.options.languages.first() {
        default = first.clone();
        let has_directory = |code: &&String| *code != first || input.listing.contains(&format!("{first}/"));
        folders = input.options.languages.iter().filter(has_directory).cloned().collect();
    } else if folders.is_empty() {
        folders = input.languages.folders.clone();
    }
    folders.remove(ROOT_LOCALE);
    Languages { default, folders, ..Languages::default() }
}

/// A collection is taken to be served by the page with one parameter that queries it, such as `blog/[...id].astro`.
fn read_routes(input: &ProjectInput) -> BTreeMap<String, String> {
    let read_route = |name: String| {
        let route = name.strip_prefix(PAGES_DIRECTORY)?;
        let is_entry_page = ["[id].astro", "[slug].astro", "[...id].astro", "[...slug].astro"]
            .contains(&get_base_name(route));
        let directory = Some(get_parent_directory(route))
            .filter(|directory| is_entry_page && !directory.contains('['))?;
        Some((
            COLLECTION_QUERY.captures(&input.read_text(&name)?)?.get(1)?.as_str().to_owned(),
            directory.to_owned(),
        ))
    };
    input.list_files(PAGES_DIRECTORY).into_iter().filter_map(read_route).collect()
}

impl ProjectReader for AstroReader {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn get_usual_build(&self, _config: &ProjectConfig) -> Option<UsualBuild> {
        Some(UsualBuild { command: "npm run build".into(), output_directory: "dist".into() })
    }

    fn get_content_directory(&self) -> &'static str {
        STARLIGHT_DIRECTORY
    }

    fn list_source_directories(&self) -> &'static [&'static str] {
        &["src/", "public/"]
    }

    fn list_output_directories(&self) -> &'static [&'static str] {
        &["dist/"]
    }

    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        let Some((file, text)) = read_config_script(root, "astro.config")? else { return Ok(None) };
        let content_directory =
            if text.contains("@astrojs/starlight") { STARLIGHT_DIRECTORY } else { "src/content/" };
        Ok(Some(ProjectConfig {
            file,
            values: read_literals(&text),
            content_directory: content_directory.into(),
            ..ProjectConfig::default()
        }))
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let ProjectConfig { file, values: config, content_directory, .. } = &input.project.config;
        let base_path = input.options.base_path.as_deref().or(find_literal(config, "base")).or(Some(""));
        let astro = Astro {
            site_url: BaseUrl::new(find_literal(config, "site"), base_path),
            content_directory: content_directory.clone(),
            is_starlight: content_directory == STARLIGHT_DIRECTORY,
            has_file_urls: find_literal(config, "build.format") == Some("file"),
            routes: read_routes(input),
        };
        let mut references = ReferenceCollector::new(input, &astro.site_url);
        references.add_static_files("public/");
        references.add_importable_files();
        let texts = references.read_texts(&[file, PAGES_DIRECTORY, "src/components/", "src/layouts/"]);
        references.add_url_links(&texts, ProjectRelation::Links);
        for id in select_literals(config, |path| {
            path.contains("sidebar.") && (path.ends_with(".slug") || path.ends_with(".[]"))
        }) {
            references.add(&Address::new(AddressKind::Name, id), ProjectRelation::Requires, file);
        }
        let untranslated = || Languages {
            default: input.options.languages.first().unwrap_or(&input.languages.default).clone(),
            ..Languages::default()
        };
        Ok(ProjectDescription {
            addresses: references.addresses,
            settings: serde_json::to_value(&astro)?,
            languages: Some(if astro.is_starlight { read_languages(input) } else { untranslated() }),
            has_fixed_languages: true,
            ..ProjectDescription::default()
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        _: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        Ok(Some(Box::new(AstroExclusions)))
    }
}
