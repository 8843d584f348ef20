//! ETag and `Cache-Control` headers, which make clients revalidate every cached response.

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    http::{
        StatusCode,
        header::{self, EntityTag, HeaderValue, IfNoneMatch},
    },
};
use mandate::{Result, Site};

use crate::config::get_config;

/// A page can become a draft at any moment, so no copy is used unchecked.
pub(super) fn get_cache_policy(site: &Site) -> &'static str {
    if get_config(site).site_public { "no-cache" } else { "private, no-cache" }
}

/// Gives `response` the ETag `hash`, and makes it a 304 if the client has that.
pub(super) fn apply_etag(
    request: &HttpRequest,
    mut response: HttpResponse,
    hash: &str,
    policy: &'static str,
) -> Result<HttpResponse> {
    let tag = EntityTag::new_strong(hash.to_owned());
    response.headers_mut().insert(header::ETAG, tag.to_string().try_into()?);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static(policy));
    let is_known = match request.get_header() {
        Some(IfNoneMatch::Items(tags)) => tags.iter().any(|known| known.weak_eq(&tag)),
        any => any.is_some(),
    };
    if !is_known {
        return Ok(response);
    }
    *response.status_mut() = StatusCode::NOT_MODIFIED;
    Ok(response.drop_body().map_into_boxed_body())
}
