//! Finds a Zola project, and reads its configuration.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use globset::GlobMatcher;
use mandate::Result;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{NAME, SlugStrategy, Zola};
use crate::{
    content::{Address, AddressKind, Fields, Languages, ProjectRelation},
    filesystem::{
        ExclusionInput, ExclusionRules, ProjectConfig, ProjectDescription, ProjectInput, ProjectReader,
        RegisteredReader, UsualBuild,
    },
    generators::shared::{
        config::{compile_glob, find_file, get_list, get_string, get_strings, is_enabled, read_config_table},
        links::BaseUrl,
        references::ReferenceCollector,
    },
};

/// A page that a template or the configuration names by its file.
static PAGE_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:path\s*=\s*["']|["']@/)(?:@/)?([^"'\s#]+\.md)"#).expect("the pattern is valid")
});

inventory::submit!(RegisteredReader(&ZolaReader));

struct ZolaReader;

/// Zola has no inherited settings, and publishes a page regardless of its date.
struct ZolaExclusions<'a> {
    root: &'a Path,
    ignored: Vec<GlobMatcher>,
}

impl ExclusionRules for ZolaExclusions<'_> {
    fn ignores(&self, name: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.is_match(self.root.join(name)))
    }
}

fn list_language_tables(config: &Fields) -> impl Iterator<Item = (&String, &Value)> {
    config.get("languages").and_then(Value::as_object).into_iter().flatten()
}

fn read_settings(input: &ProjectInput) -> Zola {
    let ProjectConfig { file, values: config, .. } = &input.project.config;
    let get_nested = |top: &str, key: &str| config.get(top)?.get(key);
    let get_strategy = |key| {
        get_nested("slugify", key).and_then(|value| SlugStrategy::deserialize(value).ok()).unwrap_or_default()
    };
    let tables = list_language_tables(config).filter_map(|(_, table)| table.as_object()).chain([config]);
    let taxonomies = tables
        .flat_map(|table| get_list(table, "taxonomies"))
        .filter_map(|taxonomy| taxonomy.get("name")?.as_str());
    let theme_templates = get_string(config, "theme").map(|theme| format!("themes/{theme}/templates/"));
    let mut templates = BTreeSet::new();
    for directory in theme_templates.iter().map(String::as_str).chain(["templates/"]) {
        templates.extend(
            input
                .list_files(directory)
                .iter()
                .filter_map(|name| Some(name.strip_prefix(directory)?.to_owned())),
        );
    }
    let has_shortcodes = templates.iter().any(|name| name.starts_with("shortcodes/"));
    templates.retain(|name| !name.starts_with("shortcodes/"));
    let untemplated: Vec<_> = get_strings(config, "skip_content_templating")
        .filter_map(|pattern| compile_glob(pattern, false))
        .collect();
    let is_untemplated = |name: &&String| untemplated.iter().any(|pattern| pattern.is_match(name));
    Zola {
        site_url: BaseUrl::new(get_string(config, "base_url"), input.options.base_path.as_deref()),
        path_slugs: get_strategy("paths"),
        anchor_slugs: get_strategy("anchors"),
        keeps_dates: is_enabled(get_nested("slugify", "paths_keep_dates")),
        allows_broken_links: get_nested("link_checker", "internal_level")
            .is_some_and(|level| level == "warn"),
        has_shortcodes,
        untemplated_files: input.listing.entries.keys().filter(is_untemplated).cloned().collect(),
        taxonomies: (!file.is_empty()).then(|| taxonomies.map(str::to_owned).collect()),
        templates: (!templates.is_empty()).then(|| Vec::from_iter(templates)),
    }
}

impl ProjectReader for ZolaReader {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn get_usual_build(&self, config: &ProjectConfig) -> Option<UsualBuild> {
        Some(config.describe_build("zola build", "output_dir", "public"))
    }

    fn get_content_directory(&self) -> &'static str {
        "content/"
    }

    fn list_source_directories(&self) -> &'static [&'static str] {
        &["templates/", "static/", "themes/"]
    }

    fn list_output_directories(&self) -> &'static [&'static str] {
        &["public/"]
    }

    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        let Some(file) =
            find_file(root, ["zola.toml", "config.toml"]).filter(|_| root.join("content").is_dir())
        else {
            return Ok(None);
        };
        let values = read_config_table(root, &file)?;
        let is_zola = file == "zola.toml" || values.contains_key("base_url");
        Ok(is_zola.then(|| ProjectConfig {
            file,
            values,
            content_directory: "content/".into(),
            ..ProjectConfig::default()
        }))
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let ProjectConfig { file, values: config, .. } = &input.project.config;
        let zola = read_settings(input);
        let default = get_string(config, "default_language").unwrap_or(&input.languages.default).to_owned();
        let mut suffixes: BTreeSet<_> = list_language_tables(config).map(|(code, _)| code.clone()).collect();
        suffixes.retain(|code| *code != default);
        suffixes.extend(input.languages.suffixes.get(&default).cloned());
        let mut references = ReferenceCollector::new(input, &zola.site_url);
        references.add_static_files("static/");
        // Under another name, such a page may be run as a template.
        let has_tags = |text: String| ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening));
        for name in zola
            .untemplated_files
            .iter()
            .filter(|name| input.read_text(&format!("content/{name}")).is_some_and(has_tags))
        {
            references.add(&Address::new(AddressKind::File, name), ProjectRelation::Requires, file);
        }
        let texts = references.read_texts(&["templates/", file]);
        references.add_matches(&texts, &PAGE_REFERENCE, |name| Address::new(AddressKind::File, name));
        references.add_url_links(&texts, ProjectRelation::Links);
        Ok(ProjectDescription {
            addresses: references.addresses,
            settings: serde_json::to_value(&zola)?,
            languages: (!file.is_empty()).then(|| Languages { default, suffixes, ..Languages::default() }),
            has_fixed_languages: !file.is_empty(),
            ..ProjectDescription::default()
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        input: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        let patterns = get_strings(&input.listing.project.config.values, "ignored_content");
        let ignored = patterns.filter_map(|pattern| compile_glob(pattern, false)).collect();
        Ok(Some(Box::new(ZolaExclusions { root: &input.listing.root, ignored })))
    }
}
