//! Jekyll's exclusion rules: paths in `exclude`, names that start with `_` and are not collections with
//! output, pages that `defaults` unpublish, and posts with a future date.

use globset::GlobMatcher;

use super::{Jekyll, POSTS, split_post_name};
use crate::{
    content::{Fields, PublishPeriod, parse_flag},
    filesystem::{ExclusionReason, ExclusionRules, detect_fence, get_base_name},
    generators::shared::config::{compile_glob, get_strings, list_path_prefixes},
};

const ALWAYS_EXCLUDED: [&str; 3] = ["gemfiles", "vendor/gems/", "vendor/ruby/"];

pub(super) struct JekyllExclusions {
    jekyll: Jekyll,
    excluded: Vec<PathPattern>,
    included: Vec<PathPattern>,
}

/// Matches a path as a glob or as a prefix.
struct PathPattern {
    prefix: String,
    glob: Option<GlobMatcher>,
}

impl PathPattern {
    fn new(text: &str) -> Self {
        let text = text.trim().trim_start_matches('/');
        Self { prefix: text.to_owned(), glob: compile_glob(text, false) }
    }

    /// The path of a directory ends with `/`.
    fn matches(&self, path: &str) -> bool {
        path.starts_with(&self.prefix)
            || self.glob.as_ref().is_some_and(|glob| glob.is_match(path.trim_end_matches('/')))
    }
}

impl JekyllExclusions {
    pub(super) fn new(jekyll: Jekyll, config: &Fields) -> Self {
        let included: Vec<_> = get_strings(config, "include").collect();
        let excluded =
            get_strings(config, "exclude").chain(ALWAYS_EXCLUDED).filter(|text| !included.contains(text));
        Self {
            jekyll,
            excluded: excluded.map(PathPattern::new).collect(),
            included: included.iter().copied().map(PathPattern::new).collect(),
        }
    }

    /// Whether Jekyll skips the file or directory `path`, which starts at its source, during traversal.
    fn skips(&self, path: &str) -> bool {
        let base_name = get_base_name(path);
        let bare = base_name.trim_end_matches('/');
        let name = format!("{}{path}", self.jekyll.source);
        // Files in `_drafts` already have draft status, and are moved out when they become listed.
        let is_known = bare == "_drafts"
            || self.jekyll.find_collection(&name).is_some_and(|label| bare == format!("_{label}"));
        let is_special = base_name.starts_with(['_', '#', '~']) && !is_known;
        (is_special || self.excluded.iter().any(|pattern| pattern.matches(path)))
            && !self.included.iter().any(|pattern| pattern.matches(bare))
    }
}

impl ExclusionRules for JekyllExclusions {
    fn ignores(&self, name: &str) -> bool {
        let Some(path) = name.strip_prefix(&self.jekyll.source) else { return true };
        let is_undated_post =
            self.jekyll.find_collection(name) == Some(POSTS) && split_post_name(name).is_none();
        is_undated_post
            || list_path_prefixes(path).any(|step| self.skips(step))
                && self.included.iter().all(|pattern| pattern.prefix != path)
    }

    fn renders(&self, _name: &str, start: &[u8]) -> bool {
        detect_fence(start) == Some("---")
    }

    fn get_period(&self, name: &str, fields: &Fields) -> Result<PublishPeriod, ExclusionReason> {
        if !fields.contains_key("published")
            && self.jekyll.get_default(name, "published").and_then(parse_flag) == Some(false)
        {
            return Err(ExclusionReason::Inherited);
        }
        Ok(self.jekyll.get_period(name, fields))
    }
}
