//! What a request says about its sender, as far as that can be trusted.

use std::net::{IpAddr, SocketAddr};

use actix_web::{HttpRequest, http::header};
use ipnet::IpNet;

use crate::settings::SiteUrl;

/// The host that the request was sent to. Forwarded headers are not read: anyone can send them.
pub(crate) fn get_host(request: &HttpRequest) -> Option<&str> {
    match request.headers().get(header::HOST) {
        Some(host) => Some(host.to_str().unwrap_or_default()),
        None => request.uri().authority().map(|authority| authority.as_str()),
    }
}

/// Returns `site_url` with the host name of `request`. On loopback an agent may be configured with
/// `localhost` or `127.0.0.1`, and it accepts only metadata with the same host.
pub(crate) fn get_requested_site_url(request: &HttpRequest, site_url: &SiteUrl) -> SiteUrl {
    let requested = || {
        format!("{}://{}{}", site_url.as_url().scheme(), get_host(request)?, site_url.prefix())
            .parse::<SiteUrl>()
            .ok()
    };
    let is_same = |requested: &SiteUrl| {
        requested.is_loopback()
            && requested.as_url().port() == site_url.as_url().port()
            && requested.prefix() == site_url.prefix()
    };
    site_url.is_loopback().then(requested).flatten().filter(is_same).unwrap_or_else(|| site_url.clone())
}

/// The token of `Authorization: Bearer …`.
pub(crate) fn get_bearer_token(request: &HttpRequest) -> Option<&[u8]> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    Some(token.trim_ascii()).filter(|token| scheme.eq_ignore_ascii_case(b"bearer ") && !token.is_empty())
}

/// The address that limits count against. `X-Forwarded-For` is followed from the right, and only
/// through the `proxies` that the operator named.
pub(crate) fn get_client_ip(request: &HttpRequest, proxies: &[IpNet]) -> Option<IpAddr> {
    let lists =
        request.headers().get_all("x-forwarded-for").rev().map(|value| value.to_str().unwrap_or_default());
    let mut hops = lists.flat_map(|list| list.rsplit(',')).map_while(|hop| {
        hop.trim()
            .parse::<IpAddr>()
            .or_else(|_| hop.trim().parse::<SocketAddr>().map(|socket| socket.ip()))
            .ok()
    });
    let mut address = request.peer_addr()?.ip().to_canonical();
    while proxies.iter().any(|proxies| proxies.contains(&address))
        && let Some(hop) = hops.next()
    {
        address = hop.to_canonical();
    }
    // An IPv6 subscriber controls at least a /64, so limits apply to that prefix.
    Some(IpNet::new_assert(address, if address.is_ipv4() { 32 } else { 64 }).network())
}
