//! Computes the effect of publishing a set's selected changes, and what blocks it.
//!
//! Publishing, scheduling, reverting and removing a change all use this result, and the review page and
//! `get_changes` display it. It is never stored.

use std::collections::{HashMap, HashSet};

use mandate::{Caller, Conn, Error, Result};

use super::build_blockers::BuildCheck;
use crate::{
    content::{
        Blueprints, Change, ChangeSet, ConfiguredGenerator, ItemId, ItemSummary, Kind, Layer, PagePath,
        SelectionForm, SetState, Status,
        links::resolve::{list_linking_items, subtract_addresses},
        model::path::format_truncated_list,
        store::{history::has_page_left_since, item_summary::LIVE_SCOPE, sql::Sql, visibility::Visibility},
    },
    permissions::{DELETE, PUBLISH},
};

/// The most changes of one set that a list of sets looks at for conflicts.
const MAX_CONFLICT_CANDIDATES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::content) enum BlockerKind {
    /// The change overlaps with an edit that was published meanwhile.
    Overlap,
    /// It does not fit the pages that are published now.
    Structure,
    /// It needs a change that is not ticked.
    Dependency,
}

/// Why one ticked change cannot be published.
pub(in crate::content) struct PublishBlocker {
    pub(in crate::content) kind: BlockerKind,
    /// It names the paths that it is about.
    pub(in crate::content) message: String,
}

/// A published item that visitors would start or stop seeing.
pub(in crate::content) struct VisibilityChange {
    pub(in crate::content) card: ItemSummary,
    pub(in crate::content) becomes_public: bool,
}

/// The blockers and visibility changes of one change.
#[derive(Default)]
pub(in crate::content) struct Findings {
    pub(in crate::content) blockers: Vec<PublishBlocker>,
    pub(in crate::content) visibility_changes: Vec<VisibilityChange>,
}

pub(crate) struct Assessment {
    /// The site that would result.
    pub(in crate::content) result: Layer,
    pub(in crate::content) selected: Vec<ItemSummary>,
    pub(in crate::content) excluded: HashMap<ItemId, ItemSummary>,
    pub(in crate::content) findings: HashMap<ItemId, Findings>,
}

impl Assessment {
    pub(crate) fn compute(conn: &mut Conn, set: &ChangeSet) -> Result<Self> {
        let staged = ItemSummary::list_staged(conn, &set.id)?;
        let mut live = ItemSummary::list_live_counterparts(conn, &set.id)?;
        let known_live =
            staged.iter().map(|summary| (summary.id.clone(), live.remove(&summary.id))).collect();
        Self::compute_for_summaries(conn, set, staged, LiveSummaries(known_live))
    }

    /// The findings of only these `changes`, at a cost that does not grow with the rest of the set. A set that is not
    /// open has none.
    pub(crate) fn compute_for_changes(conn: &mut Conn, set: &ChangeSet, changes: &[Change]) -> Result<Self> {
        let open_changes = changes.iter().filter(|_| set.state == SetState::Open);
        let staged =
            open_changes.map(|change| set.require_change(conn, &change.id)).collect::<Result<_>>()?;
        Self::compute_for_summaries(conn, set, staged, LiveSummaries::default())
    }

    /// Whether the open `set` has conflicts, as far as [`MAX_CONFLICT_CANDIDATES`] of its changes show.
    pub(crate) fn has_visible_conflicts(conn: &mut Conn, set: &ChangeSet) -> Result<bool> {
        let candidates =
            "SELECT s.* FROM mandate_cards s LEFT JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
            WHERE length(s.scope) > 0 AND s.scope = ?
            AND (l.id IS NULL OR s.removed OR s.path <> l.path OR coalesce(s.base, '') <> l.revision)";
        let staged =
            Sql::new(candidates, &[set.id.as_str()]).paginate(0, MAX_CONFLICT_CANDIDATES).load(conn)?;
        Ok(Self::compute_for_summaries(conn, set, staged, LiveSummaries::default())?.has_conflicts())
    }

    fn compute_for_summaries(
        conn: &mut Conn,
        set: &ChangeSet,
        mut selected: Vec<ItemSummary>,
        mut live: LiveSummaries,
    ) -> Result<Self> {
        let exclusions = "SELECT s.* FROM mandate_exclusions x JOIN mandate_cards s ON s.id = x.item AND s.scope = x.change_set
                          WHERE x.change_set = ?";
        let excluded: Vec<ItemSummary> = Sql::new(exclusions, &[set.id.as_str()]).load(conn)?;
        let excluded: HashMap<_, _> = excluded.into_iter().map(|card| (card.id.clone(), card)).collect();
        selected.retain(|card| !excluded.contains_key(&card.id));
        let result = if excluded.is_empty() { set.layer() } else { Layer::Selected(set.id.clone()) };
        let mut excluded_page_paths = HashSet::new();
        for card in excluded.values().filter(|card| card.kind == Kind::Page) {
            excluded_page_paths.extend(live.is_arriving(conn, card)?.then_some(&card.path));
        }
        let generator = Blueprints::load(conn)?.generator;
        let mut assessor = Assessor {
            conn,
            generator: &generator,
            set,
            result: &result,
            excluded: &excluded,
            excluded_page_paths,
            live,
            missing_ancestors: HashMap::new(),
            published_visibility: Visibility::new(Layer::Published),
            result_visibility: Visibility::new(result.clone()),
            whole_set_visibility: Visibility::new(set.layer()),
            findings: HashMap::new(),
        };
        selected.iter().try_for_each(|card| assessor.assess_change(card))?;
        excluded.values().try_for_each(|card| assessor.check_links_to_excluded(card))?;
        assessor.check_build(&selected)?;
        let findings = assessor.findings;
        Ok(Self { result, selected, excluded, findings })
    }

    pub(crate) fn is_excluded(&self, item: &ItemId) -> bool {
        self.excluded.contains_key(item)
    }

    /// Whether a ticked change does not fit what was published meanwhile.
    pub(crate) fn has_conflicts(&self) -> bool {
        self.list_blockers().any(|blocker| blocker.kind != BlockerKind::Dependency)
    }

    /// Whether the change to `item` has overlaps to resolve.
    pub(crate) fn has_overlaps(&self, item: &ItemId) -> bool {
        let mut obstacles = self.findings.get(item).into_iter().flat_map(|findings| &findings.blockers);
        obstacles.any(|blocker| blocker.kind == BlockerKind::Overlap)
    }

    /// In the order of the changes' paths.
    pub(in crate::content) fn list_blockers(&self) -> impl Iterator<Item = &PublishBlocker> {
        self.selected
            .iter()
            .filter_map(|card| self.findings.get(&card.id))
            .flat_map(|findings| &findings.blockers)
    }

    /// Fails if the reviewer saw another `selection` than is stored now.
    pub(in crate::content) fn require_selection(&self, selection: Option<&SelectionForm>) -> Result<()> {
        let Some(selection) = selection else { return Ok(()) };
        if self.selected.iter().all(|card| selection.expects_ticked(&card.id))
            && !self.excluded.keys().any(|id| selection.expects_ticked(id))
        {
            return Ok(());
        }
        Err(Error::conflict(
            "Other changes were ticked or unticked after you loaded this page. Nothing was done. Review it again.",
        ))
    }

    /// Fails unless `by` could publish the ticked changes now.
    pub(in crate::content) fn require_publishable(&self, conn: &mut Conn, by: &Caller) -> Result<()> {
        by.require(PUBLISH)?;
        if self.selected.is_empty() {
            let is_empty = self.excluded.is_empty();
            return Err(Error::invalid(if is_empty {
                "There are no changes to publish."
            } else {
                "Tick at least one change to publish."
            }));
        }
        let overlapping: Vec<_> =
            self.selected.iter().filter(|card| self.has_overlaps(&card.id)).map(|card| &card.path).collect();
        if !overlapping.is_empty() {
            return Err(Error::conflict(format!(
                "Nothing was published. These changes conflict with what went live meanwhile: {}. A person can settle that on the review page.",
                format_truncated_list(overlapping)
            )));
        }
        if !by.can(DELETE) && self.removes_content(conn)? {
            by.require(DELETE)?;
        }
        match self.list_blockers().next() {
            Some(PublishBlocker { kind: BlockerKind::Dependency, message }) => {
                Err(Error::invalid(format!("{message} Tick both or neither.")))
            }
            Some(PublishBlocker { message, .. }) => {
                Err(Error::conflict(format!("Nothing was published. {message}")))
            }
            None => Ok(()),
        }
    }

    /// Whether a ticked change deletes a page, a file or a translation.
    pub(crate) fn removes_content(&self, conn: &mut Conn) -> Result<bool> {
        let losing_translations = "SELECT s.* FROM mandate_cards s JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
            JOIN mandate_search_facts f ON f.revision = l.revision AND f.fact > 'translated ' AND f.fact < 'translated!'
            WHERE length(s.scope) > 0 AND s.scope = ? AND s.base = l.revision
            AND NOT EXISTS (SELECT 1 FROM mandate_search_facts p WHERE p.revision = s.revision AND p.fact = f.fact)";
        let losing: Vec<ItemSummary> = Sql::new(losing_translations, &[self.result.scope()]).load(conn)?;
        let deletions = "SELECT * FROM mandate_cards WHERE length(scope) > 0 AND scope = ? AND removed";
        let deletions: Vec<ItemSummary> = Sql::new(deletions, &[self.result.scope()]).load(conn)?;
        Ok(deletions.iter().chain(&losing).any(|card| !self.is_excluded(&card.id)))
    }
}

/// The published summary of each item that has been looked up.
#[derive(Default)]
struct LiveSummaries(HashMap<ItemId, Option<ItemSummary>>);

impl LiveSummaries {
    fn find(&mut self, conn: &mut Conn, id: &ItemId) -> Result<Option<&ItemSummary>> {
        if !self.0.contains_key(id) {
            self.0.insert(id.clone(), ItemSummary::find_in_scope(conn, LIVE_SCOPE, id)?);
        }
        Ok(self.0.get(id).and_then(Option::as_ref))
    }

    /// Whether `card` is pending, and puts its item at a path where it is not published.
    fn is_arriving(&mut self, conn: &mut Conn, card: &ItemSummary) -> Result<bool> {
        Ok(card.is_pending()
            && !card.removed
            && self.find(conn, &card.id)?.is_none_or(|live| live.path != card.path))
    }
}

struct Assessor<'a> {
    conn: &'a mut Conn,
    generator: &'a ConfiguredGenerator,
    set: &'a ChangeSet,
    result: &'a Layer,
    excluded: &'a HashMap<ItemId, ItemSummary>,
    /// Where unticked changes would create or move a page to.
    excluded_page_paths: HashSet<&'a PagePath>,
    live: LiveSummaries,
    /// For each path looked at: why a page is missing there that its descendants rely on, if one is.
    missing_ancestors: HashMap<PagePath, Option<BlockerKind>>,
    published_visibility: Visibility,
    result_visibility: Visibility,
    whole_set_visibility: Visibility,
    findings: HashMap<ItemId, Findings>,
}

impl Assessor<'_> {
    fn add_blocker(&mut self, change: &ItemSummary, kind: BlockerKind, message: String) {
        self.findings.entry(change.id.clone()).or_default().blockers.push(PublishBlocker { kind, message });
    }

    fn add_dependency(&mut self, change: &ItemSummary, other_path: &PagePath) {
        self.add_blocker(
            change,
            BlockerKind::Dependency,
            format!("{} and {other_path} belong together.", change.path),
        );
    }

    fn assess_change(&mut self, change: &ItemSummary) -> Result<()> {
        mandate::check_cancellation()?;
        let live = self.live.find(self.conn, &change.id)?.cloned();
        let live = live.as_ref();
        if change.base.as_ref() != live.map(|live| &live.revision) {
            let message = format!("{} conflicts with what was published meanwhile.", change.path);
            self.add_blocker(change, BlockerKind::Overlap, message);
            return Ok(());
        }
        let is_arriving = self.live.is_arriving(self.conn, change)?;
        if is_arriving {
            self.check_path_is_free(change)?;
            self.check_ancestors(change)?;
        }
        if let Some(live) = live.filter(|live| live.kind == Kind::Page && (change.removed || is_arriving)) {
            self.check_descendants(change, &live.path)?;
        }
        if change.removed || is_arriving || live.is_some_and(|live| live.status != change.status) {
            self.check_visibility(change, live)?;
        }
        Ok(())
    }

    fn check_build(&mut self, changes: &[ItemSummary]) -> Result<()> {
        if !self.generator.conventions.tracks_sources {
            return Ok(());
        }
        let check = BuildCheck {
            generator: self.generator,
            result: self.result,
            whole_set: &self.set.layer(),
            changes,
        };
        for blocker in check.list_blockers(self.conn)? {
            let kind =
                if blocker.needs_unticked_change { BlockerKind::Dependency } else { BlockerKind::Structure };
            self.findings
                .entry(blocker.change)
                .or_default()
                .blockers
                .push(PublishBlocker { kind, message: blocker.message });
        }
        Ok(())
    }

    fn check_path_is_free(&mut self, change: &ItemSummary) -> Result<()> {
        let same_folded_path = Sql::new(
            "AND c.folded = ? AND c.kind <> 'site' AND c.id <> ?",
            &[&change.path.to_case_folded(), change.id.as_str()],
        );
        for other in self.result.query_summaries(self.conn, same_folded_path)? {
            // An import may bring names that differ only in case or kind. They can move together, and be restored.
            let may_coexist = self.set.reverts.is_some() || self.live.is_arriving(self.conn, &other)?;
            if change.kind == Kind::Site
                || may_coexist && (other.kind, &other.path) != (change.kind, &change.path)
            {
                continue;
            }
            if self.excluded.get(&other.id).is_some_and(|own| own.removed || own.path != other.path) {
                let message = format!(
                    "{} needs its path freed by the change to the {} that is there.",
                    change.path, other.kind
                );
                self.add_blocker(change, BlockerKind::Dependency, message);
            } else {
                let message = format!(
                    "Another {0} was published at this path meanwhile. Move this one, or leave it out to keep the {0} that is already published at {1}.",
                    other.kind, other.path
                );
                self.add_blocker(change, BlockerKind::Structure, message);
            }
        }
        Ok(())
    }

    fn check_ancestors(&mut self, change: &ItemSummary) -> Result<()> {
        for path in change.path.ancestors() {
            match self.find_missing_ancestor(&path)? {
                Some(BlockerKind::Dependency) => self.add_dependency(change, &path),
                Some(kind) => {
                    let message = format!(
                        "{} would be below {path}, which was deleted or moved meanwhile. Move it, or leave it out.",
                        change.path
                    );
                    self.add_blocker(change, kind, message);
                }
                None => continue,
            }
            break;
        }
        Ok(())
    }

    fn find_missing_ancestor(&mut self, path: &PagePath) -> Result<Option<BlockerKind>> {
        if let Some(known) = self.missing_ancestors.get(path) {
            return Ok(*known);
        }
        let missing = if self.result.find_summary(self.conn, Kind::Page, path)?.is_some() {
            None
        } else if self.excluded_page_paths.contains(path) {
            Some(BlockerKind::Dependency)
        } else {
            let has_left =
                !path.is_root() && has_page_left_since(self.conn, path, self.set.base_publication)?;
            has_left.then_some(BlockerKind::Structure)
        };
        self.missing_ancestors.insert(path.clone(), missing);
        Ok(missing)
    }

    /// Checks that a moved or deleted page leaves no descendants under `old_path`.
    fn check_descendants(&mut self, change: &ItemSummary, old_path: &PagePath) -> Result<()> {
        if self.result.find_summary(self.conn, Kind::Page, old_path)?.is_some() {
            return Ok(());
        }
        let mut remaining = self.result.list_descendants(self.conn, old_path)?;
        if let Some(unticked) = remaining.iter().find(|card| self.excluded.contains_key(&card.id)) {
            let message = format!("{old_path} and {} below it belong together.", unticked.path);
            self.add_blocker(change, BlockerKind::Dependency, message);
            return Ok(());
        }
        if !change.removed {
            for card in std::mem::take(&mut remaining) {
                // The author put what arrives there after the move.
                if !self.live.is_arriving(self.conn, &card)? {
                    remaining.push(card);
                }
            }
        } else if self.set.reverts.is_some() && change.status != Status::Draft {
            // A revert removes only its own pages, unless they are drafts that hide descendants added since.
            remaining.clear();
        }
        if !remaining.is_empty() {
            let message = format!(
                "{old_path} would be {}, but not {} below it. Delete or move those too, or leave this change out.",
                if change.removed { "deleted" } else { "moved" },
                format_truncated_list(remaining.iter().map(|card| &card.path))
            );
            self.add_blocker(change, BlockerKind::Structure, message);
        }
        Ok(())
    }

    fn check_visibility(&mut self, change: &ItemSummary, live: Option<&ItemSummary>) -> Result<()> {
        let mut affected = Vec::from_iter((!change.removed).then(|| change.clone()));
        if change.kind == Kind::Page {
            for draft in
                [Some(change), live].into_iter().flatten().filter(|card| card.status == Status::Draft)
            {
                affected.extend(self.result.list_descendants(self.conn, &draft.path)?);
            }
        }
        let mut seen = HashSet::new();
        for card in affected.into_iter().filter(|card| seen.insert(card.id.clone())) {
            let was_public = self.published_visibility.is_item_public(self.conn, &card.id)?;
            let becomes_public = self.result_visibility.is_public(self.conn, &card)?;
            // Excluding a change must not expose an item that is hidden both when published and in the whole set.
            if becomes_public
                && was_public != Some(true)
                && !self.excluded.is_empty()
                && self.whole_set_visibility.is_item_public(self.conn, &card.id)? != Some(true)
            {
                let message =
                    format!("{} would be public without the unticked change that hides it.", card.path);
                self.add_blocker(change, BlockerKind::Dependency, message);
            }
            if was_public == Some(!becomes_public) {
                let findings = self.findings.entry(change.id.clone()).or_default();
                findings.visibility_changes.push(VisibilityChange { card, becomes_public });
            }
        }
        Ok(())
    }

    /// Blocks links to the new path of an excluded move, which would be broken.
    fn check_links_to_excluded(&mut self, unticked: &ItemSummary) -> Result<()> {
        let is_move = self.live.find(self.conn, &unticked.id)?.is_some()
            && self.live.is_arriving(self.conn, unticked)?;
        if !is_move || self.result.find_summary(self.conn, unticked.kind, &unticked.path)?.is_some() {
            return Ok(());
        }
        let Some(published) = Layer::Published.get_by_id(self.conn, &unticked.id)? else { return Ok(()) };
        let moved = unticked.load_item(self.conn)?;
        let [old, new] = [published, moved].map(|item| self.generator.list_entry_addresses(&item.entry));
        let linking = list_linking_items(self.conn, self.result, &subtract_addresses(&new, &old))?;
        for change in linking.iter().filter(|card| card.is_pending()) {
            let message = format!("{} links to {}, so it needs that move.", change.path, unticked.path);
            self.add_blocker(change, BlockerKind::Dependency, message);
        }
        Ok(())
    }
}
