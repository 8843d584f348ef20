//! Publishes the selected changes of a set atomically, exactly as they are staged.

use diesel::prelude::*;
use mandate::{Conn, Operation, Result};

use crate::{
    content::{
        Assessment, BuildGate, ChangeSet, ChangeSetId, ItemSummary, Publication, SelectionForm, SetState,
        change_sets::{change_set::format_author, title::generate_title},
        store::tables::{cards, change_sets, revisions},
    },
    permissions::PUBLISH,
};

impl ChangeSet {
    /// Locks the open set `id`. Fails unless it is still at the reviewed `version`, once it is merged with all that is
    /// published.
    pub(crate) fn lock_at_version(
        conn: &mut Conn,
        operation: Operation<'_>,
        id: &ChangeSetId,
        version: i64,
    ) -> Result<Self> {
        let set = Self::lock_open(conn, operation.by, id)?;
        let rebased_publication = set.merged_publication;
        let set = set.merge_publications(conn, operation, rebased_publication)?;
        set.require_version(version)?;
        Ok(set)
    }

    /// The parts of it that were published without the rest, oldest first.
    pub(crate) fn list_published_parts(&self, conn: &mut Conn) -> Result<Vec<Self>> {
        Ok(change_sets::table
            .filter(change_sets::split_from.eq(&self.id))
            .order(change_sets::version)
            .load(conn)?)
    }

    /// Makes what `assessment` selects live, and returns the set that was published, or this one if it waits for its build.
    pub(in crate::content) fn publish_selected(
        &self,
        conn: &mut Conn,
        operation: Operation<'_>,
        assessment: &Assessment,
        gate: BuildGate,
    ) -> Result<Self> {
        assessment.require_publishable(conn, operation.by)?;
        assessment.require_allowed_actions(conn, self, operation.by)?;
        assessment.require_no_unsaved_obstacle(conn)?;
        if !self.pass_build_gate(conn, operation, gate)? {
            return Ok(self.clone());
        }
        let directory_moves = self.take_completed_directory_moves(conn, &assessment.result)?;
        let set = if assessment.excluded.is_empty() {
            self.clone()
        } else {
            self.split_selected(conn, operation, assessment)?
        };
        let mut publication = Publication::begin_for_set(conn, operation, &set, directory_moves)?;
        for card in ItemSummary::list_staged(conn, &set.id)? {
            publication.promote(conn, &card)?;
        }
        set.close(conn, operation.at, SetState::Published)?;
        publication.finish(conn, operation)?;
        Self::load(conn, &set.id)
    }

    /// Moves the ticked changes into a set of their own. Everyone can read a published set, so it
    /// gets neither the title nor the note, which may describe what is still pending.
    fn split_selected(
        &self,
        conn: &mut Conn,
        operation: Operation<'_>,
        assessment: &Assessment,
    ) -> Result<Self> {
        use change_sets::dsl as row;
        let path_in_title = self.find_path_in_title(conn)?;
        let mut part = Self {
            id: ChangeSetId::generate(),
            note: String::new(),
            updated_at: operation.at,
            split_from: Some(self.id.clone()),
            reverts: None,
            last_call: None,
            last_result: None,
            ..self.clone()
        };
        for card in &assessment.selected {
            diesel::update(cards::table.find((&card.id, &card.scope)))
                .set(cards::scope.eq(&part.id))
                .execute(conn)?;
            diesel::update(revisions::table.find(&card.revision))
                .set(revisions::pending_in.eq(&part.id))
                .execute(conn)?;
        }
        part.title =
            generate_title(conn, &part.id, path_in_title.as_deref().unwrap_or_default())?.unwrap_or_default();
        diesel::insert_into(change_sets::table).values(part.clone()).execute(conn)?;

        let title = path_in_title.map(|path| generate_title(conn, &self.id, &path)).transpose()?.flatten();
        let rest = (
            row::title.eq(title.as_ref().unwrap_or(&self.title)),
            row::version.eq(self.allocate_version(conn)?),
            row::last_call.eq(None::<String>),
        );
        diesel::update(change_sets::table.find(&self.id)).set(rest).execute(conn)?;
        self.replace_exclusions(conn, [])?;
        // A schedule was for the ticked changes.
        self.delete_schedule(conn)?;
        let published_count = assessment.selected.len();
        let pending_count = assessment.excluded.len();
        let comment = format!(
            "{} published {published_count} of these changes, as the change set {}. Still waiting here: {pending_count}.",
            format_author(operation.by),
            part.id
        );
        self.add_comment(conn, "Mandate", operation.at, &comment)?;
        Ok(part)
    }
}

/// Publishes the ticked changes of the `version` of a set that was reviewed; the others stay
/// pending. With a `selection`, it must be the stored one. Returns the set that was published, or the open one
/// if it waits for its build.
pub(crate) fn publish_change_set(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &ChangeSetId,
    version: i64,
    selection: Option<&SelectionForm>,
    gate: BuildGate,
) -> Result<ChangeSet> {
    operation.by.require(PUBLISH)?;
    let set = ChangeSet::lock_at_version(conn, operation, id, version)?;
    let assessment = Assessment::compute(conn, &set)?;
    assessment.require_selection(selection)?;
    set.publish_selected(conn, operation, &assessment, gate)
}
