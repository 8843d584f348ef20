//! Finds the new target for a link that was written before its target, or its own page, moved.

use std::collections::HashMap;

use mandate::{Conn, Result};

use crate::content::{
    Address, Document, Entry, ItemId, Link, PagePath,
    links::resolve::{Resolver, Target},
};

/// By key: the addresses that items had before they were relocated. One that was never published has no redirect.
pub(in crate::content) type FormerAddresses = HashMap<String, ItemId>;

/// Retargets the links of one page or file.
pub(in crate::content) struct Retargeter<'a> {
    pub(in crate::content) resolver: Resolver<'a>,
    pub(in crate::content) entry: &'a Entry,
    /// Where a relative link of `entry` may have been written, most recently first.
    pub(in crate::content) former_paths: &'a [PagePath],
    pub(in crate::content) former_addresses: &'a FormerAddresses,
}

impl Retargeter<'_> {
    /// The link's new target, unless it leads straight to something, or to nothing at all.
    pub(in crate::content) fn find_new_target(
        &self,
        conn: &mut Conn,
        link: Link,
        document: &Document,
    ) -> Result<Option<String>> {
        let generator = self.resolver.generator;
        let former = self
            .former_paths
            .iter()
            .map(|path| generator.get_document_at(self.entry, document.language, path));
        let sources: Vec<_> = std::iter::once(document.clone()).chain(former).collect();
        let mut targets = Vec::new();
        for (source_index, source) in sources.iter().enumerate() {
            targets.extend(
                self.resolver
                    .resolve_or_follow_move(conn, link, source)?
                    .map(|target| (source_index, target)),
            );
        }
        let Some((source_index, first)) = targets.first() else {
            let candidates = sources.iter().flat_map(|source| generator.list_candidates(link, source));
            let mut relocated = candidates
                .flatten()
                .filter_map(|address| Some((self.former_addresses.get(&address.to_key())?, address)));
            return relocated
                .next()
                .map_or(Ok(None), |(id, address)| self.format_link(conn, link, document, id, address));
        };
        // After a move one level down, a relative link can still resolve through an unintended candidate.
        let is_likelier = |other: &Target| {
            other.candidate_index < first.candidate_index && other.get_id() == first.get_id()
        };
        if *source_index == 0 && !first.has_moved && !targets.iter().any(|(_, other)| is_likelier(other)) {
            return Ok(None);
        }
        match first.get_id() {
            Some(id) => self.format_link(conn, link, document, id, first.address.clone()),
            None => Ok(generator.format_link(link, document, &first.address)),
        }
    }

    fn format_link(
        &self,
        conn: &mut Conn,
        link: Link,
        document: &Document,
        id: &ItemId,
        written: Address,
    ) -> Result<Option<String>> {
        // The item no longer has this address, so only its text tells which translation it named.
        let is_named = |code: &&String| written.text.split(['/', '.', ':']).any(|part| part == *code);
        let language = document.languages.list_others().find(is_named).cloned();
        let old_address = Address { language, ..written.clone() };
        self.resolver.format_link_to_item(conn, link, document, id, [&old_address, &written])
    }
}

/// Maps old paths to new paths.
#[derive(Default)]
pub(in crate::content) struct Relocations(pub(in crate::content) HashMap<PagePath, PagePath>);

impl Relocations {
    /// Where `path` is now, by the nearest move above it, since a page may have left a section that moved too.
    pub(in crate::content) fn relocate(&self, path: &PagePath) -> Option<PagePath> {
        let (from, to) = path.ancestors().find_map(|ancestor| self.0.get_key_value(&ancestor))?;
        path.apply_move(from, to)?.ok()
    }
}
