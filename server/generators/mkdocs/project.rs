//! Finds an MkDocs project, and reads its configuration.

use std::path::Path;

use globset::GlobMatcher;
use mandate::Result;

use super::{
    Blog, MkDocs, NAME,
    navigation::{self, REDIRECT_PLUGIN, list_plugins},
};
use crate::{
    content::{Address, AddressKind, Languages, ProjectRelation},
    filesystem::{
        DirectoryListing, ExclusionInput, ExclusionRules, ProjectConfig, ProjectDescription, ProjectInput,
        ProjectReader, RegisteredReader, UsualBuild, get_parent_directory,
    },
    generators::shared::{
        config::{
            compile_glob, find_file, get_string, is_enabled, list_path_prefixes, normalize_directory,
            read_config_table,
        },
        fields::list_texts,
        links::BaseUrl,
        references::ReferenceCollector,
    },
};

inventory::submit!(RegisteredReader(&MkDocsReader));

struct MkDocsReader;

/// A line in the format of `.gitignore`.
struct IgnorePattern {
    glob: GlobMatcher,
    is_negated: bool,
    is_directory: bool,
}

impl IgnorePattern {
    fn parse(line: &str) -> Option<Self> {
        let line = Some(line.split(" #").next()?.trim())
            .filter(|line| !line.is_empty() && !line.starts_with('#'))?;
        let pattern = line.trim_start_matches('!').trim_end_matches('/');
        let anchor = if pattern.contains('/') { "" } else { "**/" };
        let glob = compile_glob(&format!("{anchor}{}", pattern.trim_start_matches('/')), true)?;
        Some(Self { glob, is_negated: line.starts_with('!'), is_directory: line.ends_with('/') })
    }

    fn matches(&self, name: &str) -> bool {
        list_path_prefixes(name).any(|path| {
            (path.ends_with('/') || !self.is_directory) && self.glob.is_match(path.trim_end_matches('/'))
        })
    }
}

struct MkDocsExclusions<'a> {
    listing: &'a DirectoryListing,
    /// Those of `exclude_docs`, and those of `draft_docs`. In each list, the last match decides.
    pattern_lists: [Vec<IgnorePattern>; 2],
}

impl ExclusionRules for MkDocsExclusions<'_> {
    fn ignores(&self, name: &str) -> bool {
        let directory = get_parent_directory(name);
        let is_excluded = |patterns: &Vec<IgnorePattern>| {
            patterns.iter().rfind(|pattern| pattern.matches(name)).is_some_and(|pattern| !pattern.is_negated)
        };
        self.pattern_lists.iter().any(is_excluded)
            || name == format!("{directory}README.md")
                && self.listing.contains(&format!("{directory}index.md"))
    }
}

impl ProjectReader for MkDocsReader {
    fn get_name(&self) -> &'static str {
        NAME
    }

    fn get_usual_build(&self, config: &ProjectConfig) -> Option<UsualBuild> {
        Some(config.describe_build("mkdocs build", "site_dir", "site"))
    }

    fn get_content_directory(&self) -> &'static str {
        "docs/"
    }

    fn list_source_directories(&self) -> &'static [&'static str] {
        &["overrides/"]
    }

    fn list_output_directories(&self) -> &'static [&'static str] {
        &["site/", "venv/"]
    }

    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        let Some(file) = find_file(root, ["mkdocs.yml", "mkdocs.yaml"]) else { return Ok(None) };
        let values = read_config_table(root, &file)?;
        let content_directory = normalize_directory(get_string(&values, "docs_dir").unwrap_or("docs"));
        Ok(Some(ProjectConfig { file, values, content_directory, ..ProjectConfig::default() }))
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let ProjectConfig { file, values: config, .. } = &input.project.config;
        let plugins = list_plugins(config.get("plugins"));
        let has_plugin = |expected: &str| plugins.iter().any(|(name, _)| *name == expected);
        let blogs = plugins.iter().filter(|(name, _)| name.trim_start_matches("material/") == "blog");
        let writes_navigation = input.project.writes_config;
        let mkdocs = MkDocs {
            site_url: BaseUrl::new(get_string(config, "site_url"), input.options.base_path.as_deref()),
            has_file_urls: config.get("use_directory_urls").is_some_and(|flag| !is_enabled(Some(flag))),
            is_strict: is_enabled(config.get("strict")),
            has_superfences: list_plugins(config.get("markdown_extensions"))
                .iter()
                .any(|(name, _)| *name == "pymdownx.superfences"),
            // An inherited configuration may have any plugin.
            has_macros: file.is_empty()
                || config.contains_key("inherit")
                || ["macros", "markdownextradata", "include-markdown"].into_iter().any(has_plugin),
            writes_navigation,
            writes_redirects: writes_navigation && has_plugin(REDIRECT_PLUGIN),
            blogs: blogs.map(|(_, options)| Blog::from_options(options)).collect(),
        };
        let mut references = ReferenceCollector::new(input, &mkdocs.site_url);
        references.add_url_links(&references.read_texts(&["overrides/"]), ProjectRelation::Links);
        let relation = if mkdocs.is_strict { ProjectRelation::Requires } else { ProjectRelation::Links };
        let unwritable = navigation::read_site_fields(&config.clone().into());
        for name in unwritable.values().filter(|_| !writes_navigation).flat_map(list_texts) {
            references.add(&Address::new(AddressKind::File, name), relation, file);
        }
        let assets = ["theme", "extra_css", "extra_javascript"].into_iter().filter_map(|key| config.get(key));
        for name in assets.flat_map(list_texts).filter(|name| input.listing.contains(name)) {
            references.add(&Address::for_url(&mkdocs.site_url.join(name)), ProjectRelation::Links, file);
        }
        let theme_language =
            config.get("theme").and_then(|theme| theme.get("language").or(theme.get("locale"))?.as_str());
        let default = theme_language.unwrap_or("en").to_lowercase();
        Ok(ProjectDescription {
            addresses: references.addresses,
            settings: serde_json::to_value(&mkdocs)?,
            languages: Some(Languages { default, ..Languages::default() }),
            has_fixed_languages: true,
            has_site_fields: writes_navigation,
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        input: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        let config = &input.listing.project.config.values;
        let pattern_lists = [("exclude_docs", "/templates/"), ("draft_docs", "")].map(|(key, default)| {
            let lines = std::iter::once(default).chain(get_string(config, key).unwrap_or_default().lines());
            lines.filter_map(IgnorePattern::parse).collect()
        });
        Ok(Some(Box::new(MkDocsExclusions { listing: input.listing, pattern_lists })))
    }
}
