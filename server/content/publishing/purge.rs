//! Deletes past revisions for good, for when a secret was published by mistake.

use diesel::{connection::SimpleConnection, prelude::*};
use mandate::{Conn, DbConnection, Dialect, Error, Operation, Result};
use serde_json::json;

use crate::content::{
    ChangeSet, ChangeSetId, ItemId, ItemSummary, Kind, Layer, PagePath, RevisionId, SetState,
    store::{
        garbage,
        item_summary::LIVE_SCOPE,
        purge::{erase_revision, increment_purge_count},
        sql::Sql,
        tables::{self, cards, change_sets, revisions},
    },
};

/// Erases the past `revision`, or without one all past revisions, of the pages or files at `path`: the one that is there,
/// and those that were there and are deleted or were never published. Returns the number of revisions, with those in
/// discarded sets. The caller must be an admin.
pub(crate) fn purge_revisions(
    conn: &mut Conn,
    operation: Operation<'_>,
    path: &PagePath,
    kind: Kind,
    revision: Option<&RevisionId>,
) -> Result<usize> {
    tables::lock_content(conn)?;
    let current = Layer::Published.find_summary(conn, kind, path)?.map(|summary| summary.revision);
    let mut purged_count = 0;
    for item in list_items_at(conn, kind, path)? {
        let past_revisions = list_past_revisions(conn, &item, revision)?;
        if revision.is_none() || !past_revisions.is_empty() {
            purged_count += past_revisions.len() + release_pending_changes(conn, operation, &item)?;
            require_no_pending_base(conn, &item, &past_revisions)?;
            garbage::release_superseded_revisions(conn, Sql::new("item = ?", &[item.as_str()]))?;
            past_revisions.iter().try_for_each(|id| erase_revision(conn, id))?;
        }
    }
    if purged_count == 0 {
        return Err(match revision {
            Some(_) if revision != current.as_ref() => {
                Error::not_found(format!("{path} has no such revision, or it is purged already."))
            }
            _ if current.is_none() => Error::conflict(format!("Nothing is left to purge at {path}.")),
            _ => Error::conflict(format!(
                "{path} has only its current revision to purge. First publish an edit without the secret, or the {kind}'s deletion."
            )),
        });
    }
    increment_purge_count(conn)?;
    clear_recorded_calls(conn)?;
    garbage::delete_all_garbage(conn)?;
    if conn.dialect() == Dialect::Sqlite {
        // The index keeps the words of deleted rows until its segments are merged.
        conn.batch_execute("INSERT INTO mandate_search (mandate_search) VALUES ('optimize')")?;
    }
    let detail = json!({ "revisions": purged_count, "revision": revision });
    operation.record_audit_entry(conn, "content.purge", path.as_str(), detail)?;
    Ok(purged_count)
}

/// The item that is, or last was, at `path`, and the others that have been there and are not published now.
fn list_items_at(conn: &mut Conn, kind: Kind, path: &PagePath) -> Result<Vec<ItemId>> {
    let newest = Layer::Published.find_current_or_past_item_id(conn, kind, path)?;
    let at_path = revisions::table.filter(revisions::path.eq(path).and(revisions::kind.eq(kind.as_str())));
    let mut items = Vec::new();
    for item in at_path.select(revisions::item).distinct().load::<ItemId>(conn)? {
        if newest.as_ref() == Some(&item) || Layer::Published.find_summary_by_id(conn, &item)?.is_none() {
            items.push(item);
        }
    }
    if items.is_empty() {
        items.push(Layer::Published.require_current_or_past_item_id(conn, kind, path)?);
    }
    Ok(items)
}

/// The published revisions of `item` that are neither current nor purged. `only` narrows them to one.
fn list_past_revisions(conn: &mut Conn, item: &ItemId, only: Option<&RevisionId>) -> Result<Vec<RevisionId>> {
    let current = Layer::Published.find_summary_by_id(conn, item)?.map(|summary| summary.revision);
    let published =
        revisions::table.filter(revisions::item.eq(item).and(revisions::publication.is_not_null()));
    let columns = (revisions::id, revisions::previous, revisions::removed);
    let unpurged: Vec<(RevisionId, Option<RevisionId>, bool)> =
        published.filter(revisions::is_purged.eq(false)).select(columns).load(conn)?;
    // A deletion has a copy of the entry before it, so the two go together.
    let named_deletion = unpurged.iter().find(|(id, _, removed)| *removed && Some(id) == only);
    let only = named_deletion.and_then(|(_, previous, _)| previous.as_ref()).or(only);
    let is_selected = |(id, previous, removed): &&(RevisionId, Option<RevisionId>, bool)| {
        only.is_none_or(|only| id == only || (*removed && previous.as_ref() == Some(only)))
    };
    let selected = unpurged.iter().filter(is_selected).map(|(id, ..)| id.clone());
    Ok(selected.filter(|id| Some(id) != current.as_ref()).collect())
}

/// A pending change to `item` may have the purged text. So an open set is rebased, and a discarded one loses its change.
/// Returns the number of discarded changes.
fn release_pending_changes(conn: &mut Conn, operation: Operation<'_>, item: &ItemId) -> Result<usize> {
    let mut discarded_count = 0;
    let pending = cards::table.filter(cards::id.eq(item).and(cards::scope.ne(LIVE_SCOPE)));
    for id in pending.select(cards::scope).load::<ChangeSetId>(conn)? {
        let set = ChangeSet::load(conn, &id)?;
        if set.state == SetState::Discarded
            && let Some(change) = ItemSummary::find_in_scope(conn, id.as_str(), item)?
        {
            change.delete(conn)?;
            discarded_count += 1;
        } else {
            set.merge_publications(conn, operation, 0)?;
        }
    }
    Ok(discarded_count)
}

/// Fails if a pending change to `item` starts from one of the `purged` revisions, which it needs to be merged.
fn require_no_pending_base(conn: &mut Conn, item: &ItemId, purged: &[RevisionId]) -> Result<()> {
    let pending = cards::table.filter(cards::id.eq(item).and(cards::scope.ne(LIVE_SCOPE)));
    for (id, base) in
        pending.select((cards::scope, cards::base)).load::<(ChangeSetId, Option<RevisionId>)>(conn)?
    {
        if let Some(base) = base.filter(|base| purged.contains(base)) {
            return Err(Error::conflict(format!(
                "Nothing was purged: the open change set {id} has a conflict that starts from the revision {base}. Settle it, or leave that change out."
            )));
        }
    }
    Ok(())
}

/// The result that a set keeps for a retry can quote the purged text.
fn clear_recorded_calls(conn: &mut Conn) -> Result<()> {
    let no_recorded_call =
        (change_sets::last_call.eq(None::<String>), change_sets::last_result.eq(None::<String>));
    diesel::update(change_sets::table.filter(change_sets::last_result.is_not_null()))
        .set(no_recorded_call)
        .execute(conn)?;
    Ok(())
}
