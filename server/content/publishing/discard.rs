//! Discarding a change set, and reopening one that was discarded.

use diesel::prelude::*;
use mandate::{Conn, Error, Operation, Result};
use serde_json::json;

use crate::{
    content::{
        ChangeSet, ChangeSetId, SetState, Stage,
        change_sets::change_set::{get_connection_id, require_edit_permission},
        is_human_user,
        store::tables::{self, change_sets},
    },
    permissions::PUBLISH,
};

/// Closes an open set without publishing it.
pub(crate) fn discard_change_set(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &ChangeSetId,
) -> Result<ChangeSet> {
    require_edit_permission(operation.by)?;
    let set = ChangeSet::lock_open(conn, operation.by, id)?;
    if !is_human_user(operation.by)
        && !operation.by.can(PUBLISH)
        && set.connection != get_connection_id(operation.by)
    {
        return Err(Error::forbidden(format!(
            "This connection did not open the change set {id}. Without the permission {PUBLISH}, it discards only its own."
        )));
    }
    set.close(conn, operation.at, SetState::Discarded)?;
    operation.record_audit_entry(
        conn,
        "changes.discard",
        id.as_str(),
        json!({ "title": set.title, "author": set.account }),
    )?;
    ChangeSet::load(conn, id)
}

/// Opens a discarded set again. Like any open set, it is merged with what was published meanwhile when it is next used.
pub(crate) fn reopen_change_set(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &ChangeSetId,
) -> Result<ChangeSet> {
    require_edit_permission(operation.by)?;
    tables::lock_content(conn)?;
    let set = ChangeSet::get(conn, operation.by, id)?;
    if set.state != SetState::Discarded {
        return Err(Error::conflict(format!("The change set {id} is {}, not discarded.", set.state)));
    }
    if let Some(original) = &set.reverts
        && ChangeSet::load(conn, original)?.find_reverting_set(conn)?.is_some()
    {
        return Err(Error::conflict("Another change set reverts the same changes."));
    }
    if set.count_changes(conn)? == 0 {
        return Err(Error::conflict("This change set has no changes to reopen."));
    }
    diesel::update(change_sets::table.find(id))
        .set(change_sets::state.eq(SetState::Open.as_str()))
        .execute(conn)?;

    Stage::for_set(conn, operation, set)?.finish_set_action("changes.reopen")
}
