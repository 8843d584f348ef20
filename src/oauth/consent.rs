//! Which permissions a person is offered for an agent, and which their answer grants.

use diesel::prelude::*;
use serde_json::json;

use super::{
    client::OAuthClient,
    connection::{Connection, build_unexpired_filter, require_agent_access},
    held_calls::withdraw_unauthorized,
    tables::connections,
};
use crate::{
    access::{Account, ConnectionId, Consent, Permissions, Provenance},
    approvals::HeldCallFilter,
    db::{self, Conn},
    error::{Error, Result},
    site::Site,
};

fn get_known_permissions(site: &Site) -> Permissions {
    site.permissions().iter().map(|info| info.permission.clone()).collect()
}

/// Fails if one of `named` is not a permission of this site.
pub(crate) fn require_known_permissions(site: &Site, named: &Permissions) -> Result<()> {
    let known = get_known_permissions(site);
    if let Some(name) = (named - &known).iter().next() {
        return Err(Error::invalid(format!("There is no permission {name}. The permissions are: {known}.")));
    }
    Ok(())
}

/// Returns the site's permissions whose consent mode is `consent`.
pub(super) fn filter_by_consent(site: &Site, consent: Consent) -> Permissions {
    site.permissions()
        .iter()
        .filter(|info| info.consent == consent)
        .map(|info| info.permission.clone())
        .collect()
}

/// The site's permissions that the account's agents may have.
pub(crate) fn get_grantable_permissions(site: &Site, account: &Account) -> Permissions {
    &get_known_permissions(site) & &account.role.agent_permissions()
}

/// Returns `selected` plus the always-on permissions, limited to the grantable ones, as the form is untrusted.
pub(crate) fn compute_granted_permissions(
    site: &Site,
    account: &Account,
    selected: &Permissions,
) -> Permissions {
    &(selected | &filter_by_consent(site, Consent::Always)) & &get_grantable_permissions(site, account)
}

/// The site's permissions in a `scope` parameter, with those that are always on. `None` if it names
/// none, since clients send scopes that were never offered.
pub(crate) fn limit_to_scope(site: &Site, scope: &Permissions) -> Option<Permissions> {
    let named = scope & &get_known_permissions(site);
    (!named.is_empty()).then(|| &named | &filter_by_consent(site, Consent::Always))
}

/// What the consent view starts with: what the client's most recently active connection to this
/// user holds, or else the defaults, and nothing beyond the `scope` that it asks for. An unverified
/// client could be anyone, so it gets the defaults.
pub(crate) fn propose_permissions(
    conn: &mut Conn,
    site: &Site,
    account: &Account,
    client: &OAuthClient,
    scope: &Permissions,
) -> Result<Permissions> {
    let latest: Option<Connection> = connections::table
        .filter(connections::user_id.eq(&account.id).and(connections::client_id.eq(&client.id)))
        .filter(connections::site_url.eq(site.url().as_str()).and(build_unexpired_filter(site)))
        .order(connections::active_at.desc())
        .first(conn)
        .optional()?;
    let latest = latest.filter(|_| client.provenance != Provenance::Unverified);
    let defaults = latest.map_or_else(
        || filter_by_consent(site, Consent::Ticked),
        |connection| connection.granted_permissions(),
    );
    Ok(limit_to_scope(site, scope).map_or_else(|| defaults.clone(), |limit| &defaults & &limit))
}

/// A connection whose permissions `account` may change: only its own user may, not an admin.
pub(crate) fn find_owned_connection(
    conn: &mut Conn,
    site: &Site,
    account: &Account,
    id: &ConnectionId,
) -> Result<Connection> {
    require_agent_access(account)?;
    Connection::find(conn, site, id)?
        .filter(|connection| connection.user_id == account.id)
        .ok_or_else(|| Error::not_found("You have no such connection. It may have ended."))
}

/// Changes a connection's permissions. One that the role withholds for now has no checkbox that
/// could be ticked, and stays. `version` is what the connection held when the form was shown.
pub(crate) fn change_permissions(
    conn: &mut Conn,
    site: &Site,
    account: &Account,
    id: &ConnectionId,
    selected: &Permissions,
    version: Option<&str>,
) -> Result<()> {
    super::connection::lock_connection(conn, id)?;
    let connection = find_owned_connection(conn, site, account, id)?;
    if version.is_some_and(|version| version != connection.granted_permissions().to_string()) {
        return Err(Error::conflict(format!(
            "Not saved: the permissions were changed after you opened this form. They are now: {}. Save again to replace them.",
            connection.granted_permissions()
        )));
    }
    let held = &compute_granted_permissions(site, account, selected)
        | &(&connection.granted_permissions() - &get_grantable_permissions(site, account));
    diesel::update(connections::table.find(id)).set(connections::scope.eq(held.to_string())).execute(conn)?;
    let detail = json!({ "permissions": held, "before": connection.granted_permissions() });
    connection.record_audit_entry(conn, site, &account.caller(), "connection.permissions", detail)?;
    withdraw_unauthorized(conn, site, &account.caller(), HeldCallFilter::Connection(id))?;
    db::shared::mark_access_changed(conn)
}
