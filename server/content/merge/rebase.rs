//! Keeps pending changes on top of what is published.
//!
//! A change is merged with the live revision when it is written, and before its set is used after a publication. So
//! a set's author always reads the site as it would be, and a change whose base is not the live revision is exactly
//! one whose merge has overlaps.

use mandate::Result;

use super::three_way::{Overlap, merge_entries};
use crate::content::{
    Entry, ItemSummary, MergeChoice, MergeChoices, Planner,
    edit::planner::PendingState,
    store::{item_summary::LIVE_SCOPE, revisions::load_entry_at},
};

/// The key of the overlap between deleting an item and editing it.
pub(in crate::content) const DELETION_KEY: &str = "deletion";

/// Merges the states of one item, where `None` is its absence. Returns the outcome, or the overlaps.
pub(in crate::content) fn merge_states(
    [base, ours, live]: [Option<&Entry>; 3],
    choices: &MergeChoices,
) -> Result<Option<Entry>, Vec<Overlap>> {
    match (ours, live) {
        _ if base == live || ours == live => Ok(ours.cloned()),
        (Some(ours), Some(live)) => {
            let empty_base = Entry::new(live.kind, live.path.clone());
            merge_entries(base.unwrap_or(&empty_base), ours, live, choices).map(Some)
        }
        _ => match choices.get(DELETION_KEY) {
            Some(MergeChoice::Ours) => Ok(ours.cloned()),
            Some(MergeChoice::Theirs) => Ok(live.cloned()),
            Some(MergeChoice::Both) | None => Err(vec![Overlap {
                key: DELETION_KEY.into(),
                label: DELETION_KEY.into(),
                ..Overlap::default()
            }]),
        },
    }
}

/// A pending state on top of the live revision.
pub(in crate::content) enum Rebased {
    /// It has overlaps, and stays on its base.
    Conflict,
    /// The live revision has all that it changes.
    Redundant,
    Merged(Box<PendingState>),
}

impl Planner<'_> {
    /// Merges `state`, whose base is not the live revision, with that revision.
    pub(in crate::content) fn merge_with_live(
        &mut self,
        state: &PendingState,
        live: Option<&ItemSummary>,
        choices: &MergeChoices,
    ) -> Result<Rebased> {
        let base_entry = load_entry_at(self.conn, state.base.as_ref())?;
        let base = live.map(|live| live.revision.clone());
        let live_entry = load_entry_at(self.conn, base.as_ref())?;
        let ours = Some(&state.entry).filter(|_| !state.removed);
        let Ok(outcome) = merge_states([base_entry.as_ref(), ours, live_entry.as_ref()], choices) else {
            return Ok(Rebased::Conflict);
        };
        let removed = outcome.is_none();
        let is_change = outcome != live_entry;
        Ok(match outcome.or(live_entry).filter(|_| is_change) {
            Some(entry) => {
                Rebased::Merged(Box::new(PendingState { id: state.id.clone(), entry, removed, base }))
            }
            None => Rebased::Redundant,
        })
    }

    /// Plans `staged` on top of the live revision, if `choices` resolve all its overlaps.
    pub(in crate::content) fn rebase_change(
        &mut self,
        staged: &ItemSummary,
        choices: &MergeChoices,
    ) -> Result<Rebased> {
        let live = ItemSummary::find_in_scope(self.conn, LIVE_SCOPE, &staged.id)?;
        let entry = staged.load_item(self.conn)?.entry;
        let state =
            PendingState { id: staged.id.clone(), entry, removed: staged.removed, base: staged.base.clone() };
        if state.base.as_ref() == live.as_ref().map(|live| &live.revision) {
            return Ok(Rebased::Merged(Box::new(state)));
        }
        let rebased = self.merge_with_live(&state, live.as_ref(), choices)?;
        match &rebased {
            Rebased::Conflict => {}
            Rebased::Redundant => self.unstage(staged),
            Rebased::Merged(merged) => drop(self.add_revision(merged, Some(&staged.revision))?),
        }
        Ok(rebased)
    }
}
