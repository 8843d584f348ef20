//! Finds a Jekyll project, and reads its configuration.

use std::{path::Path, sync::LazyLock};

use mandate::Result;
use regex::Regex;
use serde_json::Value;

use super::{Collection, DefaultValues, Jekyll, NAME, POSTS, exclusion::JekyllExclusions};
use crate::{
    content::{Address, AddressKind, Fields, ProjectRelation},
    filesystem::{
        ExclusionInput, ExclusionRules, ProjectConfig, ProjectDescription, ProjectInput, ProjectReader,
        RegisteredReader, UsualBuild,
    },
    generators::shared::{
        config::has_extension,
        config::{
            find_file, get_list, get_string, get_strings, is_enabled, normalize_directory, read_config_table,
        },
        links::BaseUrl,
        references::ReferenceCollector,
    },
};

/// The keys of `defaults` that decide whether and where a page is built.
const INHERITED_KEYS: [&str; 5] = ["published", "permalink", "slug", "category", "categories"];
static LINK_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{%-?\s*link\s+/?([^\s{%]+)").expect("the pattern is valid"));
static POST_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{%-?\s*post_url\s+/?([^\s{%]+)").expect("the pattern is valid"));

inventory::submit!(RegisteredReader(&JekyllReader));

struct JekyllReader;

fn read_settings(config: &Fields, base_path: Option<&str>) -> Jekyll {
    let get_directory = |key| normalize_directory(get_string(config, key).unwrap_or_default());
    let collections_directory = get_directory("collections_dir");
    let read_defaults = |set: &Value| {
        let get_scope = |key| set.get("scope")?.get(key)?.as_str();
        let path = get_scope("path").unwrap_or_default().trim().trim_start_matches('/');
        let values =
            set.get("values")?.as_object()?.iter().filter(|(key, _)| INHERITED_KEYS.contains(&key.as_str()));
        Some(DefaultValues {
            path: path.strip_prefix(&collections_directory).unwrap_or(path).to_owned(),
            collection: get_scope("type").map(str::to_owned),
            values: values.map(|(key, value)| (key.clone(), value.clone())).collect(),
        })
    };
    let mut defaults: Vec<_> = get_list(config, "defaults")
        .iter()
        .filter_map(read_defaults)
        .filter(|set| !set.values.is_empty())
        .collect();
    defaults.sort_by_key(|set| (set.path.len(), set.collection.is_some()));
    let collections = config.get("collections").and_then(Value::as_object).into_iter().flatten();
    let collections = collections
        .filter(|(label, settings)| *label == POSTS || is_enabled(settings.get("output")))
        .map(|(label, settings)| {
            let permalink = settings.get("permalink").and_then(Value::as_str).map(str::to_owned);
            (label.clone(), Collection { permalink, builds_future: is_enabled(settings.get("future")) })
        });
    let has_plugin = |name: &str| {
        get_strings(config, "plugins").chain(get_strings(config, "gems")).any(|plugin| plugin == name)
    };
    Jekyll {
        site_url: BaseUrl::new(
            get_string(config, "url"),
            base_path.or(get_string(config, "baseurl")).or(Some("")),
        ),
        source: get_directory("source"),
        permalink: get_string(config, "permalink").unwrap_or_default().to_owned(),
        collections: collections.collect(),
        defaults,
        collections_directory,
        builds_future: is_enabled(config.get("future")),
        time_zone: get_string(config, "timezone").map(str::to_owned),
        has_redirect_plugin: has_plugin("jekyll-redirect-from"),
        has_relative_links: has_plugin("jekyll-relative-links"),
        has_optional_front_matter: has_plugin("jekyll-optional-front-matter"),
    }
}

impl ProjectReader for JekyllReader {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn get_usual_build(&self, config: &ProjectConfig) -> Option<UsualBuild> {
        Some(config.describe_build("bundle exec jekyll build", "destination", "_site"))
    }

    fn get_content_directory(&self) -> &'static str {
        ""
    }

    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        match find_file(root, ["_config.yml", "_config.yaml", "_config.toml"]) {
            Some(file) => Ok(Some(ProjectConfig {
                values: read_config_table(root, &file)?,
                file,
                ..ProjectConfig::default()
            })),
            None => Ok((root.join("_posts").is_dir() && !root.join("_index.md").exists())
                .then(ProjectConfig::default)),
        }
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let config = &input.project.config;
        let mut jekyll = read_settings(&config.values, input.options.base_path.as_deref());
        // GitHub Pages turns on these two by itself.
        let is_github_pages = input.read_text("Gemfile").is_some_and(|gems| {
            gems.lines().any(|line| line.trim_start().starts_with("gem") && line.contains("github-pages"))
        });
        jekyll.has_relative_links |= is_github_pages;
        jekyll.has_optional_front_matter |= is_github_pages;

        let mut references = ReferenceCollector::new(input, &jekyll.site_url);
        let names = input.list_files("");
        let templates = names.iter().filter(|name| {
            has_extension(name, &["html"]) || name.contains("_includes/") || name.contains("_data/")
        });
        let texts =
            references.read_texts(&Vec::from_iter(templates.chain([&config.file]).map(String::as_str)));
        references.add_matches(&texts, &LINK_TAG, |name| Address::new(AddressKind::File, name));
        references.add_matches(&texts, &POST_TAG, |name| Address::new(AddressKind::Name, name));
        references.add_url_links(&texts, ProjectRelation::Links);
        for name in get_strings(&config.values, "header_pages") {
            references.add(&Address::new(AddressKind::File, name), ProjectRelation::Links, &config.file);
        }
        // Jekyll builds an HTML page, which is a draft to Mandate because it cannot render that.
        for name in names.iter().filter(|name| has_extension(name, &["html"]) && !name.starts_with('_')) {
            references.add(&Address::new(AddressKind::File, name), ProjectRelation::Provides, name);
        }
        Ok(ProjectDescription {
            addresses: references.addresses,
            settings: serde_json::to_value(&jekyll)?,
            ..ProjectDescription::default()
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        input: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        let config = &input.listing.project.config.values;
        Ok(Some(Box::new(JekyllExclusions::new(read_settings(config, None), config))))
    }
}
