//! The authorization code grant, with PKCE (OAuth 2.1, section 4.1).

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use diesel::prelude::*;

use super::{
    OAuthResult,
    client::{self, OAuthClient},
    connection::{Connection, require_agent_access},
    consent::compute_granted_permissions,
    refusal::reject_request,
    request::{ClientRedirect, PkceChallenge},
    revocation::{self, lock_user},
    tables::codes,
    token::{self, IssuedTokens},
    uri::add_root_path,
};
use crate::{
    access::{Account, Agent, ConnectionId, Permissions, UserId},
    clock::Timestamp,
    db::Conn,
    error::Result,
    secret::Secret,
    site::Site,
};

const LIFETIME: Duration = Duration::from_secs(5 * 60);

#[derive(Queryable, Insertable)]
#[diesel(table_name = codes, treat_none_as_default_value = false)]
struct AuthorizationCodeRow {
    hash: Vec<u8>,
    user_id: UserId,
    client_id: String,
    site_url: String,
    redirect_uri: String,
    challenge: String,
    scope: String,
    expires_at: Timestamp,
    connection_id: Option<ConnectionId>,
    site_key: String,
}

/// Makes the code for a consent. Hold [`lock_user`] from before the user's sign-in was confirmed.
pub(crate) fn issue_code(
    conn: &mut Conn,
    site: &Site,
    account: &Account,
    callback: &ClientRedirect,
    challenge: PkceChallenge,
    selected: &Permissions,
) -> Result<Secret> {
    require_agent_access(account)?;
    let secret = Secret::generate();
    let code = AuthorizationCodeRow {
        hash: secret.hash().as_bytes().to_vec(),
        user_id: account.id.clone(),
        client_id: callback.client.id.clone(),
        site_url: site.url().to_string(),
        redirect_uri: callback.uri.clone(),
        challenge: challenge.0,
        scope: compute_granted_permissions(site, account, selected).to_string(),
        expires_at: site.now() + LIFETIME,
        connection_id: None,
        site_key: site.key().to_owned(),
    };
    client::retain_client(conn, site, &code.client_id)?;
    diesel::insert_into(codes::table).values(&code).execute(conn)?;
    Ok(secret)
}

/// Turns a code into a connection, once.
pub(crate) fn redeem_code(
    conn: &mut Conn,
    site: &Site,
    client: &OAuthClient,
    code: &Secret,
    verifier: &Secret,
    redirect_uri: Option<&str>,
) -> OAuthResult<IssuedTokens> {
    let hash = code.hash();
    let row = codes::table
        .find(hash.as_bytes())
        .filter(codes::site_key.eq(site.key()))
        .filter(codes::expires_at.gt(site.now()));
    if let Some(user) = row.select(codes::user_id).first::<UserId>(conn).optional()? {
        // These locks serialize concurrent redemption and deletion of the code.
        client::lock_client_shared(conn, &client.id)?;
        lock_user(conn, &user)?;
    }
    let issued_here =
        |code: &AuthorizationCodeRow| code.client_id == client.id && code.site_url == site.url().as_str();
    let Some(code) = row.first::<AuthorizationCodeRow>(conn).optional()?.filter(issued_here) else {
        return reject_request("invalid_grant", "The code is unknown, has expired, or is another client's.");
    };
    if redirect_uri.is_some_and(|uri| add_root_path(uri) != add_root_path(&code.redirect_uri)) {
        return reject_request("invalid_grant", "redirect_uri is not the one that the code was sent to.");
    }
    let well_formed = (43..=128).contains(&verifier.expose().len());
    if !well_formed || URL_SAFE_NO_PAD.encode(verifier.hash().as_bytes()) != code.challenge {
        return reject_request(
            "invalid_grant",
            "code_verifier must have 43 to 128 characters, and match the challenge.",
        );
    }
    if let Some(earlier) = &code.connection_id {
        // Reuse of a code with a valid verifier means that both were stolen (section 4.1.3).
        revocation::revoke_as_system(conn, site, earlier, "authorization code used twice")?;
        return reject_request("invalid_grant", "The code was used before.");
    }
    let Some(account) = site.account(conn, &code.user_id)?.filter(|account| account.role.agents.connect)
    else {
        return reject_request("invalid_grant", "The user can no longer connect agents.");
    };

    let name = client.metadata.client_name.clone();
    let provenance = client.provenance.clone();
    let agent = Agent { connection: ConnectionId::generate(), name, provenance };
    let held = Permissions::from_scope(&code.scope);
    let connection = Connection::create(conn, site, &account, Some(&client.id), &agent, &held)?;
    diesel::update(codes::table.find(&code.hash))
        .set(codes::connection_id.eq(&connection.id))
        .execute(conn)?;
    token::issue_initial_tokens(conn, site, &connection.id, &(&held & &account.role.agent_permissions()))
        .map(Ok)
}
