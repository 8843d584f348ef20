//! The server's own users: roles, passwords, one-time codes and sign-ins.

pub(crate) mod codes;
mod directory;
pub(crate) mod identities;
pub(crate) mod login_throttle;
pub(crate) mod mirror;
pub(crate) mod oidc;
pub(crate) mod password;
pub(crate) mod roles;
pub(crate) mod setup;
pub(crate) mod sign_in;
mod tables;
pub(crate) mod users;

use diesel::prelude::*;
use mandate::{Conn, Migration, Result, Schema, Site};

use self::tables::{setup_links, sign_ins};

pub(crate) use self::{directory::UserDirectory, setup::create_setup_link, users::find_by_email};

pub(crate) const SCHEMA: Schema = Schema {
    name: "accounts",
    migrations: &[
        Migration::new(&[include_str!("../../migrations/accounts-1.sql")]),
        Migration::new(&[include_str!("../../migrations/accounts-2.sql")])
            .with_data_conversion(identities::confirm_all),
    ],
};

/// Removes sign-ins and set-up links that have run out.
pub(crate) fn delete_expired_sessions(conn: &mut Conn, site: &Site) -> Result<()> {
    diesel::delete(sign_ins::table.filter(sign_ins::expires_at.le(site.now()))).execute(conn)?;
    diesel::delete(setup_links::table.filter(setup_links::expires_at.le(site.now()))).execute(conn)?;
    Ok(())
}

/// Ends every sign-in and set-up link.
pub(crate) fn end_all_sign_ins(conn: &mut Conn) -> Result<()> {
    diesel::delete(sign_ins::table).execute(conn)?;
    diesel::delete(setup_links::table).execute(conn)?;
    Ok(())
}
