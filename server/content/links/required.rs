//! The links without which the site does not build.

use std::collections::HashSet;

use mandate::{Conn, Result};

use super::resolve::Resolver;
use crate::content::{Document, Entry, Link, Requirement, text::diff::slice_after};

/// A link that would stop the build.
pub(in crate::content) struct BrokenReference {
    /// As it is written.
    target: String,
    is_missing: bool,
}

impl BrokenReference {
    pub(in crate::content) fn describe(&self) -> String {
        let cause =
            if self.is_missing { "names no page, file or heading, or more than one" } else { "is not built" };
        format!("{}, which {cause}", slice_after(&self.target, 0, 200))
    }
}

impl Resolver<'_> {
    fn check_reference(
        &self,
        conn: &mut Conn,
        link: Link,
        from: &Document,
        is_source_built: bool,
    ) -> Result<Option<BrokenReference>> {
        let requirement = self.generator.get_requirement(link, from);
        if requirement == Requirement::None {
            return Ok(None);
        }
        let broken = |is_missing| Some(BrokenReference { target: link.target.to_owned(), is_missing });
        let Some(target) = self.resolve(conn, link, from)? else { return Ok(broken(true)) };
        let Some(item) = target.item.filter(|_| requirement == Requirement::Built && is_source_built) else {
            return Ok(None);
        };
        let key = target.address.to_key();
        let is_entry_built = |entry: &Entry| {
            let mut addresses = self.generator.list_entry_addresses(entry).into_iter();
            addresses.any(|address| {
                address.to_key() == key && self.generator.is_built(entry, address.language.as_deref())
            })
        };
        let is_built = self.read_entry(conn, &item.id, is_entry_built)? == Some(true)
            && !self.is_below_draft(conn, &item.path)?;
        Ok(if is_built { None } else { broken(false) })
    }

    /// The first link of `after` that would stop the build in this state of the site, unless it is one of `before`
    /// that would have done so in the state `earlier`.
    pub(in crate::content) fn find_broken_reference(
        &self,
        conn: &mut Conn,
        earlier: &Resolver,
        before: Option<&Entry>,
        after: &Entry,
    ) -> Result<Option<BrokenReference>> {
        let generator = self.generator;
        for document in generator.list_documents(after) {
            let is_source_built = self.is_built(conn, after, document.language)?;
            let mut already_broken = None;
            for link in generator.list_distinct_links(&document, &generator.scan_document(&document)) {
                let Some(broken) = self.check_reference(conn, link, &document, is_source_built)? else {
                    continue;
                };
                if already_broken.is_none() {
                    already_broken = Some(earlier.collect_broken_names(conn, before, document.language)?);
                }
                if !already_broken.as_ref().is_some_and(|names| names.contains(get_last_segment(link))) {
                    return Ok(Some(broken));
                }
            }
        }
        Ok(None)
    }

    /// The last segments of the broken references in `entry`. A move changes the others in a relative link.
    fn collect_broken_names(
        &self,
        conn: &mut Conn,
        entry: Option<&Entry>,
        language: Option<&str>,
    ) -> Result<HashSet<String>> {
        let mut names = HashSet::new();
        let Some(entry) = entry else { return Ok(names) };
        let document = self.generator.get_document(entry, language);
        let is_source_built = self.is_built(conn, entry, language)?;
        for link in self.generator.list_distinct_links(&document, &self.generator.scan_document(&document)) {
            if self.check_reference(conn, link, &document, is_source_built)?.is_some() {
                names.insert(get_last_segment(link).to_owned());
            }
        }
        Ok(names)
    }
}

fn get_last_segment(link: Link<'_>) -> &str {
    link.target.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}
