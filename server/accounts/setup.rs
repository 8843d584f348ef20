//! The one-time link that creates a site's first admin.

use std::time::Duration;

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, Permissions, Result, Secret, Site};

use super::{
    password::PasswordHash,
    roles,
    tables::setup_links,
    users::{self, User},
};

const LIFETIME: Duration = Duration::from_secs(3600);

/// A new link to the form that creates the first admin, or `None` if there are users. It writes.
pub(crate) fn create_setup_link(conn: &mut Conn, site: &Site) -> Result<Option<String>> {
    roles::lock_roles(conn)?;
    if !is_needed(conn)? {
        return Ok(None);
    }
    let token = Secret::generate();
    let hash = token.hash();
    let row = (setup_links::hash.eq(hash.as_bytes()), setup_links::expires_at.eq(site.now() + LIFETIME));
    diesel::insert_into(setup_links::table).values(row).execute(conn)?;
    Ok(Some(site.url().join(&format!("/panel/setup?token={}", token.expose()))))
}

/// Whether the site has no users yet.
pub(crate) fn is_needed(conn: &mut Conn) -> Result<bool> {
    Ok(users::list_users(conn, "", 1)?.is_empty())
}

/// Fails unless the link with this token still works. Adding any user removes all links.
pub(crate) fn validate_token(conn: &mut Conn, site: &Site, token: &Secret) -> Result<()> {
    let hash = token.hash();
    let live = setup_links::table.find(hash.as_bytes()).filter(setup_links::expires_at.gt(site.now()));
    if live.count().get_result::<i64>(conn)? == 0 {
        return Err(Error::forbidden(
            "This link no longer works. It lasts an hour, and only while the site has no users. \
             If it has none, restart `mandate serve` for a new link.",
        ));
    }
    Ok(())
}

pub(crate) fn create_admin(
    conn: &mut Conn,
    site: &Site,
    token: &Secret,
    email: &str,
    password: PasswordHash,
) -> Result<User> {
    roles::lock_roles(conn)?;
    validate_token(conn, site, token)?;
    let by = Caller::anonymous("Set-up link", Permissions::default());
    users::add_user(conn, site, &by, email, roles::ADMIN, Some(password))
}
