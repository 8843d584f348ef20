//! Stores the sync issues: changes on disk that need a user's decision. They abort an import; sync lists
//! them in the Panel and applies the other changes.

use std::collections::{HashMap, HashSet};

use diesel::prelude::*;
use mandate::{Conn, Error, Operation, Result};
use serde_json::json;

use super::{
    issue::{SyncIssue, SyncIssueKind},
    record,
};
use crate::{
    content::{ItemAccess, PublicationRecord, Side, View},
    permissions::{DELETE, PUBLISH},
};

diesel::table! {
    #[sql_name = "mandate_folder_holds"]
    holds (id) {
        id -> Text, name -> Text, hold -> Text, choice -> Nullable<Text>,
        reviewed_publication -> BigInt, is_acknowledged -> Bool,
    }
}

/// Replaces the stored issues with `issues`. While any remain, the choices for `used_ids` are kept: one
/// change can need several choices, and is applied only when it has them all.
pub(in crate::filesystem) fn replace_issues(
    conn: &mut Conn,
    issues: &[SyncIssue],
    used_ids: &HashSet<String>,
) -> Result<()> {
    diesel::delete(holds::table.filter(holds::choice.is_null())).execute(conn)?;
    for id in holds::table.select(holds::id).load::<String>(conn)? {
        let row = holds::table.find(&id);
        if !issues.is_empty() && used_ids.contains(&id) {
            diesel::update(row).set(holds::is_acknowledged.eq(true)).execute(conn)?;
        } else {
            diesel::delete(row).execute(conn)?;
        }
    }
    for hold in issues.iter().map(|hold| (&hold.id, hold)).collect::<HashMap<_, _>>().into_values() {
        let row = (
            holds::id.eq(&hold.id),
            holds::name.eq(&hold.name),
            holds::hold.eq(serde_json::to_string(hold)?),
        );
        diesel::insert_into(holds::table).values(row).execute(conn)?;
    }
    Ok(())
}

/// The choices not yet applied, by issue id.
pub(in crate::filesystem) fn load_choices(conn: &mut Conn) -> Result<HashMap<String, Side>> {
    let columns = (holds::hold, holds::choice.assume_not_null(), holds::reviewed_publication);
    let rows: Vec<(String, String, i64)> =
        holds::table.filter(holds::choice.is_not_null()).select(columns).load(conn)?;
    let mut choices = HashMap::new();
    for (hold, side, reviewed) in rows {
        let hold: SyncIssue = serde_json::from_str(&hold)?;
        let side = serde_json::from_value(side.into())?;
        if !hold.is_stale_choice(conn, side, reviewed)? {
            choices.insert(hold.id, side);
        }
    }
    Ok(choices)
}

/// Whether there is a choice that sync has not yet seen.
pub(in crate::filesystem) fn has_new_choices(conn: &mut Conn) -> Result<bool> {
    let new = holds::table.filter(holds::choice.is_not_null()).filter(holds::is_acknowledged.eq(false));
    Ok(new.count().get_result::<i64>(conn)? > 0)
}

/// The first `limit` unresolved issues, ordered by name.
pub(crate) fn list_open_issues(conn: &mut Conn, limit: i64) -> Result<Vec<SyncIssue>> {
    let open = holds::table.filter(holds::choice.is_null()).order((holds::name, holds::id));
    let rows: Vec<String> = open.select(holds::hold).limit(limit).load(conn)?;
    rows.iter().map(|hold| Ok(serde_json::from_str(hold)?)).collect()
}

/// Records `side` as the choice for issue `id`. The syncing node applies it if the files are unchanged.
/// `reviewed` is the latest publication at the time that the issue was displayed.
pub(crate) fn resolve_sync_issue(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &str,
    side: Side,
    reviewed: Option<i64>,
) -> Result<()> {
    operation.by.require(PUBLISH)?;
    record::lock_directory(conn)?;
    let open = holds::table.find(id).filter(holds::choice.is_null());
    let Some(hold) = open.select(holds::hold).first::<String>(conn).optional()? else {
        return Err(Error::conflict("This has changed, or was settled, since the page was loaded."));
    };
    let hold: SyncIssue = serde_json::from_str(&hold)?;
    let view = View::of_published(conn, operation.by)?;
    if hold.check_access(conn, &view)? < ItemAccess::Update {
        return Err(Error::forbidden("Not settled: your role may not update all that this is about."));
    }
    match (hold.kind, side) {
        (SyncIssueKind::Unreadable, _) | (SyncIssueKind::Markers, Side::Ours) => {
            return Err(Error::invalid(format!(
                "Cannot import {hold}. Correct the file in MANDATE_SYNC_DIR."
            )));
        }
        (_, Side::Theirs) if hold.removes => operation.by.require(DELETE)?,
        _ => {}
    }
    let latest = PublicationRecord::get_latest_number(conn)?;
    if hold.is_stale_choice(conn, side, reviewed.unwrap_or(latest))? {
        return Err(Error::conflict(
            "Not settled: this was published again after the page was loaded, and that would be replaced too.",
        ));
    }
    let (choice, kept) = if side == Side::Ours { ("ours", "Mandate") } else { ("theirs", "folder") };
    diesel::update(open)
        .set((holds::choice.eq(choice), holds::reviewed_publication.eq(latest)))
        .execute(conn)?;
    operation.record_audit_entry(
        conn,
        "folder.settle",
        &hold.name,
        json!({ "kept": kept, "reason": hold.reason }),
    )
}
