//! The server's own users, as the library's [`Directory`].

use diesel::prelude::*;
use mandate::{self, Account, Clock, Conn, Directory, PermissionInfo, Permissions, Result, Secret, UserId};

use super::{
    identities::is_confirmed,
    roles::{ADMIN, RoleBlueprint, strip_role_prefix},
    sign_in::find_session_at,
    tables::{roles, users},
    users::User,
};

/// The server's own users, as a site's directory.
pub(crate) struct UserDirectory {
    pub(crate) clock: Clock,
}

impl Directory for UserDirectory {
    fn permissions(&self) -> Vec<PermissionInfo> {
        crate::permissions::ALL.to_vec()
    }

    fn account(&self, conn: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        let query =
            users::table.find(id).inner_join(roles::table).select((users::all_columns, roles::blueprint));
        let Some((user, blueprint)) = query.first::<(User, String)>(conn).optional()? else {
            return Ok(None);
        };
        let mut role = serde_json::from_str::<RoleBlueprint>(&blueprint)?.into_role();
        role.agents.connect &= user.has_password() || is_confirmed(conn, id, self.clock.now())?;
        if user.is_suspended {
            role.permissions = Permissions::default();
            role.agents.connect = false;
        }
        // Kirby's admin can be kept out of its Panel.
        let is_kept_out = user.is_from_kirby() && role.permissions.is_empty();
        let admin = strip_role_prefix(&user.role) == ADMIN && !is_kept_out;
        Ok(Some(Account { id: user.id, name: user.email, role, admin }))
    }

    fn is_session_valid(&self, conn: &mut Conn, _: &UserId, session: &Secret) -> Result<bool> {
        Ok(find_session_at(conn, self.clock.now(), session)?.is_some())
    }
}
