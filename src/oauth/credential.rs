//! Resolves a credential to its current caller and expiry, from the database.

use diesel::prelude::*;

use super::{
    connection::{Connection, IDLE_TIMEOUT, format_lock_name},
    tables::{connections, tokens},
};
use crate::{
    access::{Caller, ConnectionId, Credential, Permissions, ResolvedCredential},
    clock::Timestamp,
    db::{self, Conn},
    error::{Error, Result},
    site::Site,
};

/// Who `credential` acts as, or `None` if it is unknown, has ended or does not work for now.
pub(crate) fn resolve_credential(
    conn: &mut Conn,
    site: &Site,
    credential: &Credential,
) -> Result<Option<ResolvedCredential>> {
    let found = match credential {
        Credential::Connection(id) => Some((id.clone(), Timestamp::NEVER, None::<String>)),
        Credential::Token(hash) => tokens::table
            .find(hash.as_bytes())
            .filter(tokens::is_access.and(tokens::expires_at.gt(site.now())))
            .select((tokens::connection_id, tokens::expires_at, tokens::scope))
            .first(conn)
            .optional()?,
    };
    let Some((id, expires_at, scope)) = found else { return Ok(None) };
    let Some(connection) = Connection::find(conn, site, &id)? else { return Ok(None) };
    let until = expires_at.min(connection.active_at + IDLE_TIMEOUT);
    let limit = scope.as_deref().map(Permissions::from_scope);
    Ok(connection
        .resolve_caller(conn, site, limit.as_ref())?
        .map(|caller| ResolvedCredential { caller, expires_at: until }))
}

/// Confirms, inside a write, that the caller's connection still works and has lost none of the
/// permissions that the call was let in with. The connection cannot end until that transaction has.
pub(crate) fn revalidate_caller(conn: &mut Conn, site: &Site, caller: &Caller) -> Result<()> {
    let Some(agent) = caller.agent() else { return Ok(()) };
    db::lock_shared(conn, &format_lock_name(&agent.connection))?;
    if caller.has_access_counter(db::shared::read_access_counter(conn)?) {
        return Ok(());
    }
    let now = resolve_credential(conn, site, &Credential::Connection(agent.connection.clone()))?
        .ok_or_else(|| Error::forbidden("This connection has ended, or its user's role has no access."))?;
    match (caller.permissions() - now.caller.permissions()).iter().next() {
        Some(lost) => {
            Err(Error::forbidden(format!("This connection lost the permission {lost} during the call.")))
        }
        None => Ok(()),
    }
}

/// Notes when connections were last used, which moves their deadlines.
pub(crate) fn record_last_use(conn: &mut Conn, uses: &[(ConnectionId, Timestamp)]) -> Result<()> {
    // Rows are always locked in id order, to prevent deadlocks.
    let mut uses = uses.to_vec();
    uses.sort();
    for (id, at) in uses {
        let older = connections::active_at.lt(at).or(connections::used.eq(false));
        diesel::update(connections::table.find(id).filter(older))
            .set((connections::active_at.eq(at), connections::used.eq(true)))
            .execute(conn)?;
    }
    Ok(())
}
