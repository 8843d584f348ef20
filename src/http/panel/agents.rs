//! The Agents view: how to connect, and what is connected.

use actix_web::{HttpResponse, web};
use askama::Template;
use serde::Deserialize;
use serde_json::json;

use super::{Form, NoFields, PageContext, RouteTable, UserContext, permissions};
use crate::{
    access::{Account, ConnectionId},
    error::Result,
    oauth::{
        connection::require_agent_access,
        list::{ListedConnection, load_connections},
        reachability::{self, Reachability},
        revocation,
    },
    site::Site,
};

const PAGE_SIZE: u32 = 50;

/// From [`Panel::with_stdio_snippet`](super::Panel::with_stdio_snippet).
pub(super) struct StdioSnippetBuilder(pub(super) fn(&Site, &Account) -> Option<String>);

pub(super) fn list_routes(site: &Site) -> RouteTable {
    if !site.settings().agents {
        return RouteTable::new();
    }
    vec![
        ("/panel/agents", web::get().to(show_agents)),
        ("/panel/agents/check", web::post().to(check_reachability)),
        ("/panel/agents/{id}/permissions", web::get().to(permissions::show_permissions_form)),
        ("/panel/agents/{id}/permissions", web::post().to(permissions::save_permissions)),
        ("/panel/agents/{id}/revoke", web::post().to(revoke_connection)),
    ]
}

#[derive(Template)]
#[template(path = "panel/agents.html")]
struct AgentsPage<'a> {
    view: &'a PageContext,
    me: &'a Account,
    rows: Vec<ListedConnection>,
    page: u32,
    more: bool,
    reach: Reachability,
    checked: bool,
}

impl AgentsPage<'_> {
    /// The label of each permission that a connection holds, and whether it is withheld.
    fn labels(&self, row: &ListedConnection) -> Vec<(&'static str, bool)> {
        let held = row.connection.granted_permissions();
        let withheld = row.withheld();
        let offered = self.view.site().permissions().iter().filter(|info| held.contains(&info.permission));
        offered.map(|info| (info.label, withheld.contains(&info.permission))).collect()
    }

    fn cursor_snippet(&self) -> String {
        format!("{:#}", json!({ "mcpServers": { "mandate": { "url": self.view.site().url().mcp() } } }))
    }

    fn vs_code_snippet(&self) -> String {
        let server = json!({ "type": "http", "url": self.view.site().url().mcp() });
        format!("{:#}", json!({ "servers": { "mandate": server } }))
    }

    fn stdio_snippet(&self) -> Option<String> {
        let StdioSnippetBuilder(build) = self.view.get_request().app_data()?;
        build(self.view.site(), self.me)
    }
}

#[derive(Deserialize)]
struct AgentsQuery {
    page: Option<u16>,
}

async fn show_agents(user: UserContext, paging: web::Query<AgentsQuery>) -> Result<HttpResponse> {
    render_agents_page(&user, paging.page.unwrap_or(1).max(1).into(), None).await
}

async fn check_reachability(user: UserContext, _: Form<NoFields>) -> Result<HttpResponse> {
    require_agent_access(user.account())?;
    render_agents_page(&user, 1, Some(reachability::check_reachability(user.site()).await)).await
}

async fn render_agents_page(
    user: &UserContext,
    page: u32,
    check_result: Option<Reachability>,
) -> Result<HttpResponse> {
    require_agent_access(user.account())?;
    let offset = i64::from((page - 1) * PAGE_SIZE);
    let listed = user.read(move |conn, site, me| {
        load_connections(conn, site, (!me.admin).then_some(&me.id), offset, i64::from(PAGE_SIZE + 1))
    });
    let mut rows = listed.await?;
    let more = rows.len() > PAGE_SIZE as usize;
    rows.truncate(PAGE_SIZE as usize);
    let checked = check_result.is_some();
    let reach = check_result.unwrap_or_else(|| reachability::infer_from_settings(user.site()));
    user.render(&AgentsPage { view: user, me: user.account(), rows, page, more, reach, checked })
}

async fn revoke_connection(
    user: UserContext,
    id: web::Path<ConnectionId>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    let id = id.into_inner();
    user.write_with_priority(move |conn, site, me| {
        revocation::revoke_connection(conn, site, &me.caller(), &id, (!me.admin).then_some(&me.id))
    })
    .await?;
    user.redirect_with_notice("/panel/agents", "The connection has ended. Its pending changes are kept.")
}
