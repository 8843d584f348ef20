//! The Panel: the pages where people give agents access, behind the host's own login.
//!
//! Implement [`Directory`](crate::Directory) for the host's users and [`Login`] for its sign-in,
//! and [mount](crate::Mandate::mount) the server. To add pages of your own, build a [`Panel`].

mod agents;
mod approvals;
mod budget;
mod builder;
mod cookies;
mod form;
mod inbox;
mod layout;
mod login;
mod menu;
mod middleware;
mod page_context;
mod permissions;
mod stylesheet;
mod time;
mod user_context;

pub use self::{
    builder::Panel,
    cookies::CookieSpec,
    form::{Form, NoFields, parse_form},
    inbox::{Inbox, InboxSection},
    layout::{PageContent, escape_html},
    login::{Login, SignedIn},
    menu::MenuEntry,
    page_context::PageContext,
    user_context::UserContext,
};
pub(crate) use self::{
    form::read_body,
    middleware::{validate_host_and_path, wrap_page},
    page_context::{build_redirect, get_client_address_key},
    permissions::PermissionCheckbox,
};

/// Routes, each with its path on the site.
pub(crate) type RouteTable = Vec<(&'static str, actix_web::Route)>;
