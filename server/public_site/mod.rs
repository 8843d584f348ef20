//! The published site: pages as JSON and as HTML, and their files. It never shows a draft, a pending
//! change or a hidden field, and needs a sign-in unless `MANDATE_SITE_PUBLIC` is set.

mod api;
mod cache;
mod files;
mod html;
mod public_page;

use actix_web::{HttpRequest, HttpResponse, Route, guard, http::header, web};
use mandate::{
    Conn, Error, Result, Site,
    panel::{PageContext, Panel},
};

use crate::{config::get_config, content::limit_duration, permissions::READ};

pub(crate) use self::files::build_file_response;

/// Adds the routes. The last takes any path, so add them after all others.
pub(crate) fn add_routes(panel: Panel) -> Panel {
    panel
        .add_endpoint("/api/pages", read().to(api::serve_page_json))
        .add_endpoint("/api/pages/{path:.*}", read().to(api::serve_page_json))
        .add_page("/{path:.*}", read().to(html::serve_page))
}

fn read() -> Route {
    web::route().guard(guard::Any(guard::Get()).or(guard::Head()))
}

/// Whether the site is open to this visitor. If not, signing in may help.
fn is_visitor_allowed(view: &PageContext) -> Result<bool> {
    match view.signed_in() {
        _ if get_config(view.site()).site_public => Ok(true),
        Some(account) => account.caller().require(READ).map(|()| true),
        None => Ok(false),
    }
}

/// Runs `work` on the CPU worker pool, in the turn of the user or visitor.
async fn compute_page<T: Send + 'static>(
    view: &PageContext,
    work: impl FnOnce(&mut Conn, &Site) -> Result<T> + Send + 'static,
) -> Result<T> {
    let site = view.site().clone();
    limit_duration(view.site(), view.get_db()?.compute(move |conn| work(conn, &site))).await
}

fn page_not_found_error() -> Error {
    Error::not_found("There is no page at this address.")
}

/// A redirect that keeps the query. It is not cached, since a revert moves the page back.
fn build_redirect(request: &HttpRequest, url: &str) -> HttpResponse {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    HttpResponse::MovedPermanently()
        .insert_header((header::LOCATION, format!("{url}{query}")))
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .finish()
}
