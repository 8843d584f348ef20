//! Deletes expired rows. Correctness does not depend on this: each expiry is also checked on use.

use diesel::prelude::*;

use super::{
    client::delete_disconnected_clients,
    connection::{IDLE_TIMEOUT, belongs_to},
    revocation::delete_connections,
    tables::{clients, codes, connections, throttles, tokens},
};
use crate::{access::Caller, db::Conn, error::Result, site::Site};

/// Each connection that ends holds a lock until the commit, and PostgreSQL has room for only so many.
const CONNECTION_BATCH_SIZE: i64 = 500;

/// Removes unused connections and registrations, and stale codes, tokens and throttles.
pub(crate) fn delete_expired(conn: &mut Conn, site: &Site) -> Result<()> {
    let now = site.now();
    let idle =
        connections::table.filter(belongs_to(site)).filter(connections::active_at.le(now - IDLE_TIMEOUT));
    let idle = idle.limit(CONNECTION_BATCH_SIZE).load(conn)?;

    delete_connections(conn, site, &Caller::system(), idle, "unused for 30 days")?;
    diesel::delete(tokens::table.filter(tokens::expires_at.le(now))).execute(conn)?;
    diesel::delete(codes::table.filter(codes::expires_at.le(now))).execute(conn)?;
    diesel::delete(clients::table.filter(clients::prune_at.le(now))).execute(conn)?;
    if let Some(cutoff) = site.settings().retention.unused_clients.compute_cutoff(now) {
        delete_disconnected_clients(conn, site, cutoff)?;
    }
    diesel::delete(throttles::table.filter(throttles::clear_at.le(now))).execute(conn)?;
    Ok(())
}
