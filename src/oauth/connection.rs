//! A connection: one agent's authorization to act as one user.

use std::time::Duration;

use diesel::{
    dsl::{And, Eq, Gt},
    prelude::*,
};
use serde_json::json;

use super::tables::connections;
use crate::{
    access::{Account, Agent, Caller, ConnectionId, Permissions, Provenance, UserId},
    clock::Timestamp,
    db::Conn,
    error::{Error, Result},
    site::Site,
};

/// A connection ends when it has not been used for this long.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Queryable, Insertable)]
#[diesel(table_name = connections, treat_none_as_default_value = false)]
pub(crate) struct Connection {
    pub(crate) id: ConnectionId,
    pub(crate) user_id: UserId,
    pub(super) client_id: Option<String>,
    site_url: Option<String>,
    pub(super) refresh_hash: Option<Vec<u8>>,
    agent_name: String,
    provenance: String,
    scope: String,
    pub(crate) created_at: Timestamp,
    /// When it last made a call, or else when it was made.
    pub(crate) active_at: Timestamp,
    /// Whether a call has ever arrived.
    pub(crate) used: bool,
    first_scope: String,
    site_key: String,
}

impl Connection {
    /// The connection, unless it has ended.
    pub(super) fn find(conn: &mut Conn, site: &Site, id: &ConnectionId) -> Result<Option<Self>> {
        Ok(connections::table.find(id).filter(build_unexpired_filter(site)).first(conn).optional()?)
    }

    /// Makes a connection for `account`. One with no `client_id` is local.
    pub(super) fn create(
        conn: &mut Conn,
        site: &Site,
        account: &Account,
        client_id: Option<&str>,
        agent: &Agent,
        held: &Permissions,
    ) -> Result<Self> {
        let now = site.now();
        let connection = Self {
            id: agent.connection.clone(),
            user_id: account.id.clone(),
            client_id: client_id.map(str::to_owned),
            site_url: client_id.map(|_| site.url().to_string()),
            refresh_hash: None,
            agent_name: agent.name.clone(),
            provenance: serde_json::to_string(&agent.provenance)?,
            scope: held.to_string(),
            created_at: now,
            active_at: now,
            used: false,
            first_scope: held.to_string(),
            site_key: site.key().to_owned(),
        };
        diesel::insert_into(connections::table).values(&connection).execute(conn)?;
        connection.record_audit_entry(
            conn,
            site,
            &account.caller(),
            "connection.create",
            json!({ "permissions": held }),
        )?;
        Ok(connection)
    }

    pub(crate) fn agent(&self) -> Agent {
        let provenance = serde_json::from_str(&self.provenance).unwrap_or(Provenance::Unverified);
        Agent { connection: self.id.clone(), name: self.agent_name.clone(), provenance }
    }

    /// Whether it is for stdio.
    pub(crate) fn is_local(&self) -> bool {
        self.client_id.is_none()
    }

    /// What its user has given it, of which the role may allow less.
    pub(crate) fn granted_permissions(&self) -> Permissions {
        Permissions::from_scope(&self.scope)
    }

    /// Whether it was made under another URL than the site has now.
    pub(crate) fn is_for_another_url(&self, site: &Site) -> bool {
        self.site_url.as_ref().is_some_and(|url| url != site.url().as_str())
    }

    /// Returns its current caller, restricted to the permissions in `limit`, or `None` if it is inactive.
    pub(super) fn resolve_caller(
        &self,
        conn: &mut Conn,
        site: &Site,
        limit: Option<&Permissions>,
    ) -> Result<Option<Caller>> {
        if self.is_for_another_url(site) {
            return Ok(None);
        }
        let account = site.account(conn, &self.user_id)?;
        let held =
            limit.map_or_else(|| self.granted_permissions(), |limit| &self.granted_permissions() & limit);
        Ok(account.and_then(|account| account.build_agent_caller(self.agent(), &held)))
    }

    pub(super) fn record_audit_entry(
        &self,
        conn: &mut Conn,
        site: &Site,
        by: &Caller,
        action: &str,
        mut detail: serde_json::Value,
    ) -> Result<()> {
        if let Some(detail) = detail.as_object_mut() {
            detail.insert("connection".into(), self.id.as_str().into());
        }
        site.begin_operation(by).record_audit_entry(conn, action, &self.agent().to_string(), detail)
    }
}

type BelongsToSite<'a> = Eq<connections::site_key, &'a str>;

/// The condition that a connection is one of `site`.
pub(super) fn belongs_to(site: &Site) -> BelongsToSite<'_> {
    connections::site_key.eq(site.key())
}

/// The condition that a connection is one of `site` and has not run out, whether or not it has been swept.
pub(super) fn build_unexpired_filter(
    site: &Site,
) -> And<BelongsToSite<'_>, Gt<connections::active_at, Timestamp>> {
    belongs_to(site).and(connections::active_at.gt(site.now() - IDLE_TIMEOUT))
}

/// Keeps others from changing a connection, or writing through it, until the transaction ends.
pub(super) fn lock_connection(conn: &mut Conn, id: &ConnectionId) -> Result<()> {
    conn.lock(&format_lock_name(id))
}

pub(super) fn format_lock_name(id: &ConnectionId) -> String {
    format!("connection:{id}")
}

/// Fails if the role of `account` does not allow connecting agents.
pub(crate) fn require_agent_access(account: &Account) -> Result<()> {
    let refusal = || Error::forbidden(format!("The role {} cannot connect agents.", account.role.title));
    account.role.agents.connect.then_some(()).ok_or_else(refusal)
}
