//! Calls that wait for a person's approval: `#[tool(review)]`.

mod outcome;
mod transitions;

use std::time::Duration;

use diesel::prelude::*;
use serde_json::{Value, json};

use crate::{
    access::{Agent, Caller, ConnectionId, Operation, Permission, UserId},
    clock::Timestamp,
    db::Conn,
    error::{Error, ErrorKind, Result},
    handler::Tool,
    secret::generate_id,
    site::Site,
};

pub(crate) use self::outcome::get_held_call_tool;

/// The limit per user, which keeps the approver's queue reviewable.
const MAX_WAITING_CALLS: usize = 200;
/// A summary is copied into each audit entry, and may quote the arguments.
const MAX_SUMMARY_CHARS: usize = 1000;
/// More than a person would read before approving.
const MAX_ARGUMENTS_BYTES: usize = 256 << 10;
/// How long a decided call can be asked about. The audit trail keeps it permanently.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

const WAITING: &str = "waiting";
const RUNNING: &str = "running";
const DONE: &str = "done";
const FAILED: &str = "failed";
const REJECTED: &str = "rejected";
const WITHDRAWN: &str = "withdrawn";

diesel::table! {
    #[sql_name = "mandate_held_calls"]
    held_calls (id) {
        id -> Text,
        created_at -> BigInt,
        user_id -> Text,
        account -> Text,
        agent -> Nullable<Text>,
        permissions -> Text,
        tool -> Text,
        needs -> Nullable<Text>,
        arguments -> Text,
        summary -> Text,
        approver -> Text,
        state -> Text,
        decided_by -> Nullable<Text>,
        updated_at -> BigInt,
        result -> Nullable<Text>,
        site_key -> Text,
        connection_id -> Text,
        withdrawal_reason -> Nullable<Text>,
    }
}

#[derive(Clone, Debug, Queryable, Insertable)]
#[diesel(table_name = held_calls, treat_none_as_default_value = false)]
pub(crate) struct HeldCall {
    pub(crate) id: String,
    pub(crate) created_at: Timestamp,
    pub(crate) user_id: UserId,
    pub(crate) account: String,
    agent: Option<String>,
    /// What the caller had at the time, as a scope.
    pub(crate) permissions: String,
    pub(crate) tool: String,
    /// The tool's own permission.
    pub(crate) needs: Option<String>,
    /// JSON text.
    pub(crate) arguments: String,
    pub(crate) summary: String,
    /// The permission of those who decide it.
    pub(crate) approver: String,
    state: String,
    decided_by: Option<String>,
    updated_at: Timestamp,
    result: Option<String>,
    site_key: String,
    /// Empty for a caller whom the host identified.
    connection_id: String,
    /// Why it was withdrawn, unless its own user did that. On a running call: why it is to be stopped.
    withdrawal_reason: Option<String>,
}

/// Whose calls to select.
#[derive(Clone, Copy)]
pub(crate) enum HeldCallFilter<'a> {
    Anyone,
    Connection(&'a ConnectionId),
    UserWithoutConnection(&'a UserId),
}

/// A query that loads calls without their arguments, which can be large.
macro_rules! select_without_arguments {
    ($query:expr) => {{
        use held_calls::dsl as call;
        let no_arguments = "".into_sql::<diesel::sql_types::Text>();
        $query.select((
            call::id,
            call::created_at,
            call::user_id,
            call::account,
            call::agent,
            call::permissions,
            call::tool,
            call::needs,
            no_arguments,
            call::summary,
            call::approver,
            call::state,
            call::decided_by,
            call::updated_at,
            call::result,
            call::site_key,
            call::connection_id,
            call::withdrawal_reason,
        ))
    }};
}

fn get_connection_id(caller: &Caller) -> &str {
    caller.agent().map_or("", |agent| agent.connection.as_str())
}

/// Holds a call. If its connection has the same one waiting, as after a retry, that one is returned.
pub(crate) fn hold_call(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    tool: &Tool,
    arguments: &str,
    summary: String,
) -> Result<HeldCall> {
    let name = &tool.about.name;
    let approver = tool
        .approver()
        .ok_or_else(|| Error::conflict("The tool no longer requires approval. Retry the call."))?;
    if by.is_anonymous() {
        return Err(Error::forbidden("A call that needs approval needs a signed-in user."));
    }
    if arguments.len() > MAX_ARGUMENTS_BYTES {
        return Err(Error::new(
            ErrorKind::TooLarge,
            "A call that needs approval has at most 256 KiB of arguments.",
        ));
    }
    conn.lock(&format!("held calls of {}", by.id()))?;
    // What is shown and what runs are the same text, with no repeated name that could be read two ways.
    let arguments = serde_json::from_str::<Value>(arguments)?.to_string();
    let user_calls = held_calls::table
        .filter(held_calls::site_key.eq(site.key()))
        .filter(held_calls::state.eq(WAITING))
        .filter(held_calls::user_id.eq(by.id()));
    let duplicates = user_calls
        .filter(held_calls::connection_id.eq(get_connection_id(by)))
        .filter(held_calls::tool.eq(name))
        .filter(held_calls::arguments.eq(&arguments));
    if let Some(duplicate) = duplicates.first(conn).optional()? {
        return Ok(duplicate);
    }
    if user_calls.count().get_result::<i64>(conn)? as usize >= MAX_WAITING_CALLS {
        return Err(Error::new(
            ErrorKind::TooMany,
            format!("{MAX_WAITING_CALLS} of your calls are already waiting for approval."),
        ));
    }
    let now = site.now();
    let held = HeldCall {
        id: generate_id(),
        created_at: now,
        user_id: by.id().clone(),
        account: by.name().to_owned(),
        agent: by.agent().map(serde_json::to_string).transpose()?,
        permissions: by.permissions().to_string(),
        tool: name.to_owned(),
        needs: tool.about.permission.as_ref().map(Permission::to_string),
        arguments,
        summary: summary.chars().take(MAX_SUMMARY_CHARS).collect(),
        approver: approver.to_string(),
        state: WAITING.to_owned(),
        decided_by: None,
        updated_at: now,
        result: None,
        site_key: site.key().to_owned(),
        connection_id: get_connection_id(by).to_owned(),
        withdrawal_reason: None,
    };
    diesel::insert_into(held_calls::table).values(&held).execute(conn)?;
    held.record_audit_entry(conn, by, now, "call.hold")?;
    Ok(held)
}

/// Up to `limit` waiting calls that `viewer` made or may decide, oldest first, from after the one with the id `after_id`.
pub(crate) fn list_waiting_calls(
    conn: &mut Conn,
    site: &Site,
    viewer: &Caller,
    after_id: &str,
    limit: usize,
) -> Result<Vec<HeldCall>> {
    let after_time =
        held_calls::table.find(after_id).select(held_calls::created_at).first::<i64>(conn).optional()?;
    let after_time = after_time.unwrap_or(i64::MIN);
    let is_later = held_calls::created_at.gt(after_time).or(held_calls::id.gt(after_id));
    let viewer_permissions: Vec<_> = viewer.permissions().iter().map(Permission::as_str).collect();
    let is_visible = held_calls::user_id.eq(viewer.id()).or(held_calls::approver.eq_any(viewer_permissions));
    let waiting = held_calls::table
        .filter(held_calls::site_key.eq(site.key()))
        .filter(held_calls::state.eq(WAITING))
        .filter(held_calls::created_at.ge(after_time).and(is_later))
        .filter(is_visible);
    let ordered = select_without_arguments!(waiting).order((held_calls::created_at, held_calls::id));
    Ok(ordered.limit(limit.try_into()?).load(conn)?)
}

/// The waiting and running calls from `origin`. They come by id, so that concurrent updates cannot deadlock.
pub(crate) fn list_unfinished(
    conn: &mut Conn,
    site: &Site,
    origin: HeldCallFilter<'_>,
) -> Result<Vec<HeldCall>> {
    let unfinished = held_calls::table
        .filter(held_calls::site_key.eq(site.key()))
        .filter(held_calls::state.eq_any([WAITING, RUNNING]));
    let all = select_without_arguments!(unfinished).order(held_calls::id);
    Ok(match origin {
        HeldCallFilter::Anyone => all.load(conn),
        HeldCallFilter::Connection(id) => all.filter(held_calls::connection_id.eq(id)).load(conn),
        HeldCallFilter::UserWithoutConnection(user) => {
            all.filter(held_calls::connection_id.eq("").and(held_calls::user_id.eq(user))).load(conn)
        }
    }?)
}

/// The calls of every site, in every state.
pub(crate) fn list_all(conn: &mut Conn) -> Result<Vec<HeldCall>> {
    Ok(select_without_arguments!(held_calls::table).load(conn)?)
}

/// A call that `viewer` made, or may decide in person.
pub(crate) fn find_held_call(conn: &mut Conn, site: &Site, viewer: &Caller, id: &str) -> Result<HeldCall> {
    let held: Option<HeldCall> =
        held_calls::table.find(id).filter(held_calls::site_key.eq(site.key())).first(conn).optional()?;
    held.filter(|held| held.is_from(viewer) || held.can_be_decided_by(viewer))
        .ok_or_else(|| Error::not_found("There is no such held call."))
}

pub(crate) fn delete_expired_calls(conn: &mut Conn, now: Timestamp) -> Result<()> {
    let old = held_calls::table
        .filter(held_calls::state.ne(WAITING))
        .filter(held_calls::updated_at.lt(now - RETENTION));
    diesel::delete(old).execute(conn)?;
    Ok(())
}

impl HeldCall {
    pub(crate) fn agent(&self) -> Option<Agent> {
        serde_json::from_str(self.agent.as_ref()?).ok()
    }

    /// Its page in the Panel, below the site's URL.
    pub(crate) fn path(&self) -> String {
        format!("/panel/changes/held/{}", self.id)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.state == WAITING
    }

    fn is_from(&self, caller: &Caller) -> bool {
        self.user_id == *caller.id()
    }

    /// Whether `caller` may be told its outcome: it is theirs, and they may use its tool or it has no result.
    pub(crate) fn is_visible_to(&self, caller: &Caller) -> bool {
        let has_permission = self.needs.as_ref().is_none_or(|needed| caller.can(needed));
        self.is_from(caller) && (has_permission || self.state == WITHDRAWN)
    }

    pub(crate) fn can_be_decided_by(&self, caller: &Caller) -> bool {
        caller.agent().is_none() && caller.can(&self.approver)
    }

    fn record_audit_entry(&self, conn: &mut Conn, by: &Caller, at: Timestamp, action: &str) -> Result<()> {
        let mut detail = json!({ "call": self.id, "summary": self.summary, "made_by": self.account });
        if let Some((detail, reason)) = detail.as_object_mut().zip(self.withdrawal_reason.clone()) {
            detail.insert("reason".into(), reason.into());
        }
        Operation { site_key: &self.site_key, by, at }.record_audit_entry(conn, action, &self.tool, detail)
    }
}
