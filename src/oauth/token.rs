//! Access and refresh tokens: issuing, rotating and revoking them.
//!
//! Each refresh token is derived from the one before it, and only the hash of the newest is stored.
//! So several processes of one agent that present the same token all arrive at the same successor,
//! and the database alone yields none. A token is signed, which tells an old one from a guess.

use std::time::Duration;

use diesel::prelude::*;

use super::{
    OAuthResult,
    client::OAuthClient,
    connection::{self, Connection},
    consent::limit_to_scope,
    refusal::reject_request,
    revocation,
    tables::{connections, tokens},
    throttle::Throttle,
};
use crate::{
    access::{ConnectionId, Permissions},
    db::{self, Conn},
    error::{Error, Result},
    secret::Secret,
    site::Site,
};

pub(crate) const ACCESS_LIFETIME: Duration = Duration::from_secs(3600);
const REFRESHES: Throttle =
    Throttle { subject: "refreshes", burst: 300, refill_interval: Duration::from_secs(1) };
/// Exceeds the number of rotations that `REFRESHES` allows in a grace period of two hours.
const MAX_ROTATION_CHAIN_LENGTH: usize = 10_000;

/// What the token endpoint answers with.
pub(crate) struct IssuedTokens {
    pub(crate) access: Secret,
    pub(crate) refresh: Secret,
    pub(crate) scope: Permissions,
}

fn sign_refresh_token(site: &Site, id: &ConnectionId, seed: &Secret) -> Result<Secret> {
    site.signer().sign(&["refresh token"], &(id, seed.expose())).map(Secret::from)
}

fn derive_next_token(site: &Site, id: &ConnectionId, token: &Secret) -> Result<Secret> {
    sign_refresh_token(site, id, &site.signer().derive(&["next refresh token", token.expose()]))
}

/// The connection that a refresh token of any age was issued for.
fn verify_refresh_token(site: &Site, token: &Secret) -> Option<ConnectionId> {
    site.signer().verify::<(ConnectionId, String)>(&["refresh token"], token.expose()).map(|(id, _)| id)
}

/// The tokens of a new connection.
pub(super) fn issue_initial_tokens(
    conn: &mut Conn,
    site: &Site,
    id: &ConnectionId,
    scope: &Permissions,
) -> Result<IssuedTokens> {
    issue_tokens(conn, site, id, sign_refresh_token(site, id, &Secret::generate())?, scope, None)
}

/// With a `limit`, the access token allows no more than that, whatever its connection is given.
fn issue_tokens(
    conn: &mut Conn,
    site: &Site,
    id: &ConnectionId,
    refresh: Secret,
    scope: &Permissions,
    limit: Option<&Permissions>,
) -> Result<IssuedTokens> {
    let current = connections::refresh_hash.eq(refresh.hash().as_bytes().to_vec());
    diesel::update(connections::table.find(id)).set(current).execute(conn)?;
    let access = Secret::generate();
    store_token(conn, site, id, &access, true, limit)?;
    Ok(IssuedTokens { access, refresh, scope: scope.clone() })
}

fn store_token(
    conn: &mut Conn,
    site: &Site,
    id: &ConnectionId,
    token: &Secret,
    is_access: bool,
    limit: Option<&Permissions>,
) -> Result<()> {
    let lifetime = if is_access { ACCESS_LIFETIME } else { site.settings().refresh_grace };
    diesel::insert_into(tokens::table)
        .values((
            tokens::hash.eq(token.hash().as_bytes()),
            tokens::connection_id.eq(id),
            tokens::is_access.eq(is_access),
            tokens::scope.eq(limit.map(Permissions::to_string)),
            tokens::expires_at.eq(site.now() + lifetime),
        ))
        .execute(conn)?;
    Ok(())
}

fn find_token_connection(conn: &mut Conn, site: &Site, token: &Secret) -> Result<Option<ConnectionId>> {
    let hash = token.hash();
    let live = tokens::table.find(hash.as_bytes()).filter(tokens::expires_at.gt(site.now()));
    Ok(live.select(tokens::connection_id).first(conn).optional()?)
}

/// Locks a connection, if it is there and is the client's.
fn lock_client_connection(
    conn: &mut Conn,
    site: &Site,
    client: &OAuthClient,
    id: Option<ConnectionId>,
) -> Result<Option<Connection>> {
    let Some(id) = id else { return Ok(None) };
    connection::lock_connection(conn, &id)?;
    Ok(Connection::find(conn, site, &id)?.filter(|found| found.client_id.as_ref() == Some(&client.id)))
}

/// The refresh token grant (OAuth 2.1, section 4.3). A `scope` narrows the new access token, and
/// neither the refresh token nor the connection.
pub(crate) fn refresh_tokens(
    conn: &mut Conn,
    site: &Site,
    client: &OAuthClient,
    token: Secret,
    scope: &Permissions,
) -> OAuthResult<IssuedTokens> {
    let connection = lock_client_connection(conn, site, client, verify_refresh_token(site, &token))?;
    let Some(connection) = connection.filter(|connection| !connection.is_for_another_url(site)) else {
        return reject_request("invalid_grant", "The refresh token is unknown, or its connection has ended.");
    };
    let id = &connection.id;
    let is_current = |token: &Secret| connection.refresh_hash.as_deref() == Some(token.hash().as_bytes());
    if !is_current(&token) && find_token_connection(conn, site, &token)?.is_none() {
        revocation::revoke_as_system(conn, site, id, "refresh token used again after its grace period")?;
        return reject_request(
            "invalid_grant",
            "The refresh token was used before, so its connection has ended.",
        );
    }
    let limit = limit_to_scope(site, scope);
    let Some(caller) = connection.resolve_caller(conn, site, limit.as_ref())? else {
        // Not `invalid_grant`, on which a client throws away tokens that may work again.
        return reject_request(
            "access_denied",
            "The user's role has no access for agents now, or the user has to sign in again.",
        );
    };
    REFRESHES.consume_attempt(conn, site, id.as_str())?;

    let next = if is_current(&token) {
        store_token(conn, site, id, &token, false, None)?;
        derive_next_token(site, id, &token)?
    } else {
        let chain = std::iter::successors(Some(token), |token| derive_next_token(site, id, token).ok());
        let current = chain.take(MAX_ROTATION_CHAIN_LENGTH).find(is_current);
        current.ok_or_else(|| Error::internal("a refresh token in its grace period has no successor"))?
    };
    issue_tokens(conn, site, id, next, caller.permissions(), limit.as_ref()).map(Ok)
}

/// Revokes a token of the client's, and with a refresh token its connection (RFC 7009). Any other
/// token is ignored.
pub(crate) fn revoke_token(conn: &mut Conn, site: &Site, client: &OAuthClient, token: &Secret) -> Result<()> {
    if let Some(connection) = lock_client_connection(conn, site, client, verify_refresh_token(site, token))? {
        return revocation::revoke_as_system(conn, site, &connection.id, "disconnected by the agent");
    }
    let id = find_token_connection(conn, site, token)?;
    if lock_client_connection(conn, site, client, id)?.is_some() {
        diesel::delete(tokens::table.find(token.hash().as_bytes())).execute(conn)?;
        db::shared::mark_access_changed(conn)?;
    }
    Ok(())
}
