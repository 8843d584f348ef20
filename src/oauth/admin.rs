//! What an administrator does with a site's connections, and asks of its audit trail.

use diesel::prelude::*;

use super::{
    connection::{Connection, build_unexpired_filter, require_agent_access},
    consent::{filter_by_consent, require_known_permissions},
    credential,
    list::{ListedConnection, load_connections},
    reachability::{self, Reachability},
    revocation,
    tables::connections,
};
use crate::{
    access::{Agent, Caller, ConnectionId, Consent, Credential, Permissions, Provenance, UserId},
    audit::{AuditEntry, AuditQuery},
    clock::Timestamp,
    db::{Conn, Db, WriteCheck},
    error::{Error, Result},
    site::Site,
};

/// One agent's connection to one user.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// The agent, with the connection's id.
    pub agent: Agent,
    /// The user whom it acts as.
    pub user_id: UserId,
    /// The name of the user's account, or its id if the account has gone.
    pub user_name: String,
    /// What the user has granted it.
    pub permissions: Permissions,
    /// Those of `permissions` that the user's role does not allow now.
    pub withheld: Permissions,
    /// When it last made a call.
    pub last_used_at: Option<Timestamp>,
    /// Why it does not work now, if it does not.
    pub inactive_reason: Option<&'static str>,
}

impl Site {
    /// Lists up to `limit` connections of one `user` or of all, the most recently active first.
    pub async fn list_connections(
        &self,
        user: Option<UserId>,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<ConnectionInfo>> {
        let describe = |listed: ListedConnection| ConnectionInfo {
            agent: listed.connection.agent(),
            user_id: listed.connection.user_id.clone(),
            user_name: listed.user().to_owned(),
            permissions: listed.connection.granted_permissions(),
            withheld: listed.withheld(),
            last_used_at: listed.connection.used.then_some(listed.connection.active_at),
            inactive_reason: listed.find_inactive_reason(self),
        };
        let rows =
            self.read(move |conn, site| load_connections(conn, site, user.as_ref(), offset, limit)).await?;
        Ok(rows.into_iter().map(describe).collect())
    }

    /// Ends the connection `id`, in the name of `by`. Once it returns, no process accepts the connection.
    pub async fn revoke_connection(&self, by: Caller, id: ConnectionId) -> Result<()> {
        self.write_with_priority(move |conn, site| revocation::revoke_connection(conn, site, &by, &id, None))
            .await
    }

    /// Lists up to `limit` audit entries, newest first.
    pub async fn list_audit_entries(&self, query: AuditQuery, limit: i64) -> Result<Vec<AuditEntry>> {
        // A text filter can scan the whole trail, which must not occupy the readers.
        let db =
            query.scope.as_ref().map_or_else(|| self.db().clone(), |scope| self.db().for_user(&scope.user));
        let site_key = self.key().to_owned();
        db.compute(move |conn| query.load_entries(conn, &site_key, limit)).await
    }

    /// Requests the site's own URL as an agent would. Returns a sentence on which agents can reach it,
    /// or an error with the reason that none can.
    pub async fn check_reachability(&self) -> Result<String> {
        match reachability::check_reachability(self).await {
            blocked @ Reachability::Blocked(_) => Err(Error::unavailable(blocked.to_string())),
            reachable => Ok(reachable.to_string()),
        }
    }

    /// Fails if one of `permissions` is not among the [`Directory`](crate::Directory)'s.
    pub fn validate_permissions(&self, permissions: &Permissions) -> Result<()> {
        require_known_permissions(self, permissions)
    }

    /// Returns the caller that the connection `id` acts as now, or `None` if it has ended or does not work.
    pub fn find_caller(&self, conn: &mut Conn, id: ConnectionId) -> Result<Option<Caller>> {
        Ok(credential::resolve_credential(conn, self, &Credential::Connection(id))?
            .map(|standing| standing.caller))
    }

    /// Fails if the connection of `caller` has ended or lost a permission. Otherwise it cannot be
    /// revoked until the transaction ends. A tool's [`Db`](crate::Db) does this before each write.
    pub fn confirm_caller(&self, conn: &mut Conn, caller: &Caller) -> Result<()> {
        credential::revalidate_caller(conn, self, caller)
    }

    /// The database for work that a route does as the agent `caller`. It takes turns as that of the caller's user, and
    /// [confirms the caller](Self::confirm_caller) before each write.
    pub fn get_caller_db(&self, caller: &Caller) -> Db {
        self.db().for_user(caller.id()).with_write_check(self.build_write_check(caller))
    }

    pub(crate) fn build_write_check(&self, caller: &Caller) -> WriteCheck<Conn> {
        let site = self.clone();
        let caller = caller.clone();
        std::sync::Arc::new(move |conn| site.confirm_caller(conn, &caller))
    }

    /// Returns the connection of `user` for [`serve_stdio`](crate::Mandate::serve_stdio), which has no
    /// tokens. It has `permissions` and those that are always on.
    ///
    /// Each set of permissions has its own, reused from run to run, so that starting one agent never widens another.
    pub fn open_local_connection(
        &self,
        conn: &mut Conn,
        user: &UserId,
        permissions: &Permissions,
    ) -> Result<ConnectionId> {
        revocation::lock_user(conn, user)?;
        let account = self.account(conn, user)?.ok_or_else(|| Error::not_found("The account is gone."))?;
        require_agent_access(&account)?;
        require_known_permissions(self, permissions)?;
        let granted = permissions | &filter_by_consent(self, Consent::Always);

        let existing = connections::table
            .filter(connections::user_id.eq(user).and(connections::client_id.is_null()))
            .filter(build_unexpired_filter(self))
            .filter(connections::first_scope.eq(granted.to_string()));
        if let Some(id) = existing.select(connections::id).first(conn).optional()? {
            return Ok(id);
        }
        let agent = Agent {
            connection: ConnectionId::generate(),
            name: "Local agent (stdio)".to_owned(),
            provenance: Provenance::Operator,
        };
        Ok(Connection::create(conn, self, &account, None, &agent, &granted)?.id)
    }
}
