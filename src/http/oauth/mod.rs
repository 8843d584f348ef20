//! The OAuth endpoints.

mod authorize;
mod discovery;
mod endpoints;

use actix_cors::Cors;
use actix_web::{Route, guard, http::header, middleware::DefaultHeaders, web};
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::panel::{self, RouteTable};
use crate::{
    access::DEFAULT_SITE_KEY,
    error::{Error, Result},
    oauth::reachability,
    site::Site,
};

const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const SERVER: &str = "/.well-known/oauth-authorization-server";

/// The routes, by their paths on the site.
pub(super) fn list_routes(site: &Site) -> RouteTable {
    if !site.settings().agents {
        return RouteTable::new();
    }
    let get = || build_route_with_preflight(guard::Get());
    let post = || build_route_with_preflight(guard::Post());
    vec![
        (RESOURCE, allow_cross_origin(get().to(discovery::get_resource_metadata))),
        (
            "/.well-known/oauth-protected-resource/mcp",
            allow_cross_origin(get().to(discovery::get_resource_metadata)),
        ),
        (SERVER, allow_cross_origin(get().to(discovery::get_server_metadata))),
        ("/oauth/authorize", panel::wrap_page(web::get().to(authorize::show_consent_page))),
        ("/oauth/authorize", panel::wrap_page(web::post().to(authorize::submit_consent))),
        ("/oauth/register", allow_cross_origin(post().to(endpoints::handle_registration))),
        ("/oauth/token", allow_cross_origin(post().to(endpoints::handle_token_request))),
        ("/oauth/revoke", allow_cross_origin(post().to(endpoints::handle_revocation))),
    ]
}

/// Discovery for a site under a path, which goes after the well-known part (RFC 8414, section
/// 3.1, and RFC 9728, section 3.1).
pub(crate) fn list_root_routes(site: &Site) -> Vec<(String, Route)> {
    let prefix = site.url().prefix();
    if !site.settings().agents || prefix.is_empty() {
        return Vec::new();
    }
    let get = || build_route_with_preflight(guard::Get());
    let mut routes = vec![
        (format!("{RESOURCE}{prefix}/mcp"), allow_cross_origin(get().to(discovery::get_resource_metadata))),
        (format!("{SERVER}{prefix}"), allow_cross_origin(get().to(discovery::get_server_metadata))),
    ];
    // Clients of 2025-03-26 drop the path. Of several sites, only the one without a key can answer them.
    if site.key() == DEFAULT_SITE_KEY {
        routes.push((SERVER.to_owned(), allow_cross_origin(get().to(discovery::get_server_metadata))));
    }
    routes
}

fn build_route_with_preflight(method: impl guard::Guard + 'static) -> Route {
    web::route().guard(guard::Any(method).or(guard::Options()))
}

/// Allows CORS requests to `route` from any origin. None of these routes reads a cookie.
fn allow_cross_origin(route: Route) -> Route {
    let cors = Cors::default().allow_any_origin().send_wildcard().allow_any_header().max_age(3600);
    route.wrap(DefaultHeaders::new().add((header::CACHE_CONTROL, "no-store"))).wrap(
        cors.allowed_methods(["GET", "POST"]).expose_headers([header::WWW_AUTHENTICATE, header::RETRY_AFTER]),
    )
}

/// Reads a query or a form. A parameter with no value counts as left out (RFC 6749, sections 3.1 and 3.2).
fn parse_parameters<T: DeserializeOwned>(fields: &[u8]) -> Result<T> {
    let given = form_urlencoded::parse(fields).filter(|(_, value)| !value.is_empty());
    panel::parse_form(form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish().as_bytes())
}

/// Fails if the site's URL would send tokens over the network unencrypted.
fn require_safe_url(site: &Site) -> Result<()> {
    let refusal = || Error::forbidden(reachability::infer_from_settings(site).to_string());
    site.url().is_safe_for_tokens().then_some(()).ok_or_else(refusal)
}
