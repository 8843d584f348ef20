//! Finds the files that a Markdown site's generator would exclude from its build although they are not
//! marked as drafts. Mandate treats them as drafts, so that it does not serve them either.
//!
//! The result depends on other files and on the time, so it is computed when the directory is read and
//! stored in each file's record.

use std::{fs::File, io::Read};

use mandate::{Conn, Result, Timestamp};
use serde::{Deserialize, Serialize};

use super::reader::{ExclusionInput, ExclusionRules, find_reader};
use crate::{
    content::{Blob, Fields, is_draft},
    filesystem::{
        Syntax,
        directory::{
            file_role::FileRole,
            languages::is_index,
            layout::{DirectoryLayout, OUTSIDE, split_extension, strip_page_extension},
            record,
            scan::{DirectoryListing, get_base_name, get_parent_directory},
            source::{ExclusionReason, SourceFile},
        },
        syntax::{detect_fence, lowercase_keys},
    },
};

/// The number of bytes searched for front matter in a file that is not a page.
const FRONT_MATTER_SCAN_BYTES: u64 = 64 << 10;
/// The fact that holds a [`ExclusionCacheKey`].
const CACHE_KEY_FACT: &str = "withheld";

/// The inputs that the recorded exclusion reasons were computed from.
#[derive(Serialize, Deserialize)]
struct ExclusionCacheKey {
    /// A hash of all inputs other than the file itself and the time.
    digest: String,
    /// The next publish or expiry date of any page.
    until: Option<Timestamp>,
}

/// Evaluates the exclusion rules for one directory at time `now`.
pub(in crate::filesystem) struct Exclusions<'a> {
    layout: &'a DirectoryLayout,
    listing: &'a DirectoryListing,
    now: Timestamp,
    rules: Option<Box<dyn ExclusionRules + 'a>>,
    /// Unpublished index files, which also exclude the rest of their directories.
    unpublished_indexes: Vec<&'a str>,
    cache_key: ExclusionCacheKey,
    /// Whether the recorded exclusion reason of an unchanged file may be stale.
    pub(in crate::filesystem) has_changed: bool,
}

impl<'a> Exclusions<'a> {
    pub(in crate::filesystem) fn load(
        conn: &mut Conn,
        layout: &'a DirectoryLayout,
        listing: &'a DirectoryListing,
        now: Timestamp,
    ) -> Result<Self> {
        let basis = ExclusionCacheKey { digest: String::new(), until: None };
        let mut exclusions = Self {
            layout,
            listing,
            now,
            rules: None,
            unpublished_indexes: Vec::new(),
            cache_key: basis,
            has_changed: false,
        };
        if layout.syntax == Syntax::Kirby {
            return Ok(exclusions);
        }
        let mut indexes = Vec::new();
        for name in listing.entries.keys().filter(|name| is_index(strip_extension_and_language(layout, name)))
        {
            if get_base_name(name).starts_with('_') || is_secondary_index(layout, name) {
                indexes.push((name.as_str(), exclusions.read_front_matter(conn, name)?));
            }
        }
        let input = ExclusionInput { layout, listing, indexes: &indexes };
        let Some(rules) = find_reader(&layout.generator.config.name)?.build_exclusion_rules(&input)? else {
            return Ok(exclusions);
        };
        let config = &listing.project.config.values;
        let ignored: Vec<_> = listing.entries.keys().filter(|name| rules.ignores(name)).collect();
        exclusions.rules = Some(rules);
        for (name, fields) in indexes.iter().filter(|(name, _)| is_secondary_index(layout, name)) {
            if is_draft(fields) || exclusions.check_publish_period(name, fields).is_some() {
                exclusions.unpublished_indexes.push(name);
            }
        }

        let cascades: Vec<_> =
            indexes.iter().filter_map(|(name, fields)| Some((name, fields.get("cascade")?))).collect();
        let digest_input = serde_json::to_vec(&(
            layout,
            &layout.generator,
            config,
            cascades,
            ignored,
            &exclusions.unpublished_indexes,
        ))?;
        exclusions.cache_key.digest = Blob::from_reader(digest_input.as_slice())?.hash;
        let is_valid = |old: &ExclusionCacheKey| {
            old.digest == exclusions.cache_key.digest && old.until.is_none_or(|end| end > now)
        };
        match record::get_fact(conn, CACHE_KEY_FACT)?.filter(is_valid) {
            Some(old) => exclusions.schedule_recheck(old.until),
            None => exclusions.has_changed = true,
        }
        Ok(exclusions)
    }

    /// Why `file`, which has been loaded, would not be published now.
    pub(in crate::filesystem) fn find_exclusion_reason(
        &mut self,
        file: &SourceFile,
    ) -> Result<Option<ExclusionReason>> {
        let name = file.name.as_str();
        let Some(rules) =
            self.rules.as_ref().filter(|_| file.role <= FileRole::Text && !name.starts_with(OUTSIDE))
        else {
            return Ok(None);
        };
        if rules.ignores(name)
            || self.unpublished_indexes.iter().any(|index| is_hidden_by_index(self.layout, index, name))
        {
            return Ok(Some(ExclusionReason::Ignored));
        }
        if file.role == FileRole::Text {
            return Ok(
                self.check_publish_period(name, &parse_front_matter_settings(&file.text).unwrap_or_default())
            );
        }
        let start = self.read_file_prefix(name)?;
        let is_marked_draft = detect_fence(&start).is_some()
            && parse_front_matter_settings(&start).is_some_and(|own| is_draft(&own));
        if is_marked_draft || rules.renders(name, &start) {
            return Ok(Some(ExclusionReason::Ignored));
        }
        Ok(self.check_publish_period(name, &Fields::new()))
    }

    /// Stores the cache key of the computed exclusion reasons.
    pub(in crate::filesystem) fn save(&self, conn: &mut Conn) -> Result<()> {
        record::set_fact(conn, CACHE_KEY_FACT, &self.cache_key)
    }

    /// The next publish or expiry date of any recorded page.
    pub(in crate::filesystem) fn load_next_date(conn: &mut Conn) -> Result<Option<Timestamp>> {
        Ok(record::get_fact::<ExclusionCacheKey>(conn, CACHE_KEY_FACT)?.and_then(|basis| basis.until))
    }

    fn check_publish_period(&mut self, name: &str, fields: &Fields) -> Option<ExclusionReason> {
        match self.rules.as_ref()?.get_period(name, fields) {
            Ok(period) => {
                self.schedule_recheck(period.find_next_change(self.now));
                (!period.contains(self.now)).then_some(ExclusionReason::Otherwise)
            }
            Err(reason) => Some(reason),
        }
    }

    fn schedule_recheck(&mut self, at: Option<Timestamp>) {
        self.cache_key.until = self.cache_key.until.into_iter().chain(at).min();
    }

    fn read_file_prefix(&self, name: &str) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        File::open(self.listing.root.join(name))?.take(FRONT_MATTER_SCAN_BYTES).read_to_end(&mut start)?;
        Ok(start)
    }

    /// Falls back to the recorded text if the index file `name` is unreadable, which is reported as a sync
    /// issue.
    fn read_front_matter(&self, conn: &mut Conn, name: &str) -> Result<Fields> {
        match self.read_file_prefix(name).ok().and_then(|start| parse_front_matter_settings(&start)) {
            Some(fields) => Ok(fields),
            None => Ok(record::find_file(conn, name)?
                .and_then(|old| parse_front_matter_settings(&old.text))
                .unwrap_or_default()),
        }
    }
}

/// Parses the front matter in `start`, which may end in the middle of a UTF-8 sequence.
pub(crate) fn parse_front_matter_settings(start: &[u8]) -> Option<Fields> {
    let mut fields = Syntax::Markdown.read(String::from_utf8_lossy(start).as_bytes()).ok()?;
    fields.shift_remove("body");
    Some(lowercase_keys(fields))
}

/// `name` without its extension and language code.
pub(crate) fn strip_extension_and_language<'a>(layout: &'a DirectoryLayout, name: &'a str) -> &'a str {
    layout.languages.split(split_extension(name).0).0
}

pub(crate) fn get_file_language<'a>(layout: &'a DirectoryLayout, name: &'a str) -> &'a str {
    layout.languages.split(split_extension(name).0).1.unwrap_or(&layout.languages.default)
}

/// Whether the index file `name` determines no page's status: a translation, or a non-Markdown file. A
/// draft page hides its descendants; for these files, this module has to do so.
fn is_secondary_index(layout: &DirectoryLayout, name: &str) -> bool {
    strip_page_extension(Syntax::Markdown, name).is_none()
        || get_file_language(layout, name) != layout.languages.default
}

/// Whether the settings of `index` apply to `name`. A translation applies only to its own language.
pub(crate) fn index_applies_to(layout: &DirectoryLayout, index: &str, name: &str) -> bool {
    name.starts_with(get_parent_directory(index))
        && [&layout.languages.default, get_file_language(layout, name)]
            .contains(&get_file_language(layout, index))
}

/// Whether the unpublished `index` excludes `name`. A home page excludes only its own files.
fn is_hidden_by_index(layout: &DirectoryLayout, index: &str, name: &str) -> bool {
    let is_home = get_parent_directory(strip_extension_and_language(layout, index)).is_empty();
    let is_own_file = get_parent_directory(name) == get_parent_directory(index)
        && strip_page_extension(Syntax::Markdown, name).is_none();
    name != index && index_applies_to(layout, index, name) && (is_own_file || !is_home)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stored_cache_key_keeps_its_field_names() {
        let stored = serde_json::json!({ "digest": "0a", "until": "2030-01-01T00:00:00Z" });
        let key: super::ExclusionCacheKey = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::json!(key), stored);
    }
}
