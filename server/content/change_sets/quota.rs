//! The quota on what one user stores in change sets that are not published: revisions, files, notes and comments.

use diesel::prelude::*;
use mandate::{Conn, Error, ErrorKind, Result, Site, UserId};

use crate::{
    config::get_config,
    content::{
        ChangeSet, SetState,
        store::{sql::Sql, tables::change_sets},
    },
};

impl ChangeSet {
    /// Counts `bytes` more against its user's quota, until it is published or deleted.
    pub(in crate::content) fn add_stored_bytes(&self, conn: &mut Conn, bytes: usize) -> Result<()> {
        let total = change_sets::stored_bytes.eq(change_sets::stored_bytes + i64::try_from(bytes)?);
        diesel::update(change_sets::table.find(&self.id)).set(total).execute(conn)?;
        Ok(())
    }
}

fn sum_stored_bytes(conn: &mut Conn, user: &UserId, state: SetState) -> Result<usize> {
    let sum = "SELECT CAST(coalesce(sum(stored_bytes), 0) AS BIGINT) AS count FROM mandate_change_sets
               WHERE user_id = ? AND state = ?";
    Sql::new(sum, &[user.as_str(), state.as_str()]).load_count(conn)
}

/// Fails unless the open sets of `user` leave room for `bytes` more. Returns the room that then remains.
pub(crate) fn check_quota(conn: &mut Conn, site: &Site, user: &UserId, bytes: usize) -> Result<usize> {
    let quota = get_config(site).storage.user_quota_bytes;
    let used_bytes = sum_stored_bytes(conn, user, SetState::Open)?;
    quota.checked_sub(used_bytes.saturating_add(bytes)).ok_or_else(|| {
        let message = format!(
            "Nothing was saved: your open change sets would exceed the quota of {} MiB. What was replaced or left out \
             in a set counts too. Have some published, or discard some.",
            quota >> 20
        );
        Error::new(ErrorKind::TooMany, message)
    })
}

/// Fails if `user` is past the quota. Their oldest discarded sets are deleted as far as they no longer fit.
pub(crate) fn enforce_quota(conn: &mut Conn, site: &Site, user: &UserId) -> Result<()> {
    let free_bytes = check_quota(conn, site, user, 0)?;
    let mut discarded_bytes = sum_stored_bytes(conn, user, SetState::Discarded)?;
    let discarded = change_sets::table
        .filter(change_sets::user_id.eq(user).and(change_sets::state.eq(SetState::Discarded.as_str())))
        .order(change_sets::created_at);
    while discarded_bytes > free_bytes {
        let oldest: ChangeSet = discarded.first(conn)?;
        discarded_bytes = discarded_bytes.saturating_sub(oldest.stored_bytes.try_into()?);
        oldest.delete(conn)?;
    }
    Ok(())
}
