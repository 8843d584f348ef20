//! The audit trail: who did what, through which agent.

mod query;

use diesel::prelude::*;
use serde_json::Value;

pub use self::query::{AuditEntry, AuditQuery, AuditScope};
use crate::{
    access::Operation,
    clock::Timestamp,
    db::{Conn, Migration, Schema},
    error::Result,
};

pub(crate) const SCHEMA: Schema = Schema {
    name: "audit",
    migrations: &[
        Migration::new(&[include_str!("../../migrations/audit-1.sql")]),
        Migration::new(&[include_str!("../../migrations/audit-2.sql")]),
    ],
};

diesel::table! {
    #[sql_name = "mandate_audit"]
    entries (id) {
        /// A version 7 UUID, so ids sort by time.
        id -> Text,
        at -> BigInt,
        user_id -> Text,
        account -> Text,
        /// An `Agent`, as JSON.
        agent -> Nullable<Text>,
        action -> Text,
        subject -> Text,
        /// A JSON object.
        detail -> Text,
        site_key -> Text,
    }
}

/// Deletes one batch of the site's oldest entries, if they are from before `cutoff`. Returns whether it deleted any.
pub(crate) fn delete_old_entries(conn: &mut Conn, site_key: &str, cutoff: Timestamp) -> Result<bool> {
    const BATCH_SIZE: i64 = 1000;
    let oldest = entries::table.filter(entries::site_key.eq(site_key)).order(entries::id).limit(BATCH_SIZE);
    let oldest: Vec<(String, Timestamp)> = oldest.select((entries::id, entries::at)).load(conn)?;
    let expired_ids = oldest.into_iter().filter(|(_, at)| *at < cutoff).map(|(id, _)| id);
    Ok(diesel::delete(entries::table.filter(entries::id.eq_any(expired_ids))).execute(conn)? > 0)
}

impl Operation<'_> {
    /// Records that the caller did `action` to `subject`. An action reads `noun.verb`, as in
    /// `connection.revoke`, and `detail` is a JSON object.
    pub fn record_audit_entry(
        &self,
        conn: &mut Conn,
        action: &str,
        subject: &str,
        detail: Value,
    ) -> Result<()> {
        diesel::insert_into(entries::table)
            .values((
                entries::id.eq(uuid::Uuid::now_v7().simple().to_string()),
                entries::site_key.eq(self.site_key),
                entries::at.eq(self.at),
                entries::user_id.eq(self.by.id()),
                entries::account.eq(self.by.name()),
                entries::agent.eq(self.by.agent().map(serde_json::to_string).transpose()?),
                entries::action.eq(action),
                entries::subject.eq(subject),
                entries::detail.eq(detail.to_string()),
            ))
            .execute(conn)?;
        Ok(())
    }
}
