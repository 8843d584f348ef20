//! Plans entries together with all that follows when their addresses change: links, redirects, and the checks that
//! the site still builds.

use std::collections::{BTreeMap, HashSet};

use mandate::{Conn, Error, FieldErrors, Result};

use super::{planner::CheckLevel, validation::validate_edit};
use crate::content::{
    Address, AddressKind, ConfiguredGenerator, Document, Entry, ItemId, ItemSummary, Kind, Layer, Link,
    PagePath, Planner, RevisionId,
    edit::action_check::ActionCheck,
    links::{
        find::apply_link_edits,
        resolve::{Resolver, Target, list_linking_items, subtract_addresses},
    },
    store::{fact::Fact, revisions::load_entry_at, sql::Sql},
};

/// One item in a [`ChangeBatch`].
pub(in crate::content) struct PlannedChange {
    /// As the set shows it. `None` if it is new.
    pub(in crate::content) before: Option<Entry>,
    /// `None` if it is deleted.
    pub(in crate::content) after: Option<Entry>,
    /// For a deletion: the page that takes over its links and URLs.
    pub(in crate::content) successor: Option<ItemId>,
    /// Whether it is a section that has no file, and that only the generator makes.
    pub(in crate::content) is_implicit: bool,
}

/// Changes that are planned together. The caller's own edits in it have been validated.
#[derive(Default)]
pub(in crate::content) struct ChangeBatch {
    pub(in crate::content) changes: BTreeMap<ItemId, PlannedChange>,
    /// Whether another page was published at the path that is vacated. Published links then mean that page.
    pub(in crate::content) is_contested: bool,
}

pub(in crate::content) struct BatchOutcome {
    pub(in crate::content) revisions: BTreeMap<ItemId, RevisionId>,
    pub(in crate::content) link_count: usize,
}

impl ChangeBatch {
    pub(in crate::content) fn build_old_resolver<'a>(
        &'a self,
        layer: &'a Layer,
        generator: &'a ConfiguredGenerator,
    ) -> Resolver<'a> {
        let mut resolver = Resolver::new(layer, generator);
        for (id, change) in self.changes.iter().filter(|(_, change)| change.is_implicit) {
            resolver.plan(id, change.before.as_ref());
        }
        resolver
    }

    pub(in crate::content) fn build_new_resolver<'a>(
        &'a self,
        layer: &'a Layer,
        generator: &'a ConfiguredGenerator,
    ) -> Resolver<'a> {
        let mut resolver = Resolver::new(layer, generator);
        self.changes.iter().for_each(|(id, change)| resolver.plan(id, change.after.as_ref()));
        resolver
    }
}

/// How the addresses in a batch change.
#[derive(Default)]
struct AddressChanges {
    lost: Vec<Address>,
    gained: Vec<Address>,
    /// The old and the new URL of each page whose files are served below it.
    resource_prefixes: Vec<(String, String)>,
    /// The items that have a document at another name or URL, from which relative links start.
    relocated: HashSet<ItemId>,
}

impl AddressChanges {
    fn compute(batch: &ChangeBatch, generator: &ConfiguredGenerator) -> Self {
        let mut changes = Self::default();
        for (id, PlannedChange { before, after, .. }) in &batch.changes {
            let [old, new] = [before, after].map(|entry| {
                entry.as_ref().map(|entry| generator.list_entry_addresses(entry)).unwrap_or_default()
            });
            changes.lost.extend(subtract_addresses(&old, &new));
            // A new address can take a link from another page only where a generator tries several.
            changes.gained.extend(
                subtract_addresses(&new, &old).into_iter().filter(|_| generator.conventions.tracks_sources),
            );
            let Some((before, after)) = before.as_ref().zip(after.as_ref()) else { continue };
            for new in generator.list_documents(after) {
                let old = generator.get_document(before, new.language);
                let is_same_place = (old.path, &old.name, &old.url) == (new.path, &new.name, &new.url);
                let is_new_translation = old.language != new.language;
                if is_same_place || is_new_translation && !generator.conventions.tracks_sources {
                    continue;
                }
                changes.relocated.insert(id.clone());
                if generator.conventions.has_page_resources && old.is_index() && !is_new_translation {
                    changes
                        .resource_prefixes
                        .extend(old.url.zip(new.url).filter(|(old, new)| old != new && old != "/"));
                }
            }
        }
        changes.resource_prefixes.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
        changes
    }
}

impl Planner<'_> {
    /// Adds the change of the item `id` from `before` to `after` to `batch`.
    pub(in crate::content) fn add_to_batch(
        &mut self,
        batch: &mut ChangeBatch,
        id: &ItemId,
        before: Option<Entry>,
        after: Option<Entry>,
    ) -> Result<()> {
        self.reserve_memory(before.iter().chain(&after).map(Entry::count_text_bytes).sum())?;
        batch
            .changes
            .insert(id.clone(), PlannedChange { before, after, successor: None, is_implicit: false });
        Ok(())
    }

    /// Returns the planned entry of `summary`, after adding it to `batch` unchanged unless it is there.
    pub(in crate::content) fn load_into_batch<'b>(
        &mut self,
        batch: &'b mut ChangeBatch,
        summary: &ItemSummary,
    ) -> Result<Option<&'b mut Entry>> {
        if !batch.changes.contains_key(&summary.id) {
            let entry = summary.load_item(self.conn)?.entry;
            self.add_to_batch(batch, &summary.id, Some(entry.clone()), Some(entry))?;
        }
        Ok(batch.changes.get_mut(&summary.id).and_then(|change| change.after.as_mut()))
    }

    /// Validates and plans the caller's own change of the item `id`. Returns the revision that the set will show.
    pub(in crate::content) fn put_edit(
        &mut self,
        id: &ItemId,
        before: Option<Entry>,
        mut after: Entry,
    ) -> Result<RevisionId> {
        if before.as_ref() != Some(&after) {
            self.complete_edit(before.as_ref(), &mut after)?;
            validate_edit(self.blueprints, self.by, before.as_ref(), &after, FieldErrors::default())?;
        }
        let mut batch = ChangeBatch::default();
        self.renumber_siblings(&mut batch, id, before.as_ref(), &after)?;
        batch.changes.insert(
            id.clone(),
            PlannedChange { before, after: Some(after), successor: None, is_implicit: false },
        );
        self.put_batch(batch)?.revisions.remove(id).ok_or_else(|| Error::internal("an edit has no revision"))
    }

    /// Plans `entry` at `path`, with a redirect from its old URL. No link is rewritten.
    pub(in crate::content) fn put_at_path(
        &mut self,
        id: &ItemId,
        entry: Entry,
        path: PagePath,
    ) -> Result<()> {
        let mut batch = ChangeBatch::default();
        self.add_to_batch(&mut batch, id, Some(entry.clone()), Some(Entry { path, ..entry }))?;
        self.keep_old_urls(&mut batch)?;
        self.put_changes(batch).map(drop)
    }

    pub(in crate::content) fn put_batch(&mut self, mut batch: ChangeBatch) -> Result<BatchOutcome> {
        self.authorize_batch(&batch)?;
        let tracks_sources = self.blueprints.generator.conventions.tracks_sources;
        if tracks_sources {
            self.adapt_parents(&mut batch)?;
            self.remove_from_navigation(&mut batch)?;
            self.free_redirected_urls(&mut batch)?;
        }
        let link_count = self.rewrite_links(&mut batch)?;
        if tracks_sources {
            self.keep_old_urls(&mut batch)?;
            self.check_build(&batch)?;
        }
        self.collect_warnings(&batch)?;
        Ok(BatchOutcome { revisions: self.put_changes(batch)?, link_count })
    }

    /// Checks the caller's own changes, before those that follow from them are added.
    fn authorize_batch(&mut self, batch: &ChangeBatch) -> Result<()> {
        let changes = || batch.changes.values().filter(|change| !change.is_implicit);
        let pairs = changes().filter_map(|change| change.before.as_ref().zip(change.after.as_ref()));
        let check = ActionCheck {
            blueprints: self.blueprints,
            path_pairs: pairs.map(|(before, after)| (&before.path, &after.path)).collect(),
        };
        for PlannedChange { before, after, .. } in changes() {
            self.blueprints.generator.check_change(before.as_ref(), after.as_ref())?;
            if self.blueprints.has_action_limits() {
                check.authorize(before.as_ref(), after.as_ref())?;
                let is_arriving =
                    |after: &&Entry| before.as_ref().is_none_or(|before| before.path != after.path);
                after
                    .iter()
                    .filter(is_arriving)
                    .try_for_each(|after| self.require_readable_parent(&after.path))?;
            }
        }
        Ok(())
    }

    fn require_readable_parent(&mut self, path: &PagePath) -> Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        match self.layer.find_summary(self.conn, Kind::Page, &parent)? {
            Some(_) => self.readable_layer.require(self.conn, Kind::Page, &parent).map(drop),
            None => Ok(()),
        }
    }

    fn put_changes(&mut self, batch: ChangeBatch) -> Result<BTreeMap<ItemId, RevisionId>> {
        let mut changes: Vec<_> =
            batch.changes.into_iter().filter(|(_, change)| !change.is_implicit).collect();
        changes.sort_by_cached_key(|(_, change)| {
            change.before.as_ref().or(change.after.as_ref()).map(|entry| entry.path.clone())
        });
        let mut revisions = BTreeMap::new();
        for (id, change) in changes {
            if let Some(entry) = change.after {
                revisions.insert(id.clone(), self.put(&id, entry, CheckLevel::Authorization)?);
            } else if let Some(summary) = self.layer.find_summary_by_id(self.conn, &id)? {
                self.remove(&summary, change.successor)?;
            }
        }
        Ok(revisions)
    }

    /// Makes every link lead where it did before `batch`. Returns the number of links that it changes.
    fn rewrite_links(&mut self, batch: &mut ChangeBatch) -> Result<usize> {
        let generator = &self.blueprints.generator;
        let changes = AddressChanges::compute(batch, generator);
        let mut linking =
            list_linking_items(self.conn, &self.readable_layer, changes.lost.iter().chain(&changes.gained))?;
        if self.blueprints.has_action_limits() {
            let all_linking = list_linking_items(self.conn, &self.layer, &changes.lost)?;
            if all_linking.iter().any(|summary| !self.blueprints.can_read(summary.kind, &summary.template)) {
                self.plan.warnings.insert(
                    "Pages that your role cannot access link here, and their links stay as they are.".into(),
                );
            }
        }
        for (prefix, _) in &changes.resource_prefixes {
            let start = Fact::LinksTo(&Address::for_url(prefix).to_key()).to_index_key();
            let below =
                "AND c.revision IN (SELECT revision FROM mandate_search_facts WHERE fact > ? AND fact < ?)";
            linking.extend(
                self.layer.query_summaries(
                    self.conn,
                    Sql::new(below, &[&start, &format!("{start}{}", char::MAX)]),
                )?,
            );
        }
        let mut affected = changes.relocated.clone();
        let is_contested = batch.is_contested;
        for summary in linking.iter().filter(|summary| summary.is_pending() || !is_contested) {
            self.load_into_batch(batch, summary)?;
            affected.insert(summary.id.clone());
        }
        if affected.is_empty() {
            return Ok(0);
        }

        let rewriter = LinkRewriter {
            batch,
            old: batch.build_old_resolver(&self.layer, generator),
            new: batch.build_new_resolver(&self.layer, generator),
            changed_keys: changes.lost.iter().chain(&changes.gained).map(Address::to_key).collect(),
            resource_prefixes: &changes.resource_prefixes,
        };
        let mut planned_edits = Vec::new();
        for (id, change) in batch.changes.iter().filter(|(id, _)| affected.contains(id)) {
            let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) else { continue };
            let base = if is_contested { self.layer.find_summary_by_id(self.conn, id)? } else { None };
            let published = load_entry_at(self.conn, base.and_then(|summary| summary.base).as_ref())?;
            let published_links = generator.collect_links(published.as_ref());
            // The links that the caller adds are written for the new state.
            let has_own_edit = (&before.fields, &before.translations) != (&after.fields, &after.translations);
            let old_links = has_own_edit.then(|| generator.collect_links(Some(before)));
            let guards = self.blueprints.get_guards(self.by, after);
            let edits = generator.plan_link_edits(after, guards, |link, document| {
                if published_links.contains(&link)
                    || old_links.as_ref().is_some_and(|old| !old.contains(&link))
                {
                    return Ok(None);
                }
                rewriter.find_new_target(
                    self.conn,
                    link,
                    &generator.get_document(before, document.language),
                    document,
                )
            })?;
            planned_edits.push((id.clone(), edits));
        }
        let link_count = planned_edits.iter().map(|(_, edits)| edits.len()).sum();
        for (id, edits) in planned_edits {
            if let Some(entry) = batch.changes.get_mut(&id).and_then(|change| change.after.as_mut()) {
                apply_link_edits(entry, &edits)?;
            }
        }
        Ok(link_count)
    }
}

struct LinkRewriter<'a> {
    batch: &'a ChangeBatch,
    old: Resolver<'a>,
    new: Resolver<'a>,
    changed_keys: HashSet<String>,
    resource_prefixes: &'a [(String, String)],
}

impl LinkRewriter<'_> {
    fn find_new_target(
        &self,
        conn: &mut Conn,
        link: Link,
        old_document: &Document,
        document: &Document,
    ) -> Result<Option<String>> {
        let generator = self.new.generator;
        let old_candidates = generator.list_candidates(link, old_document);
        let new_candidates = generator.list_candidates(link, document);
        let moved_resource =
            old_candidates.iter().flatten().find_map(|address| self.relocate_resource(address));
        let names_changed_address =
            old_candidates.iter().flatten().any(|address| self.changed_keys.contains(&address.to_key()));
        if old_candidates == new_candidates && !names_changed_address && moved_resource.is_none() {
            return Ok(None);
        }
        let old_target = self.old.resolve_or_follow_move(conn, link, old_document)?;
        match old_target {
            Some(target) if target.item.is_some() && !(target.is_file_url() && moved_resource.is_some()) => {
                self.follow_item(conn, link, document, &target)
            }
            _ if !generator.conventions.tracks_sources => Ok(None),
            // A translation may have its own file beside it.
            _ if old_document.language != document.language
                && self.new.resolve(conn, link, document)?.is_some() =>
            {
                Ok(None)
            }
            // It leads out of the content, or to nothing that Mandate knows. It keeps its address.
            _ => {
                let address = moved_resource.or(old_target.map(|target| target.address)).or_else(|| {
                    old_candidates.into_iter().flatten().find(|address| address.kind != AddressKind::Name)
                });
                let address =
                    address.filter(|address| !new_candidates.iter().flatten().any(|new| new == address));
                Ok(address.and_then(|address| generator.format_link(link, document, &address)))
            }
        }
    }

    /// The new URL of a file below a page whose URL changes.
    fn relocate_resource(&self, address: &Address) -> Option<Address> {
        let name = address.text.rsplit('/').next()?;
        let is_file = address.kind == AddressKind::Url && name.contains('.') && !name.ends_with(".html");
        let mut prefixes = self.resource_prefixes.iter().filter(|_| is_file);
        prefixes.find_map(|(old, new)| {
            Some(Address::for_url(&format!("{new}{}", address.text.strip_prefix(old)?)))
        })
    }

    fn follow_item(
        &self,
        conn: &mut Conn,
        link: Link,
        document: &Document,
        old: &Target,
    ) -> Result<Option<String>> {
        let Some(old_id) = old.get_id() else { return Ok(None) };
        let successor = self.batch.changes.get(old_id).and_then(|change| change.successor.as_ref());
        let id = successor.unwrap_or(old_id);
        // After a move one level down, a relative link can still resolve through an unintended candidate.
        let is_intact = |new: Target| new.get_id() == Some(id) && new.candidate_index == old.candidate_index;
        if self.new.resolve(conn, link, document)?.is_some_and(is_intact) {
            return Ok(None);
        }
        let key = old.address.to_key();
        let own_addresses = self.old.list_item_addresses(conn, old_id)?;
        let own_address =
            own_addresses.iter().find(|address| address.to_key() == key).unwrap_or(&old.address);
        self.new.format_link_to_item(conn, link, document, id, [own_address, &old.address])
    }
}
