//! [`Panel`]: the library's pages, and what a host adds to them.

use actix_web::{Route, dev::Extensions, web};

use super::{
    Inbox, Login, MenuEntry, RouteTable, UserContext, agents, approvals, build_redirect,
    inbox::{self, AnyInbox},
    login::AnyLogin,
    menu::Menu,
    middleware, stylesheet,
};
use crate::{access::Account, site::Site};

/// The Panel of one site, for [`Mandate::mount_panel`](crate::Mandate::mount_panel).
///
/// ```
/// use actix_web::{HttpResponse, web};
/// use mandate::{Result, panel::{Login, MenuEntry, PageContent, Panel, UserContext}};
///
/// async fn show_orders(user: UserContext) -> Result<HttpResponse> {
///     let content = PageContent { title_html: "Orders", main_html: "<h1>Orders</h1>", ..Default::default() };
///     user.render(&user.render_layout(content)?)
/// }
///
/// fn build_panel(login: impl Login) -> Panel {
///     Panel::new(login)
///         .add_page("/panel/orders", web::get().to(show_orders))
///         .add_menu_entry(MenuEntry::new("Orders", "/panel/orders").visible_if(|account| account.admin))
/// }
/// ```
#[must_use]
pub struct Panel {
    login: Box<dyn AnyLogin>,
    home_path: &'static str,
    menu_entries: Vec<MenuEntry>,
    inbox: Option<Box<dyn AnyInbox>>,
    stdio_snippet: agents::StdioSnippetBuilder,
    routes: RouteTable,
}

impl Panel {
    /// The library's own pages, behind `login`.
    pub fn new(login: impl Login) -> Self {
        Self {
            login: Box::new(login),
            home_path: "/panel/agents",
            menu_entries: Vec::new(),
            inbox: None,
            stdio_snippet: agents::StdioSnippetBuilder(|_, _| None),
            routes: RouteTable::new(),
        }
    }

    /// Makes `/panel` redirect to `path` instead of the Agents view.
    pub fn with_home_path(self, path: &'static str) -> Self {
        Self { home_path: path, ..self }
    }

    /// Lists the host's own entries at `/panel/changes`, beside the held calls.
    pub fn with_inbox(self, inbox: impl Inbox) -> Self {
        Self { inbox: Some(Box::new(inbox)), ..self }
    }

    /// Shows the client configuration that `build` returns in the Agents view, for a host that also serves stdio.
    pub fn with_stdio_snippet(self, build: fn(&Site, &Account) -> Option<String>) -> Self {
        Self { stdio_snippet: agents::StdioSnippetBuilder(build), ..self }
    }

    /// Adds a link to the menu.
    pub fn add_menu_entry(mut self, entry: MenuEntry) -> Self {
        self.menu_entries.push(entry);
        self
    }

    /// Adds a page at `path`, under the path of the site's URL. It gets the Panel's security headers, and
    /// its errors are shown in the layout. Routes match in the order of adding, after the library's.
    pub fn add_page(mut self, path: &'static str, route: Route) -> Self {
        self.routes.push((path, middleware::wrap_page(route)));
        self
    }

    /// Like [`add_page`](Self::add_page), for a route that programs call. It gets only the check of the `Host` header.
    pub fn add_endpoint(mut self, path: &'static str, route: Route) -> Self {
        self.routes.push((path, middleware::wrap_endpoint(route)));
        self
    }

    /// Returns every route, and inserts what their handlers need into `data`.
    pub(crate) fn into_routes(self, site: &Site, data: &mut Extensions) -> RouteTable {
        let Self { login, home_path, menu_entries, inbox, stdio_snippet, routes } = self;
        data.insert(stdio_snippet);
        data.insert(login);
        data.insert(Menu::new(site, menu_entries));
        if let Some(inbox) = inbox {
            data.insert(inbox);
        }
        let redirect_to_home = move |user: UserContext| async move { build_redirect(&user.url(home_path)) };
        let pages = [
            ("/panel", web::get().to(redirect_to_home)),
            ("/panel/", web::get().to(redirect_to_home)),
            ("/panel/style.css", web::get().to(stylesheet::send_stylesheet)),
            ("/panel/changes", web::get().to(inbox::show_inbox)),
        ];
        let pages = pages.into_iter().chain(agents::list_routes(site)).chain(approvals::list_routes());
        pages.map(|(path, route)| (path, middleware::wrap_page(route))).chain(routes).collect()
    }
}
