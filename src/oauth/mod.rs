//! The OAuth 2.1 authorization server: clients, grants, tokens, and the connections that they make.

mod admin;
mod admin_clients;
pub(crate) mod authenticate;
pub(crate) mod client;
pub(crate) mod code;
pub(crate) mod connection;
pub(crate) mod consent;
mod credential;
pub(crate) mod document;
pub(crate) mod fetch;
pub(crate) mod held_calls;
mod host;
pub(crate) mod list;
pub(crate) mod metadata;
pub(crate) mod reachability;
mod refusal;
pub(crate) mod request;
pub(crate) mod revocation;
mod sweep;
mod tables;
pub(crate) mod throttle;
pub(crate) mod token;
pub(crate) mod uri;

pub use self::{admin::ConnectionInfo, admin_clients::ClientInfo, host::SiteBuilder, throttle::Throttle};
pub(crate) use credential::{record_last_use, resolve_credential};
pub(crate) use refusal::{OAuthError, OAuthResult, reject_request};
pub(crate) use sweep::delete_expired;

use crate::db::{Migration, Schema};

pub(crate) const SCHEMA: Schema = Schema {
    name: "oauth",
    migrations: &[
        Migration::new(&[include_str!("../../migrations/oauth-1.sql")]),
        Migration::new(&[include_str!("../../migrations/oauth-2.sql")]).with_data_conversion(
            |conn, operation| {
                held_calls::convert_version_1(conn, operation)?;
                client::mark_all_disconnected(conn, operation.at)
            },
        ),
    ],
};
