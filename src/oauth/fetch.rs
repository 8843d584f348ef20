//! Fetches untrusted URLs, with protection against server-side request forgery.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
    time::Duration,
};

use ipnet::IpNet;
use reqwest::header::{ACCEPT, CACHE_CONTROL};
use url::{Host, Url};

use super::{metadata::MAX_BYTES, uri};
use crate::settings::Settings;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// The ranges of IANA's special-purpose registries that lie in IPv4 or in IPv6's global unicast block.
static SPECIAL_PURPOSE_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
     192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .map(|range| range.parse().expect("the ranges above are well formed"))
        .collect()
});

/// Whether `address` is on the public internet.
pub(super) fn is_public(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let unicast = match address {
        IpAddr::V4(_) => true,
        IpAddr::V6(address) => address.to_bits() >> 125 == 0b001,
    };
    unicast && !SPECIAL_PURPOSE_RANGES.iter().any(|range| range.contains(&address))
}

/// Returns a client builder with no redirects and a short timeout.
pub(crate) fn create_client_builder(settings: &Settings) -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("Mandate/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .timeout(FETCH_TIMEOUT.min(settings.limits.body_time))
}

/// What went wrong with a request, as the end of a sentence.
pub(super) fn describe_request_error(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".to_owned();
    }
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    format!("it could not be reached ({})", root.unwrap_or(&error))
}

/// A response's body, up to a limit.
pub(super) async fn read_limited_body(mut response: reqwest::Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe_request_error)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(format!("it is larger than {} KiB", MAX_BYTES >> 10));
        }
    }
    Ok(body)
}

/// The document at a public https URL and how long it may be cached, or the cause of the failure.
pub(super) async fn fetch_document(settings: &Settings, url: &Url) -> Result<(Vec<u8>, Duration), String> {
    let mock = settings.loopback_documents && uri::is_loopback(url);
    if url.scheme() != "https" && !mock {
        return Err("it is not an https URL".to_owned());
    }
    let addresses = resolve_host(url).await.ok_or("its host name was not found")?;
    if !mock && !addresses.iter().all(|address| is_public(address.ip())) {
        return Err("its address is not on the public internet".to_owned());
    }
    // Dial the addresses that were checked: a second look-up, or a proxy's, could give others.
    let client = create_client_builder(settings)
        .no_proxy()
        .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    let request =
        client.build().map_err(describe_request_error)?.get(url.clone()).header(ACCEPT, "application/json");
    let response = request.send().await.map_err(describe_request_error)?;
    if response.status() != reqwest::StatusCode::OK {
        return Err(format!("it answered {}", response.status()));
    }
    let control = response.headers().get(CACHE_CONTROL).and_then(|value| value.to_str().ok());
    let lifetime = parse_cache_lifetime(&control.unwrap_or_default().to_ascii_lowercase());
    Ok((read_limited_body(response).await?, lifetime))
}

pub(super) async fn resolve_host(url: &Url) -> Option<Vec<SocketAddr>> {
    let port = url.port_or_known_default()?;
    match url.host()? {
        Host::Ipv4(address) => Some(vec![(address, port).into()]),
        Host::Ipv6(address) => Some(vec![(address, port).into()]),
        Host::Domain(name) => {
            let found = tokio::time::timeout(FETCH_TIMEOUT, tokio::net::lookup_host((name, port))).await;
            Some(found.ok()?.ok()?.collect())
        }
    }
}

/// What `Cache-Control` allows, up to a day; five minutes if it does not say.
fn parse_cache_lifetime(control: &str) -> Duration {
    if control.contains("no-store") || control.contains("no-cache") {
        return Duration::ZERO;
    }
    let max_age = control.split(',').find_map(|part| part.trim().strip_prefix("max-age=")?.parse().ok());
    Duration::from_secs(max_age.unwrap_or(300_u64).min(24 * 3600))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_public_addresses_may_be_fetched() {
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
                      223.255.255.255 2606:4700::1111 2a00:1450::1 ::ffff:8.8.8.8";
        let special = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.0.9 169.254.0.7 172.16.0.1 172.31.255.255 \
                       192.0.0.8 192.0.2.1 192.168.1.1 198.19.0.1 203.0.113.5 224.0.0.1 255.255.255.255 \
                       :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2001::1 2001:db8::1 \
                       2002:7f00:1:: fc00::1 fd12::1 fe80::1 ff02::1";
        for (addresses, expected) in [(public, true), (special, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(super::is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
