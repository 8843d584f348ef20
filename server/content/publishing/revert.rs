//! Undoing a published change set with a new one.

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, Result};
use serde_json::json;

use crate::{
    content::{
        Assessment, BuildGate, Change, ChangeSet, ChangeSetId, ContentDb, Item, ItemSummary, Planner,
        Publication, PublicationRecord, RevisionId, SetState, Stage,
        edit::planner::PendingState,
        service::staging::SetTarget,
        store::{
            item_summary::LIVE_SCOPE,
            purge::is_purged,
            tables::{change_sets, publications, revisions},
        },
    },
    permissions::PUBLISH,
};

impl ChangeSet {
    /// The set that reverts this one, if there is one that was not discarded.
    pub(crate) fn find_reverting_set(&self, conn: &mut Conn) -> Result<Option<Self>> {
        let reverts = change_sets::table.filter(change_sets::reverts.eq(&self.id));
        Ok(reverts.filter(change_sets::state.ne(SetState::Discarded.as_str())).first(conn).optional()?)
    }
}

/// The revision in which sync stored the front matter that it wrote for `change`. It is part of that change.
fn find_adoption(conn: &mut Conn, change: &Change) -> Result<Option<RevisionId>> {
    let adoptions = publications::table
        .filter(publications::change_set.is_null())
        .filter(publications::title.eq(Publication::ADOPTION_TITLE))
        .select(publications::number.nullable());
    let successor = revisions::table
        .filter(revisions::item.eq(&change.id))
        .filter(revisions::previous.eq(&change.revision));
    Ok(successor
        .filter(revisions::publication.eq_any(adoptions))
        .select(revisions::id)
        .first(conn)
        .optional()?)
}

/// A published set, and the open set that already reverts it, if there is one.
struct Revertible {
    original: ChangeSet,
    publication: PublicationRecord,
    open_revert: Option<ChangeSet>,
}

impl Revertible {
    fn load(conn: &mut Conn, by: &Caller, id: &ChangeSetId) -> Result<Self> {
        by.require(PUBLISH)?;
        let original = ChangeSet::get(conn, by, id)?;
        let publication = PublicationRecord::find_by_change_set(conn, id)?;
        let publication =
            publication.ok_or_else(|| Error::conflict("Only published changes can be reverted."))?;
        match original.find_reverting_set(conn)? {
            Some(revert) if revert.state != SetState::Open => Err(build_reverted_error()),
            open_revert => Ok(Self { original, publication, open_revert }),
        }
    }

    fn plan_inverse(&self, planner: &mut Planner<'_>) -> Result<()> {
        for change in self.publication.list_changes(planner.conn)? {
            for revision in change.previous.iter().chain([&change.revision]) {
                if is_purged(planner.conn, revision)? {
                    let path = &change.path;
                    return Err(Error::conflict(format!(
                        "This cannot be reverted: a revision of {path} was purged."
                    )));
                }
            }
            let entry = Item::load(planner.conn, change.previous.as_ref().unwrap_or(&change.revision))?.entry;
            let adoption = find_adoption(planner.conn, &change)?;
            let base = Some(adoption.unwrap_or(change.revision)).filter(|_| !change.removed);
            let live = ItemSummary::find_in_scope(planner.conn, LIVE_SCOPE, &change.id)?;
            let state = PendingState { id: change.id, entry, removed: change.previous.is_none(), base };
            planner.add_merged_revision(state, None, live.as_ref())?;
        }
        Ok(())
    }

    /// Links the set of `stage`, which has the inverse changes, to the original. Publishes it unless it needs review.
    fn finish(&self, mut stage: Stage<'_>) -> Result<ChangeSet> {
        let Self { original, publication, .. } = self;
        if original.find_reverting_set(stage.conn)?.is_some() {
            return Err(build_reverted_error());
        }
        let origin = (
            change_sets::reverts.eq(&original.id),
            change_sets::base_publication.eq(publication.number),
            change_sets::merged_publication.eq(PublicationRecord::get_latest_number(stage.conn)?),
        );
        diesel::update(change_sets::table.find(&stage.set.id)).set(origin).execute(stage.conn)?;
        stage.rebase_republished_changes(stage.set.merged_publication)?;
        stage.set = ChangeSet::load(stage.conn, &stage.set.id)?;
        stage.catch_up(publication.number)?;
        let affects_later_work = stage.has_changes();
        let Stage { conn, set, operation, .. } = stage;
        if set.count_changes(conn)? == 0 {
            return Err(Error::conflict("There is nothing to revert: later changes have undone all of it."));
        }
        let detail = json!({ "title": original.title, "change_set": set.id });
        operation.record_audit_entry(conn, "changes.revert", original.id.as_str(), detail)?;
        let assessment = Assessment::compute(conn, &set)?;
        if affects_later_work || assessment.has_conflicts() {
            return Ok(set);
        }
        set.publish_selected(conn, operation, &assessment, BuildGate::Required)
    }
}

fn build_reverted_error() -> Error {
    Error::conflict("These changes were already reverted.")
}

/// Reverts the published set `id`, keeping later edits that do not overlap.
///
/// The user has reviewed only that set. If later changes conflict, would have to change too, or
/// would change visibility, the new set is returned open for review.
pub(crate) async fn revert_change_set(content_db: &ContentDb, id: ChangeSetId) -> Result<ChangeSet> {
    let caller = content_db.caller.clone();
    let revertible =
        std::sync::Arc::new(content_db.db.read(move |conn| Revertible::load(conn, &caller, &id)).await?);
    if let Some(open_revert) = &revertible.open_revert {
        return Ok(open_revert.clone());
    }
    let title: String = revertible.original.title.chars().take(180).collect();
    let plan_inverse =
        move |planner: &mut Planner<'_>| revertible.plan_inverse(planner).map(|()| revertible.clone());
    let target = SetTarget::New { title: format!("Revert “{title}”") };
    content_db.plan_and_store(target, plan_inverse, |stage, revertible| revertible.finish(stage)).await
}
