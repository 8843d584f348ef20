//! The two guards of `/mcp`: the origin check and authentication.

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    http::{
        StatusCode,
        header::{self, HeaderValue},
    },
};

use super::HttpRejection;
use crate::{
    access::Caller,
    http::client,
    state::{Peer, RateLimitKey, ServerState},
};

/// Refuses a web page that may not call this server, and returns the origin of one that may.
pub(super) fn check_origin<'a>(
    server_state: &ServerState,
    request: &'a HttpRequest,
) -> Result<Option<&'a HeaderValue>, HttpRejection> {
    let forbidden = |message: &str| Err(HttpRejection::Status(StatusCode::FORBIDDEN, message.to_owned()));
    let origin = request.headers().get(header::ORIGIN);
    if origin.is_some_and(|origin| {
        !server_state.settings().allowed_origins.iter().any(|allowed| origin == allowed)
    }) {
        return forbidden(
            "This origin may not call the server. Its operator can add it to MCP_ALLOWED_ORIGINS.",
        );
    }
    // A page that rebinds its domain to this server is of the same origin, and may send no `Origin`.
    if client::get_host(request)
        .is_some_and(|host| !server_state.url.admits_host(host, &server_state.settings().allowed_hosts))
    {
        return forbidden(
            "This server does not answer to that host name. Its operator can set MANDATE_URL or MANDATE_ALLOWED_HOSTS.",
        );
    }
    Ok(origin)
}

/// A browser sends its preflight with no credentials, so it is answered before the identity guard.
pub(super) fn build_preflight_response(request: &HttpRequest) -> HttpResponse {
    let mut response = HttpResponse::NoContent();
    response.insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"));
    response.insert_header((header::ACCESS_CONTROL_MAX_AGE, 3600));
    // Tools name their own `Mcp-Param-…` headers, so there is no fixed list.
    if let Some(requested_headers) = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, requested_headers));
    }
    response.finish()
}

/// Lets the page at an allowed `origin` read the response.
pub(super) fn add_cors_headers(mut response: HttpResponse, origin: Option<&HeaderValue>) -> HttpResponse {
    if let Some(origin) = origin {
        let headers = response.headers_mut();
        let exposed = "WWW-Authenticate, Mcp-Session-Id, Retry-After";
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
        headers.insert(header::VARY, HeaderValue::from_static("Origin"));
    }
    response
}

/// Returns the host's `Caller` for `request`, else the bearer token's, else an anonymous one if `http_public` is set.
pub(super) async fn authenticate_request(
    server_state: &ServerState,
    request: &HttpRequest,
) -> Result<Peer, HttpRejection> {
    if let Some(caller) = request.extensions().get::<Caller>() {
        return Ok(server_state.create_peer(RateLimitKey::of(caller), caller.clone()));
    }
    if let Some(token) = client::get_bearer_token(request).filter(|_| server_state.has_oauth()) {
        use crate::{access::Credential, protocol::RpcError, secret::SecretHash};

        let peer = server_state.authenticate(&Credential::Token(SecretHash::of(token))).await;
        return peer
            .map_err(|error| HttpRejection::Rpc(None, RpcError::unavailable(&error)))?
            .ok_or(HttpRejection::Unauthenticated(true));
    }
    if !server_state.settings().http_public {
        return Err(HttpRejection::Unauthenticated(false));
    }
    let rate_limit_key =
        RateLimitKey::Anonymous(client::get_client_ip(request, &server_state.settings().trusted_proxies));
    Ok(server_state.create_peer(rate_limit_key, server_state.anonymous_caller.clone()))
}
