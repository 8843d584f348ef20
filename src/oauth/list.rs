//! Lists of connections, for the Agents view and the command line.

use diesel::prelude::*;

use super::{
    connection::{Connection, build_unexpired_filter},
    tables::connections,
};
use crate::{
    access::{Account, Permissions, UserId},
    db::Conn,
    error::Result,
    site::Site,
};

/// A connection with its user.
pub(crate) struct ListedConnection {
    pub(crate) connection: Connection,
    /// `None` if a host's account has gone without Mandate being told.
    pub(crate) account: Option<Account>,
}

impl ListedConnection {
    pub(crate) fn user(&self) -> &str {
        self.account.as_ref().map_or(self.connection.user_id.as_str(), |account| &account.name)
    }

    /// What it holds, and the role does not allow for now.
    pub(crate) fn withheld(&self) -> Permissions {
        let allowed = self.account.as_ref().map(|account| account.role.agent_permissions());
        &self.connection.granted_permissions() - &allowed.unwrap_or_default()
    }

    /// Why it does not work, if it does not.
    pub(crate) fn find_inactive_reason(&self, site: &Site) -> Option<&'static str> {
        match &self.account {
            _ if self.connection.is_for_another_url(site) => Some("Site URL changed"),
            None => Some("Account is gone"),
            Some(account) => (!account.role.agents.connect).then_some("Role has no access"),
        }
    }
}

/// One user's connections or everyone's, the most recently active first.
pub(crate) fn load_connections(
    conn: &mut Conn,
    site: &Site,
    user_id: Option<&UserId>,
    offset: i64,
    limit: i64,
) -> Result<Vec<ListedConnection>> {
    let order = (connections::active_at.desc(), connections::id.desc());
    let page = connections::table
        .filter(build_unexpired_filter(site))
        .order(order)
        .offset(offset.max(0))
        .limit(limit.max(0));
    let found: Vec<Connection> = match user_id {
        Some(user) => page.filter(connections::user_id.eq(user)).load(conn)?,
        None => page.load(conn)?,
    };
    let with_user = |connection: Connection| {
        Ok(ListedConnection { account: site.account(conn, &connection.user_id)?, connection })
    };
    found.into_iter().map(with_user).collect()
}
