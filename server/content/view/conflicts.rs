//! Showing and resolving the overlaps between a pending change and what was published meanwhile.

use mandate::{Conn, Error, FieldErrors, Result};

use crate::content::{
    ChangeSet, Difference, Entry, ItemId, ItemSummary, MergeChoices, Planner, RevisionId, SetState, View,
    edit::validation::validate_edit,
    is_human_user,
    merge::{
        rebase::{DELETION_KEY, Rebased, merge_states},
        three_way::Overlap,
    },
    store::{item_summary::LIVE_SCOPE, revisions::load_entry_at},
    text::{
        compare::{build_spans, compare_entries},
        diff,
    },
};

/// One region that this set and a later publication both changed.
pub(crate) struct Conflict {
    /// Its key in [`MergeChoices`].
    pub(crate) key: String,
    pub(crate) label: String,
    pub(crate) ours: Vec<Difference>,
    pub(crate) theirs: Vec<Difference>,
    pub(crate) can_keep_both: bool,
}

impl View {
    /// The conflicts of one item in `set`, and the live revision that they are with. They are for
    /// people, who resolve them: an overlap may be in a hidden field.
    pub(crate) fn list_conflicts(
        &self,
        conn: &mut Conn,
        set: &ChangeSet,
        id: &ItemId,
    ) -> Result<(Vec<Conflict>, Option<RevisionId>)> {
        let staged = ItemSummary::find_in_scope(conn, set.id.as_str(), id)?
            .filter(|_| is_human_user(self.caller()) && set.state == SetState::Open);
        let Some(staged) = staged else { return Ok((Vec::new(), None)) };
        let revision = ItemSummary::find_in_scope(conn, LIVE_SCOPE, id)?.map(|live| live.revision);
        let base = load_entry_at(conn, staged.base.as_ref())?;
        let ours = staged.load_entry(conn)?;
        let theirs = load_entry_at(conn, revision.as_ref())?;
        let states = [&base, &ours, &theirs].map(Option::as_ref);
        let deadline = diff::compute_deadline();
        let overlaps = merge_states(states, &MergeChoices::default()).err().unwrap_or_default();

        let describe_side = |overlap: &Overlap, entry: &Option<Entry>, text: &str| match entry {
            None => {
                vec![Difference {
                    label: "deleted".into(),
                    spans: build_spans(staged.path.as_str(), "", deadline),
                }]
            }
            Some(entry) if overlap.key == DELETION_KEY => compare_entries(base.as_ref(), Some(entry)),
            Some(_) => {
                vec![Difference {
                    label: overlap.label.clone(),
                    spans: build_spans(&overlap.base, text, deadline),
                }]
            }
        };
        let conflicts = overlaps.into_iter().map(|overlap| Conflict {
            ours: describe_side(&overlap, &ours, &overlap.ours),
            theirs: describe_side(&overlap, &theirs, &overlap.theirs),
            key: overlap.key,
            label: overlap.label,
            can_keep_both: overlap.can_keep_both,
        });
        Ok((conflicts.collect(), revision))
    }
}

impl Planner<'_> {
    /// Resolves an item's overlaps, as the set's `version` has them, with the live revision `expected_revision`. Edits that do not overlap are kept
    /// from both sides.
    pub(crate) fn resolve_conflicts(
        &mut self,
        version: i64,
        id: &ItemId,
        expected_revision: Option<&RevisionId>,
        choices: &MergeChoices,
    ) -> Result<()> {
        self.set.require_version(version)?;
        let staged = self.set.require_change(self.conn, id)?;
        if ItemSummary::find_in_scope(self.conn, LIVE_SCOPE, id)?.map(|live| live.revision).as_ref()
            != expected_revision
        {
            return Err(Error::conflict(format!(
                "{} was published again meanwhile. Look at it once more.",
                staged.path
            )));
        }
        match self.rebase_change(&staged, choices)? {
            Rebased::Conflict => {
                return Err(Error::invalid(
                    "Choose a side for each conflict. A choice whose parts would combine into script is not taken.",
                ));
            }
            Rebased::Merged(resolved) if !resolved.removed => {
                let published =
                    load_entry_at(self.conn, expected_revision)?.or(staged.load_entry(self.conn)?);
                validate_edit(
                    self.blueprints,
                    self.by,
                    published.as_ref(),
                    &resolved.entry,
                    FieldErrors::default(),
                )?;
            }
            Rebased::Merged(_) | Rebased::Redundant => {}
        }
        self.plan.changed_paths.push(staged.path.to_string());
        self.plan.needs_catch_up = true;
        Ok(())
    }
}
