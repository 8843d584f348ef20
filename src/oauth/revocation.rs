//! Revocation of connections.

use diesel::prelude::*;
use serde_json::json;

use super::{
    client,
    connection::{self, Connection, belongs_to},
    held_calls::withdraw_all,
    tables::{codes, connections},
};
use crate::{
    access::{Caller, ConnectionId, UserId},
    approvals::HeldCallFilter,
    db::{self, Conn},
    error::{Error, Result},
    site::Site,
};

/// Locks `user`, so that their credentials cannot change while access is granted based on them.
pub(crate) fn lock_user(conn: &mut Conn, user: &UserId) -> Result<()> {
    conn.lock(&format!("user:{user}"))
}

/// Revokes a connection. With an `owner`, it must be that user's.
pub(crate) fn revoke_connection(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    id: &ConnectionId,
    owner: Option<&UserId>,
) -> Result<()> {
    let connection = Connection::find(conn, site, id)?
        .filter(|connection| owner.is_none_or(|owner| *owner == connection.user_id))
        .ok_or_else(|| {
            Error::not_found(format!("There is no connection {id}. It may have ended already."))
        })?;
    delete_connections(conn, site, by, vec![connection], "revoked")
}

/// Ends all of a user's connections and held calls, and the codes that would have become connections.
pub(crate) fn revoke_user_connections(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    user: &UserId,
    reason: &str,
) -> Result<()> {
    lock_user(conn, user)?;
    diesel::delete(codes::table.filter(codes::site_key.eq(site.key())).filter(codes::user_id.eq(user)))
        .execute(conn)?;
    // Those made through the host's own authentication, which have no connection.
    withdraw_all(conn, site, by, HeldCallFilter::UserWithoutConnection(user), reason)?;
    let user_connections =
        connections::table.filter(belongs_to(site)).filter(connections::user_id.eq(user)).load(conn)?;
    delete_connections(conn, site, by, user_connections, reason)
}

/// Ends the connections, codes and held calls of every site in a database that no process serves.
pub(crate) fn revoke_all_connections(
    conn: &mut Conn,
    by: &Caller,
    at: crate::Timestamp,
    reason: &str,
) -> Result<()> {
    diesel::delete(codes::table).execute(conn)?;
    diesel::delete(connections::table).execute(conn)?;
    client::mark_all_disconnected(conn, at)?;
    for call in crate::approvals::list_all(conn)?.iter().filter(|call| call.is_waiting()) {
        call.withdraw(conn, by, at, reason)?;
    }
    Ok(())
}

/// Revokes connection `id`, audited as the server. Does nothing if it does not exist.
pub(super) fn revoke_as_system(conn: &mut Conn, site: &Site, id: &ConnectionId, reason: &str) -> Result<()> {
    let found = Connection::find(conn, site, id)?;
    delete_connections(conn, site, &Caller::system(), found.into_iter().collect(), reason)
}

pub(super) fn delete_connections(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    mut ending: Vec<Connection>,
    reason: &str,
) -> Result<()> {
    if ending.is_empty() {
        return Ok(());
    }
    ending.sort_by(|a, b| a.id.cmp(&b.id));
    for connection in &ending {
        connection::lock_connection(conn, &connection.id)?;
        if diesel::delete(connections::table.find(&connection.id)).execute(conn)? > 0 {
            let owner = site.account(conn, &connection.user_id)?.map(|account| account.name);
            connection.record_audit_entry(
                conn,
                site,
                by,
                "connection.revoke",
                json!({ "reason": reason, "user": owner }),
            )?;
            withdraw_all(
                conn,
                site,
                by,
                HeldCallFilter::Connection(&connection.id),
                &format!("its connection ended ({reason})"),
            )?;
        }
    }
    // In one order, so that concurrent revocations cannot deadlock.
    let client_ids: std::collections::BTreeSet<_> =
        ending.iter().flat_map(|connection| &connection.client_id).collect();
    client_ids.into_iter().try_for_each(|id| client::mark_disconnected(conn, site, id))?;
    db::shared::mark_access_changed(conn)
}
