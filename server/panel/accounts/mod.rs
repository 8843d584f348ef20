//! The server's own sign-in, and the pages for accounts, users and roles.

mod account;
mod login;
mod oidc;
mod roles;
mod session;
mod setup;
mod users;

use actix_web::web::{get, post};
use mandate::{Account, Caller, Error, Result, Site};

use crate::config::get_config;

pub(super) use self::session::SessionLogin;

pub(super) fn list_routes(site: &Site) -> super::RouteTable {
    let mut table = vec![
        ("/panel/setup", get().to(setup::show_setup_form)),
        ("/panel/setup", post().to(setup::create_first_admin)),
        ("/panel/login", get().to(login::show_login_form)),
        ("/panel/login", post().to(login::submit_password)),
        ("/panel/login/code", get().to(login::show_code_form)),
        ("/panel/login/code", post().to(login::submit_code)),
        ("/panel/logout", post().to(login::sign_out)),
        ("/panel/account", get().to(account::show_account)),
        ("/panel/account/password", post().to(account::change_password)),
        ("/panel/account/codes", get().to(account::show_code_enrollment)),
        ("/panel/account/codes", post().to(account::enable_codes)),
        ("/panel/account/codes/off", post().to(account::disable_codes)),
        ("/panel/users", get().to(users::show_users)),
        ("/panel/users", post().to(users::add_user)),
        ("/panel/users/{id}", get().to(users::show_user)),
        ("/panel/users/{id}/role", post().to(users::set_role)),
        ("/panel/users/{id}/password", post().to(users::set_password)),
        ("/panel/users/{id}/reset-codes", post().to(users::reset_codes)),
        ("/panel/users/{id}/delete", post().to(users::delete_user)),
        ("/panel/roles", get().to(roles::show_roles)),
        ("/panel/roles", post().to(roles::save_role)),
        ("/panel/roles/edit", get().to(roles::show_role_editor)),
        ("/panel/roles/{name}/delete", post().to(roles::delete_role)),
    ];
    if get_config(site).oidc.is_some() {
        table.extend([
            ("/panel/oidc", get().to(oidc::start_oidc_login)),
            ("/panel/oidc/callback", get().to(oidc::handle_callback)),
            ("/panel/account/link", post().to(oidc::link_identity)),
            ("/panel/account/unlink", post().to(account::unlink_identity)),
        ]);
    }
    table
}

/// The account as a caller, if it is an admin's.
fn require_admin(account: &Account) -> Result<Caller> {
    account
        .admin
        .then(|| account.caller())
        .ok_or_else(|| Error::forbidden("Only admins manage users and roles."))
}
