//! Hugo's exclusion rules: ignored files, bundle resources, and pages that their front matter or a
//! `cascade` marks as draft, future, expired or not rendered.

use std::{cmp::Reverse, collections::HashSet};

use globset::GlobMatcher;
use mandate::{Error, Result};
use regex::RegexSet;
use serde_json::Value;

use super::{HugoDates, project::read_dates};
use crate::{
    content::{Fields, PublishPeriod, is_draft, parse_flag},
    filesystem::{
        DirectoryLayout, DirectoryListing, ExclusionInput, ExclusionReason, ExclusionRules, Syntax,
        detect_fence, get_base_name, get_file_language, get_parent_directory, has_zola_keys,
        index_applies_to, is_index, lowercase_keys, parse_front_matter_settings,
        strip_extension_and_language, strip_page_extension,
    },
    generators::shared::config::{
        compile_glob, get_ignoring_case, get_list, get_strings, has_extension, is_enabled, list_path_prefixes,
    },
};

/// Hugo makes pages of these too. HTML counts only if it has front matter.
const PAGE_EXTENSIONS: [&str; 8] = ["ad", "adoc", "asciidoc", "mdown", "org", "pandoc", "pdc", "rst"];
const HTML_EXTENSIONS: [&str; 2] = ["htm", "html"];

pub(crate) struct HugoExclusions<'a> {
    layout: &'a DirectoryLayout,
    listing: &'a DirectoryListing,
    ignored: RegexSet,
    /// Leaf bundles: directories whose `index.md` makes all their files one page.
    bundles: HashSet<&'a str>,
    /// The nearest first.
    cascades: Vec<Cascade<'a>>,
    dates: HugoDates,
    /// If not, the site is only assumed to follow Hugo's rules.
    is_hugo: bool,
}

/// Settings that pages inherit from a section or from the configuration.
struct Cascade<'a> {
    /// The section's file. It is empty for the configuration.
    index: &'a str,
    settings: Fields,
    /// The patterns that a page's path, kind, language and environment must match.
    target: [Option<GlobMatcher>; 4],
}

impl<'a> HugoExclusions<'a> {
    pub(crate) fn new(input: &ExclusionInput<'a, '_>, is_hugo: bool) -> Result<Self> {
        let ExclusionInput { layout, listing, indexes } = *input;
        let config = &listing.project.config.values;
        let sections = indexes.iter().filter(|(name, _)| is_section(name));
        let mut cascades = Vec::new();
        for (index, fields) in sections.map(|(name, fields)| (*name, fields)).chain([("", config)]) {
            let tables = get_list(fields, "cascade").iter().filter_map(Value::as_object);
            cascades.extend(tables.map(|table| Cascade::new(index, lowercase_keys(table.clone()))));
        }
        cascades.sort_by_key(|cascade| Reverse(get_parent_directory(cascade.index).len()));
        // Other generators build the pages below an `index.md`.
        let is_bundle = |name: &&String| {
            is_hugo && is_page(name) && strip_extension_and_language(layout, name).ends_with("/index")
        };
        Ok(Self {
            layout,
            listing,
            ignored: RegexSet::new(get_strings(config, "ignorefiles"))
                .map_err(|error| Error::invalid(format!("ignoreFiles in Hugo's configuration: {error}")))?,
            bundles: listing
                .entries
                .keys()
                .filter(is_bundle)
                .map(|name| get_parent_directory(name))
                .collect(),
            cascades,
            dates: read_dates(config),
            is_hugo,
        })
    }

    /// The cascaded settings that apply to the page `name`.
    fn get_inherited_settings(&self, name: &str) -> Fields {
        let bare = strip_extension_and_language(self.layout, name);
        let path = format!(
            "/{}",
            if is_index(bare) { get_parent_directory(bare).trim_end_matches('/') } else { bare }
        );
        let kind = match path.as_str() {
            "/" => "home",
            _ if is_section(name) => "section",
            _ => "page",
        };
        let attributes =
            [path.as_str(), kind, get_file_language(self.layout, name), "production"].map(str::to_lowercase);
        let applies = |cascade: &&Cascade| {
            let mut tests = cascade.target.iter().zip(&attributes);
            index_applies_to(self.layout, cascade.index, name)
                && tests.all(|(pattern, attribute)| {
                    pattern.as_ref().is_none_or(|pattern| pattern.is_match(attribute))
                })
        };
        self.cascades.iter().rev().filter(applies).flat_map(|cascade| cascade.settings.clone()).collect()
    }
}

impl ExclusionRules for HugoExclusions<'_> {
    fn ignores(&self, name: &str) -> bool {
        let is_part_of = |folder: &str| {
            self.bundles.contains(folder)
                && !(folder == get_parent_directory(name)
                    && is_index(strip_extension_and_language(self.layout, name)))
        };
        is_page(name) && list_path_prefixes(name).any(is_part_of)
            || self.ignored.is_match(&self.listing.root.join(name).to_string_lossy())
    }

    fn renders(&self, name: &str, start: &[u8]) -> bool {
        let is_json = || parse_front_matter_settings(start).is_some_and(|fields| !fields.is_empty());
        has_extension(name, &PAGE_EXTENSIONS)
            || has_extension(name, &HTML_EXTENSIONS) && (detect_fence(start).is_some() || is_json())
    }

    fn get_period(&self, name: &str, own: &Fields) -> Result<PublishPeriod, ExclusionReason> {
        if !self.is_hugo && has_zola_keys(own) && self.cascades.is_empty()
            || !is_page(name) && !is_other_format(name)
        {
            return Ok(PublishPeriod::default());
        }
        let mut settings = self.get_inherited_settings(name);
        settings.retain(|key, _| !own.contains_key(key));
        if is_draft(&settings) {
            return Err(ExclusionReason::Inherited);
        }
        settings.extend(own.clone());
        if is_rendered(&settings) {
            Ok(self.dates.get_period(&settings))
        } else {
            Err(ExclusionReason::Otherwise)
        }
    }
}

impl<'a> Cascade<'a> {
    fn new(index: &'a str, settings: Fields) -> Self {
        let target = settings.get("target").or(settings.get("_target"));
        let pattern = |pointers: &[&str]| {
            let text = pointers.iter().find_map(|pointer| target?.pointer(pointer)?.as_str())?;
            compile_glob(&text.to_lowercase(), !text.contains("**"))
        };
        let pointers: [&[_]; 4] =
            [&["/path"], &["/kind"], &["/lang", "/sites/matrix/languages"], &["/environment"]];
        Self { index, target: pointers.map(pattern), settings }
    }
}

/// Whether a page with these settings is written to a URL of its own.
pub(super) fn is_rendered(settings: &Fields) -> bool {
    let build = ["build", "_build"].iter().find_map(|key| get_ignoring_case(settings, key)?.as_object());
    let render = build.and_then(|build| get_ignoring_case(build, "render"));
    !is_enabled(get_ignoring_case(settings, "headless"))
        && !render.is_some_and(|mode| mode == "never" || mode == "link" || parse_flag(mode) == Some(false))
}

fn is_page(name: &str) -> bool {
    strip_page_extension(Syntax::Markdown, name).is_some()
}

fn is_section(name: &str) -> bool {
    get_base_name(name).starts_with("_index.")
}

/// Whether `name` may be a page in another format than Markdown.
fn is_other_format(name: &str) -> bool {
    has_extension(name, &PAGE_EXTENSIONS) || has_extension(name, &HTML_EXTENSIONS)
}
