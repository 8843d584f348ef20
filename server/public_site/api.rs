//! `/api/pages/PATH`: a published page as JSON.

use actix_web::{HttpRequest, HttpResponse, http::header};
use mandate::{Result, panel::PageContext};
use serde_json::json;

use super::{
    cache, is_visitor_allowed, page_not_found_error,
    public_page::{PublicPage, PublicPageQuery},
};
use crate::content::{self, Blob, Kind};

pub(super) async fn serve_page_json(request: HttpRequest, view: PageContext) -> Result<HttpResponse> {
    if !is_visitor_allowed(&view)? {
        return Ok(
            HttpResponse::Unauthorized().json(json!({ "error": "Sign in to the Panel to read this site." }))
        );
    }
    let query = PublicPageQuery::parse_request(&request)?;
    let found = super::compute_page(&view, move |conn, site| match PublicPage::find(conn, site, &query)? {
        Some(reading) => Ok(Ok(serde_json::to_vec(&reading)?)),
        None => Ok(Err(content::View::for_visitor(conn)?
            .find_redirect(conn, Kind::Page, &query.path)?
            .ok_or_else(page_not_found_error)?
            .path)),
    });
    match found.await? {
        Ok(body) => {
            let hash = Blob::from_reader(body.as_slice())?.hash;
            let response = HttpResponse::Ok()
                .content_type("application/json")
                .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
                .body(body);
            cache::apply_etag(&request, response, &hash, cache::get_cache_policy(view.site()))
        }
        Err(path) => Ok(super::build_redirect(&request, &view.url(&format!("/api/pages{}", path.encoded())))),
    }
}
