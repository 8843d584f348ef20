//! Plans edits of a change set, with no write access. Every edit, by an agent or a user, passes through here and is
//! validated on its diff.

use std::collections::HashSet;

use mandate::{Caller, Conn, Error, MemoryBudget, Result, Timestamp};

use super::{
    authorize::{authorize_edit, list_removed_translations},
    plan::Plan,
};
use crate::{
    content::{
        Blueprints, ChangeSet, Entry, ItemId, ItemSummary, Layer, MergeChoices, RevisionId,
        merge::rebase::Rebased,
        store::{
            entry_chunks::list_chunk_hashes,
            revisions::{NewRevision, SummaryUpdate, load_entry_at},
        },
    },
    permissions::DELETE,
};

/// Reads one snapshot of the site through a set. It does not see what it has planned itself.
pub(crate) struct Planner<'a> {
    pub(in crate::content) conn: &'a mut Conn,
    /// It may not be stored yet.
    pub(in crate::content) set: &'a ChangeSet,
    pub(in crate::content) layer: Layer,
    /// What the caller may read of it.
    pub(in crate::content) readable_layer: Layer,
    pub(crate) blueprints: &'a Blueprints,
    pub(in crate::content) by: &'a Caller,
    /// If this call repeats the set's last one: the newest publication at that time.
    pub(in crate::content) repeated_since: Option<i64>,
    /// Whose memory the plan takes, unless it is stored at once.
    pub(in crate::content) memory_budget: Option<&'a MemoryBudget>,
    /// The time of the call.
    pub(in crate::content) now: Timestamp,
    pub(in crate::content) plan: Plan,
}

/// The state that a change gives an item.
pub(in crate::content) struct PendingState {
    pub(in crate::content) id: ItemId,
    /// For a deletion, the entry that is deleted.
    pub(in crate::content) entry: Entry,
    pub(in crate::content) removed: bool,
    /// The published revision that it starts from.
    pub(in crate::content) base: Option<RevisionId>,
}

/// Which checks a staged entry has yet to pass.
#[derive(Clone, Copy)]
pub(in crate::content) enum CheckLevel {
    /// For a validated edit, with the paths and link targets that Mandate computed. A script's `src` may be among those.
    Authorization,
    /// For content that no caller wrote.
    None,
}

impl<'a> Planner<'a> {
    pub(in crate::content) fn new(
        conn: &'a mut Conn,
        by: &'a Caller,
        set: &'a ChangeSet,
        blueprints: &'a Blueprints,
    ) -> Self {
        Self {
            conn,
            set,
            layer: set.layer(),
            readable_layer: blueprints.filter_layer(set.layer()),
            blueprints,
            by,
            repeated_since: None,
            memory_budget: None,
            now: set.updated_at,
            plan: Plan::default(),
        }
    }

    /// What its caller should know of the effect of the plan on the built site.
    pub(crate) fn list_warnings(&self) -> Vec<String> {
        self.plan.list_warnings()
    }

    /// Reserves `bytes` until the plan is stored.
    pub(in crate::content) fn reserve_memory(&mut self, bytes: usize) -> Result<()> {
        let Some(budget) = self.memory_budget else { return Ok(()) };
        let reservation = budget.reserve(bytes).map_err(|error| {
            Error::new(
                error.kind(),
                format!("{error} If this one call changes many pages, split it into several."),
            )
        })?;
        self.plan.reservations.push(reservation);
        Ok(())
    }

    /// Plans `entry` as the state of the item `id`, which may be new. Returns the revision that the
    /// set will show. Undoing a change takes it out of the set.
    pub(in crate::content) fn put(
        &mut self,
        id: &ItemId,
        entry: Entry,
        checks: CheckLevel,
    ) -> Result<RevisionId> {
        let [staged, live] = ItemSummary::find_staged_and_live(self.conn, &self.set.id, id)?;
        let shown = staged.as_ref().or(live.as_ref());
        let before = shown.map(|summary| summary.load_entry(self.conn)).transpose()?.flatten();
        if let Some(shown) = shown.filter(|_| before.as_ref() == Some(&entry)) {
            return Ok(shown.revision.clone());
        }
        match checks {
            CheckLevel::Authorization => authorize_edit(self.blueprints, self.by, before.as_ref(), &entry)?,
            CheckLevel::None => {}
        }
        let base = get_base_revision(staged.as_ref(), live.as_ref());
        let staged_base_entry = load_entry_at(self.conn, base.filter(|_| staged.is_some()))?;
        let base_entry = if staged.is_some() { &staged_base_entry } else { &before };
        if let Some((before, published)) = before.as_ref().zip(base_entry.as_ref())
            && list_removed_translations(before, &entry)
                .any(|language| published.translations.contains_key(language))
        {
            self.by.require(DELETE)?;
        }
        self.plan.changed_paths.push(entry.path.to_string());
        if let (Some(staged), Some(base)) = (&staged, base)
            && base_entry.as_ref() == Some(&entry)
        {
            self.unstage(staged);
            return Ok(live.as_ref().map_or(base, |live| &live.revision).clone());
        }
        let state = PendingState { id: id.clone(), entry, removed: false, base: base.cloned() };
        let revision = self.add_merged_revision(state, staged.as_ref(), live.as_ref())?;
        revision
            .or(live.map(|live| live.revision))
            .ok_or_else(|| Error::internal("an edit was merged into nothing"))
    }

    /// Plans the deletion of an item that the set shows. Its path will redirect to `successor`.
    pub(in crate::content) fn remove(
        &mut self,
        summary: &ItemSummary,
        successor: Option<ItemId>,
    ) -> Result<()> {
        self.by.require(DELETE)?;
        self.plan.changed_paths.push(summary.path.to_string());
        let [staged, live] = ItemSummary::find_staged_and_live(self.conn, &self.set.id, &summary.id)?;
        let base = get_base_revision(staged.as_ref(), live.as_ref());
        match load_entry_at(self.conn, base)? {
            Some(entry) if live.is_some() => {
                let entry = Entry { successor, ..entry };
                let state =
                    PendingState { id: summary.id.clone(), entry, removed: true, base: base.cloned() };
                self.add_revision(&state, base)?;
            }
            _ => self.unstage(summary),
        }
        Ok(())
    }

    /// Plans `state`, merged with `live` if it starts from another revision and has no overlaps. Returns its
    /// revision, unless it would change nothing.
    pub(in crate::content) fn add_merged_revision(
        &mut self,
        state: PendingState,
        staged: Option<&ItemSummary>,
        live: Option<&ItemSummary>,
    ) -> Result<Option<RevisionId>> {
        let shown_revision = staged.or(live).map(|summary| &summary.revision);
        if state.base.as_ref() == live.map(|live| &live.revision) {
            return self.add_revision(&state, shown_revision).map(Some);
        }
        match self.merge_with_live(&state, live, &MergeChoices::default())? {
            Rebased::Conflict => self.add_revision(&state, shown_revision).map(Some),
            Rebased::Merged(merged) => self.add_revision(&merged, shown_revision).map(Some),
            Rebased::Redundant => {
                staged.into_iter().for_each(|staged| self.unstage(staged));
                Ok(None)
            }
        }
    }

    /// Plans `state` as it is. What it shares with the revision `replaced` does not count against the quota.
    pub(in crate::content) fn add_revision(
        &mut self,
        state: &PendingState,
        replaced: Option<&RevisionId>,
    ) -> Result<RevisionId> {
        let PendingState { id, entry, removed, base } = state;
        let sample = self.set.sample && self.set.version == 0;
        let scope = self.set.id.as_str();
        let revision = NewRevision {
            scope,
            id,
            entry,
            removed: *removed,
            sample,
            base: base.as_ref(),
            publication: None,
        };
        let prepared = revision.prepare(self.blueprints)?;
        self.reserve_memory(prepared.memory_bytes)?;
        let known_hashes = match replaced.filter(|_| prepared.is_chunked) {
            Some(replaced) => list_chunk_hashes(self.conn, replaced)?,
            None => HashSet::new(),
        };
        self.plan.stored_bytes += prepared.count_new_bytes(&known_hashes);
        self.plan.memory_bytes += prepared.memory_bytes;
        self.plan.blobs.extend(entry.blob.clone());
        self.plan.steps.extend(prepared.steps);
        self.plan.summary_updates.push(prepared.summary_update);
        Ok(prepared.id)
    }

    /// Plans to take the change `staged` out of the set.
    pub(in crate::content) fn unstage(&mut self, staged: &ItemSummary) {
        self.plan.summary_updates.push(SummaryUpdate::for_deletion(staged));
    }
}

/// The published revision that an item's change starts from.
fn get_base_revision<'a>(
    staged: Option<&'a ItemSummary>,
    live: Option<&'a ItemSummary>,
) -> Option<&'a RevisionId> {
    staged.map_or(live.map(|live| &live.revision), |staged| staged.base.as_ref())
}
