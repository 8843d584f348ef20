//! The server's pages in the Panel: accounts, review, content, the audit trail and sync.

mod accounts;
mod audit;
mod content_db;
mod layout;
mod pages;
mod query;
mod review;
mod stdio_snippet;
mod sync;

use actix_web::{
    Route,
    web::{get, put},
};
use mandate::{
    Account, Site,
    panel::{MenuEntry, Panel},
};

use crate::{
    config::get_config,
    permissions::{PUBLISH, READ},
};

use self::content_db::get_content_db;
pub(crate) use self::layout::render_layout;

/// Pages, each with its path on the site.
type RouteTable = Vec<(&'static str, Route)>;

pub(crate) fn build_panel(site: &Site) -> Panel {
    let panel = Panel::new(accounts::SessionLogin::new(site))
        .with_home_path("/panel/changes")
        .with_inbox(review::ChangeSetInbox)
        .with_stdio_snippet(stdio_snippet::build_stdio_snippet)
        .add_endpoint("/upload/{token}", put().to(pages::upload::upload_from_request_body));
    let audit_routes = vec![
        ("/panel/audit", get().to(audit::show_audit_log)),
        ("/panel/audit/export", get().to(audit::export_audit_log)),
    ];
    let tables = [
        accounts::list_routes(site),
        review::list_routes(),
        pages::list_routes(),
        audit_routes,
        sync::list_routes(site),
    ];
    let panel = tables.into_iter().flatten().fold(panel, |panel, (path, route)| panel.add_page(path, route));
    list_menu_entries(site).into_iter().fold(panel, Panel::add_menu_entry)
}

fn list_menu_entries(site: &Site) -> [MenuEntry; 6] {
    let is_synced = get_config(site).sync_dir.is_some();
    let can_publish = |account: &Account| account.role.permissions.contains(PUBLISH);
    [
        MenuEntry::new("Pages", "/panel/pages")
            .before_entry("/panel/agents")
            .visible_if(|account| account.role.permissions.contains(READ)),
        MenuEntry::new("Audit", "/panel/audit")
            .visible_if(move |account| account.admin || can_publish(account)),
        MenuEntry::new("Folder", "/panel/folder")
            .visible_if(move |account| is_synced && can_publish(account)),
        MenuEntry::new("Users", "/panel/users").visible_if(|account| account.admin),
        MenuEntry::new("Roles", "/panel/roles").visible_if(|account| account.admin),
        MenuEntry::new("Account", "/panel/account"),
    ]
}
