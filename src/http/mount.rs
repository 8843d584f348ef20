//! Everything that a host with its own login adds to its app, in one call.

use std::rc::Rc;

use actix_web::{
    Route,
    body::BoxBody,
    dev::{Extensions, ServiceRequest},
    middleware::{Next, from_fn},
    web::{Data, ServiceConfig},
};

use super::{
    oauth,
    panel::{Login, Panel},
};
use crate::server::Mandate;

impl Mandate {
    /// Adds `/mcp` and all that connects agents to the builder's [site](crate::Builder::site):
    /// discovery, the OAuth endpoints, and behind the host's `login` consent, the Agents view and
    /// the inbox of held calls. Without a site it adds only `/mcp`.
    ///
    /// Use it on the app itself, and not in a scope: the routes go under the path of the site's URL
    /// by themselves, and discovery must also answer at the root. Several sites can be mounted on
    /// one app, under different paths or each in a scope with an empty path and a `Host` guard.
    pub fn mount<L: Login>(&self, login: L) -> impl FnOnce(&mut ServiceConfig) + use<L> {
        self.mount_panel(Panel::new(login))
    }

    /// Like [`mount`](Self::mount), with the host's own pages, menu entries and inbox entries.
    pub fn mount_panel(&self, panel: Panel) -> impl FnOnce(&mut ServiceConfig) + use<> {
        let mandate = self.clone();
        move |config| {
            let prefix = mandate.server_state().url.prefix();
            mandate.route_under(prefix, config);
            let Some(site) = mandate.server_state().config.site.as_ref().map(|state| &state.site) else {
                return;
            };
            // For the host's own routes. With several sites on one app, those get the last.
            config.app_data(Data::new(site.clone())).app_data(Data::new(mandate.clone()));
            let mut data = Extensions::new();
            data.insert(Data::new(site.clone()));
            data.insert(Data::new(mandate.clone()));
            let routes = oauth::list_routes(site).into_iter().chain(panel.into_routes(site, &mut data));
            let routes = routes.map(|(path, route)| (format!("{prefix}{path}"), route));
            let data = Rc::new(data);
            for (path, route) in oauth::list_root_routes(site).into_iter().chain(routes) {
                config.route(&path, attach_site(route, mandate.clone(), Rc::clone(&data)));
            }
        }
    }
}

/// Gives one route its site's `data`: the app's own data is keyed by type, so another site's would replace it.
/// While the database is unreachable, the route responds 503 at once, so that requests do not queue for it.
fn attach_site(route: Route, mandate: Mandate, data: Rc<Extensions>) -> Route {
    route.wrap(from_fn(move |mut request: ServiceRequest, next: Next<BoxBody>| {
        request.add_data_container(Rc::clone(&data));
        let availability = mandate.server_state().require_database();
        async move {
            availability?;
            next.call(request).await
        }
    }))
}
