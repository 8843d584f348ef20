//! Finds a Hugo project, and reads its configuration.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use mandate::Result;
use regex::Regex;
use serde_json::Value;

use super::{Hugo, HugoDates, HugoExclusions, NAME, Permalink, build_page_address, exclusion::is_rendered};
use crate::{
    content::{Fields, Languages, ProjectRelation},
    filesystem::{
        ExclusionInput, ExclusionRules, ProjectConfig, ProjectDescription, ProjectInput, ProjectReader,
        RegisteredReader, UsualBuild, get_base_name, get_parent_directory, parse_front_matter_settings,
    },
    generators::shared::{
        config::{
            find_file, get_list, get_string, is_enabled, normalize_directory, read_config_table,
            read_config_value,
        },
        links::BaseUrl,
        references::ReferenceCollector,
    },
};

const EXTENSIONS: [&str; 4] = ["toml", "yaml", "yml", "json"];
const CONFIG_DIRECTORY: &str = "config/_default/";
const DEFAULT_LANGUAGE: &str = "en";
/// The keys that Mandate reads, and that may have a file of their own in [`CONFIG_DIRECTORY`].
const SPLIT_KEYS: [&str; 5] = ["languages", "permalinks", "module", "markup", "frontmatter"];
/// A page that a template looks up, and would fail without.
static TEMPLATE_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\bGetPage|\b(?:rel)?ref +\S+) +"([^"%]+)""#).expect("the pattern is valid")
});

inventory::submit!(RegisteredReader(&HugoReader));

struct HugoReader;

fn find_data_file(root: &Path, stem: &str) -> Option<String> {
    find_file(root, EXTENSIONS.map(|extension| format!("{stem}.{extension}")))
}

/// Hugo reads the keys of its configuration in any letter case.
fn lowercase_nested_keys(value: Value) -> Value {
    match value {
        Value::Object(table) => {
            table.into_iter().map(|(key, value)| (key.to_lowercase(), lowercase_nested_keys(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(lowercase_nested_keys).collect(),
        other => other,
    }
}

fn list_languages(config: &Fields) -> impl Iterator<Item = (&String, &Fields)> {
    let languages = config.get("languages").and_then(Value::as_object).into_iter().flatten();
    languages.filter_map(|(code, settings)| Some((code, settings.as_object()?)))
}

/// `None` for a site that names no language at all.
fn get_default_language(config: &Fields) -> Option<String> {
    let implied = || list_languages(config).next().map(|_| DEFAULT_LANGUAGE.to_owned());
    get_string(config, "defaultcontentlanguage").map(str::to_lowercase).or_else(implied)
}

/// By language: the content directory that it has for itself, by `contentDir` or by a mount.
fn list_language_directories(config: &Fields) -> BTreeMap<String, String> {
    let own = list_languages(config)
        .filter_map(|(code, settings)| Some((code.clone(), get_string(settings, "contentdir")?)));
    let mounts =
        config.get("module").and_then(Value::as_object).map_or(&[][..], |module| get_list(module, "mounts"));
    let mounted = mounts
        .iter()
        .filter(|mount| mount.get("target").is_some_and(|target| target == "content"))
        .filter_map(|mount| {
            let language = ["/lang", "/sites/matrix/languages/0"]
                .iter()
                .find_map(|pointer| mount.pointer(pointer)?.as_str());
            let language = language
                .map(str::to_owned)
                .or_else(|| get_default_language(config))
                .unwrap_or(DEFAULT_LANGUAGE.into());
            Some((language, mount.get("source")?.as_str()?))
        });
    own.chain(mounted).map(|(code, directory)| (code, normalize_directory(directory))).collect()
}

/// The directory that has all languages' own as its children, or else that of the default language.
fn find_content_directory(config: &Fields) -> String {
    let directories = list_language_directories(config);
    let get_parent = |directory: &String| {
        directory.trim_end_matches('/').rsplit_once('/').map(|(parent, _)| format!("{parent}/"))
    };
    let default_directory = directories.get(&get_default_language(config).unwrap_or(DEFAULT_LANGUAGE.into()));
    let shared_parent = default_directory
        .and_then(get_parent)
        .filter(|parent| directories.values().all(|other| get_parent(other).as_ref() == Some(parent)));
    let general = || normalize_directory(get_string(config, "contentdir").unwrap_or("content"));
    shared_parent.or(default_directory.cloned()).unwrap_or_else(general)
}

fn read_languages(input: &ProjectInput) -> Languages {
    let ProjectConfig { values: config, content_directory, .. } = &input.project.config;
    let directories = list_language_directories(config);
    let own = directories
        .iter()
        .find(|(_, directory)| *directory == content_directory)
        .map(|(code, _)| code.clone());
    let default = own.or(get_default_language(config)).unwrap_or(input.languages.default.clone());
    let mut languages = Languages { default: default.clone(), ..Languages::default() };
    for code in list_languages(config).map(|(code, _)| code).chain([&default]) {
        match directories.get(code).map(|directory| directory.strip_prefix(content_directory.as_str())) {
            Some(Some(name)) if !name.is_empty() => {
                languages.folders.insert(code.clone());
                let name = name.trim_end_matches('/');
                languages.directory_names.extend((name != code).then(|| (code.clone(), name.to_owned())));
            }
            // Its directory is out of Mandate's reach.
            Some(None) => {}
            _ if *code != default || input.languages.suffixes.contains(code) => {
                _ = languages.suffixes.insert(code.clone())
            }
            _ => {}
        }
    }
    languages
}

fn read_permalinks(settings: &Fields, language: Option<&String>) -> Vec<Permalink> {
    let mut permalinks = Vec::new();
    let mut add_for_section = |kind: &str, section: &str, pattern: &Value| {
        permalinks.extend(pattern.as_str().map(|pattern| Permalink {
            pattern: pattern.into(),
            section: Some(section.trim_matches('/').into()),
            path: None,
            kind: Some(kind.into()),
            language: language.cloned(),
        }));
    };
    for (key, value) in settings.get("permalinks").and_then(Value::as_object).into_iter().flatten() {
        add_for_section("page", key, value);
        value
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(section, pattern)| add_for_section(key, section, pattern));
    }
    for entry in settings.get("permalinks").and_then(Value::as_array).into_iter().flatten() {
        let get_text = |pointer: &str| entry.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        permalinks.extend(get_text("/pattern").map(|pattern| {
            Permalink {
                pattern,
                section: None,
                path: get_text("/target/path").map(|path| path.to_lowercase()),
                kind: get_text("/target/kind"),
                language: get_text("/target/sites/matrix/languages/0")
                    .or(get_text("/target/lang"))
                    .or(language.cloned()),
            }
        }));
    }
    permalinks
}

pub(super) fn read_dates(config: &Fields) -> HugoDates {
    HugoDates {
        builds_future: is_enabled(config.get("buildfuture")),
        builds_expired: is_enabled(config.get("buildexpired")),
        time_zone: get_string(config, "timezone").map(str::to_owned),
    }
}

fn list_unrendered_directories(input: &ProjectInput) -> Vec<String> {
    let is_unrendered = |name: &&String| {
        let text = input.read_text(&format!("{}{name}", input.project.config.content_directory));
        let settings = text.and_then(|text| parse_front_matter_settings(text.as_bytes())).unwrap_or_default();
        let mut cascades = get_list(&settings, "cascade").iter().filter_map(Value::as_object);
        cascades.any(|cascade| !is_rendered(cascade) && !cascade.keys().any(|key| key.ends_with("target")))
    };
    let sections = input.listing.entries.keys().filter(|name| get_base_name(name) == "_index.md");
    sections.filter(is_unrendered).map(|name| get_parent_directory(name).to_owned()).collect()
}

fn read_settings(input: &ProjectInput, languages: &Languages) -> Hugo {
    let config = &input.project.config.values;
    let get_nested = |top: &str, pointer: &str| config.get(top)?.pointer(pointer);
    let default_language = get_default_language(config).unwrap_or(languages.default.clone());
    let own_permalinks =
        list_languages(config).flat_map(|(code, settings)| read_permalinks(settings, Some(code)));
    let ugly_sections = match config.get("uglyurls") {
        Some(Value::Object(sections)) => {
            sections.iter().filter(|(_, flag)| is_enabled(Some(flag))).map(|(name, _)| name.clone()).collect()
        }
        flag => Vec::from_iter(is_enabled(flag).then(String::new)),
    };
    let uses_embedded_hook = get_nested("markup", "/goldmark/renderhooks/link").is_some_and(|hook| {
        is_enabled(hook.get("enabledefault"))
            || hook.get("useembedded").is_some_and(|mode| mode == "always" || mode == "fallback")
    });
    let has_own_hook = input.listing.project_files.keys().any(|name| name.ends_with("render-link.html"));
    Hugo {
        site_url: BaseUrl::new(get_string(config, "baseurl"), input.options.base_path.as_deref()),
        root_language: (!is_enabled(config.get("defaultcontentlanguageinsubdir")))
            .then_some(default_language),
        permalinks: own_permalinks.chain(read_permalinks(config, None)).collect(),
        ugly_sections,
        keeps_path_case: is_enabled(config.get("disablepathtolower")),
        reads_file_dates: get_nested("frontmatter", "/date/0").is_some_and(|source| source == ":filename"),
        has_link_hook: list_languages(config).count() > 1 || uses_embedded_hook || has_own_hook,
        has_aliases: !is_enabled(config.get("disablealiases")),
        allows_broken_refs: get_string(config, "reflinkserrorlevel")
            .is_some_and(|level| level.eq_ignore_ascii_case("warning")),
        unrendered_directories: list_unrendered_directories(input),
        dates: read_dates(config),
    }
}

impl ProjectReader for HugoReader {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn get_usual_build(&self, config: &ProjectConfig) -> Option<UsualBuild> {
        Some(config.describe_build("hugo", "publishdir", "public"))
    }

    fn get_content_directory(&self) -> &'static str {
        "content/"
    }

    fn list_source_directories(&self) -> &'static [&'static str] {
        &["config/", "layouts/", "static/", "themes/"]
    }

    fn list_output_directories(&self) -> &'static [&'static str] {
        &["public/", "resources/"]
    }

    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        // Many programs have a `config.toml`.
        let stems =
            ["hugo", "config"].into_iter().filter(|stem| *stem == "hugo" || root.join("content").is_dir());
        let find_main = |directory: &str| {
            stems.clone().find_map(|stem| find_data_file(root, &format!("{directory}{stem}")))
        };
        let files: Vec<_> = ["", CONFIG_DIRECTORY].into_iter().filter_map(find_main).collect();
        let mut values = Fields::new();
        for file in &files {
            values.extend(read_config_table(root, file)?);
        }
        let Some(file) = files.into_iter().next().filter(|_| !values.contains_key("base_url")) else {
            return Ok(None);
        };
        for key in SPLIT_KEYS {
            if let Some(name) = find_data_file(root, &format!("{CONFIG_DIRECTORY}{key}")) {
                let value = read_config_value(root, &name)?;
                values.insert(key.into(), value.get(key).cloned().unwrap_or(value));
            }
            values.get_mut(key).into_iter().for_each(|value| *value = lowercase_nested_keys(value.take()));
        }
        let content_directory = find_content_directory(&values);
        let mut partial_directories: Vec<_> = list_language_directories(&values).into_values().collect();
        partial_directories.push(format!(
            "{content_directory}{}/",
            get_default_language(&values).unwrap_or(DEFAULT_LANGUAGE.into())
        ));
        Ok(Some(ProjectConfig { file, values, content_directory, partial_directories }))
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let config = &input.project.config;
        let languages = if config.file.is_empty() { input.languages.clone() } else { read_languages(input) };
        let hugo = read_settings(input, &languages);
        let mut references = ReferenceCollector::new(input, &hugo.site_url);
        references.add_static_files("static/");
        let templates = references.read_texts(&["layouts/"]);
        references.add_matches(&templates, &TEMPLATE_REFERENCE, |path| {
            build_page_address(&languages.default, path.trim_end_matches(".md"))
        });
        references.add_url_links(&templates, ProjectRelation::Links);
        references.add_url_links(&references.read_texts(&[&config.file, "config/"]), ProjectRelation::Links);
        Ok(ProjectDescription {
            addresses: references.addresses,
            settings: serde_json::to_value(&hugo)?,
            has_fixed_languages: !config.file.is_empty(),
            languages: Some(languages),
            ..ProjectDescription::default()
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        input: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        Ok(Some(Box::new(HugoExclusions::new(input, true)?)))
    }
}
