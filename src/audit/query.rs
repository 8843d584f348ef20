//! Reading the audit trail.

use diesel::{prelude::*, sql_types};
use serde::Serialize;
use serde_json::Value;

use super::entries;
use crate::{
    access::{Agent, UserId},
    clock::Timestamp,
    db::Conn,
    error::Result,
};

diesel::define_sql_function!(fn lower(text: sql_types::Nullable<sql_types::Text>) -> sql_types::Text);

/// One recorded act.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Ids sort by time.
    pub id: String,
    /// When it happened.
    pub at: Timestamp,
    /// The name of the account that acted.
    pub account: String,
    /// The agent that it acted through.
    pub agent: Option<Agent>,
    /// What was done, such as `connection.revoke`.
    pub action: String,
    /// What it was done to.
    pub subject: String,
    /// A JSON object, whose members depend on the action.
    pub detail: Value,
}

/// Which audit entries to list. The default matches all, and so does an empty text.
#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    /// The name of the account that acted.
    pub account: String,
    /// An action, or a prefix such as `connection`.
    pub action: String,
    /// Text in the agent's name, the subject or the detail, in any letter case.
    pub text: String,
    /// The earliest time.
    pub from: Option<Timestamp>,
    /// The first time that is excluded.
    pub until: Option<Timestamp>,
    /// For paging: only entries older than the one with this id.
    pub before_id: Option<String>,
    /// What the reader is limited to.
    pub scope: Option<AuditScope>,
}

/// The entries that a reader may see: their own, and anyone's with certain actions.
#[derive(Clone, Debug)]
pub struct AuditScope {
    /// The reader.
    pub user: UserId,
    /// Such as `order.`.
    pub action_prefixes: &'static [&'static str],
}

#[derive(Queryable)]
struct AuditRow {
    id: String,
    at: Timestamp,
    _user_id: String,
    account: String,
    agent: Option<String>,
    action: String,
    subject: String,
    detail: String,
    _site_key: String,
}

/// Removes surrounding space, and NUL, which PostgreSQL cannot compare.
fn normalize_filter(text: &str) -> String {
    text.trim().replace('\0', "")
}

/// The actions in the trail that start with `prefix`, with one index seek for each.
fn list_actions(conn: &mut Conn, prefix: &str) -> Result<Vec<String>> {
    let mut actions: Vec<String> = Vec::new();
    loop {
        let last = actions.last().map_or("", String::as_str);
        let later = entries::table.filter(entries::action.ge(prefix.max(last)).and(entries::action.gt(last)));
        let next: Option<String> =
            later.select(entries::action).order(entries::action).first(conn).optional()?;
        match next.filter(|action| action.starts_with(prefix)) {
            Some(action) => actions.push(action),
            None => return Ok(actions),
        }
    }
}

impl AuditQuery {
    pub(crate) fn load_entries(
        &self,
        conn: &mut Conn,
        site_key: &str,
        limit: i64,
    ) -> Result<Vec<AuditEntry>> {
        let prefix = normalize_filter(&self.action).to_lowercase();
        let mut rows = Vec::new();
        if prefix.is_empty() {
            rows = self.load_rows(conn, site_key, None, limit)?;
        } else {
            // The index has each action's entries in order. A range of actions would be sorted anew for each page.
            for action in list_actions(conn, &prefix)? {
                rows.extend(self.load_rows(conn, site_key, Some(action), limit)?);
            }
            rows.sort_unstable_by(|first, second| second.id.cmp(&first.id));
        }
        rows.into_iter().take(usize::try_from(limit).unwrap_or(0)).map(AuditRow::into_entry).collect()
    }

    fn load_rows(
        &self,
        conn: &mut Conn,
        site_key: &str,
        action: Option<String>,
        limit: i64,
    ) -> Result<Vec<AuditRow>> {
        let has_action_prefix = |prefix: &str| {
            entries::action.ge(prefix.to_owned()).and(entries::action.lt(format!("{prefix}~")))
        };
        let mut query = entries::table.into_boxed();
        // These come first, because `or_filter` applies to all the conditions before it.
        if let Some(scope) = &self.scope {
            query = query.filter(entries::user_id.eq(scope.user.clone()));
            for prefix in scope.action_prefixes {
                query = query.or_filter(has_action_prefix(prefix));
            }
        }
        query = query.filter(entries::site_key.eq(site_key.to_owned()));

        let [account, text] = [&self.account, &self.text].map(|text| normalize_filter(text));
        if !account.is_empty() {
            query = query.filter(entries::account.eq_any([account.to_lowercase(), account]));
        }
        if let Some(action) = action {
            query = query.filter(entries::action.eq(action));
        }
        if !text.is_empty() {
            let literal = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            let build_pattern = || lower(Some(format!("%{literal}%")));
            let subject_and_detail = entries::subject.concat(" ").concat(entries::detail).nullable();
            let is_in_agent = lower(entries::agent).like(build_pattern()).escape('!');
            query = query.filter(lower(subject_and_detail).like(build_pattern()).escape('!').or(is_in_agent));
        }
        if let Some(from) = self.from {
            query = query.filter(entries::at.ge(from));
        }
        if let Some(until) = self.until {
            query = query.filter(entries::at.lt(until));
        }
        if let Some(id) = &self.before_id {
            query = query.filter(entries::id.lt(normalize_filter(id)));
        }
        Ok(query.order(entries::id.desc()).limit(limit.max(0)).load(conn)?)
    }
}

impl AuditRow {
    fn into_entry(self) -> Result<AuditEntry> {
        Ok(AuditEntry {
            id: self.id,
            at: self.at,
            account: self.account,
            agent: self.agent.as_deref().map(serde_json::from_str).transpose()?,
            action: self.action,
            subject: self.subject,
            detail: serde_json::from_str(&self.detail)?,
        })
    }
}
