//! The rules for redirect URIs and for the `resource` parameter.

use std::borrow::Cow;

use url::Url;

use super::OAuthError;
use crate::settings::{SiteUrl, is_loopback_host};

/// Schemes that run script or read local data. No setting allows them.
const FORBIDDEN_SCHEMES: [&str; 6] = ["javascript", "data", "file", "vbscript", "blob", "about"];

pub(super) fn is_forbidden(uri: &str) -> bool {
    Url::parse(uri).is_ok_and(|url| FORBIDDEN_SCHEMES.contains(&url.scheme()))
}

/// `uri`, if a code may be sent there: over https, to this machine, or to one of the private `schemes`.
pub(super) fn parse_redirect_uri(uri: &str, schemes: &[String]) -> Option<Url> {
    let url = Url::parse(uri).ok().filter(|_| !uri.contains(char::is_control))?;
    let allowed = match url.scheme() {
        "https" => true,
        "http" => is_loopback(&url),
        scheme => !is_forbidden(uri) && schemes.iter().any(|allowed| allowed == scheme),
    };
    (allowed && url.fragment().is_none() && !url.authority().contains('@')).then_some(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.host_str().is_some_and(is_loopback_host)
}

/// Whether `used` is the `registered` URI. A native app takes whichever port is free, so on http
/// loopback the port is ignored, and nothing else is (RFC 8252, section 7.3).
pub(super) fn redirect_matches(registered: &str, used: &str) -> bool {
    let registered = add_root_path(registered);
    let used = add_root_path(used);
    registered == used
        || strip_loopback_port(&registered).is_some_and(|a| Some(a) == strip_loopback_port(&used))
}

/// In an http or https URI, an empty path is `/` (RFC 3986, section 6.2.3).
pub(super) fn add_root_path(uri: &str) -> Cow<'_, str> {
    let Some((scheme @ ("http" | "https"), rest)) = uri.split_once("://") else { return uri.into() };
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if rest.starts_with('/') { uri.into() } else { format!("{scheme}://{authority}/{rest}").into() }
}

fn strip_loopback_port(uri: &str) -> Option<(&str, &str)> {
    let uri = uri.strip_prefix("http://")?;
    let (authority, rest) = uri.split_at(uri.find(['/', '?']).unwrap_or(uri.len()));
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(authority, |(host, _)| host);
    is_loopback_host(host).then_some((host, rest))
}

/// Whether `text` is a spelling of the URL of one of these `paths` on the site. All names for this
/// machine count as one.
pub(super) fn is_site_url(site: &SiteUrl, text: &str, paths: &[&str]) -> bool {
    let site_url = site.as_url();
    let Ok(url) = Url::parse(text) else { return false };
    let same_host = url.host_str().map(|host| host.trim_end_matches('.')) == site_url.host_str();
    let path = url.path().trim_end_matches('/').strip_prefix(site.prefix());
    url.scheme() == site_url.scheme()
        && url.port_or_known_default() == site_url.port_or_known_default()
        && (same_host || site.is_loopback() && is_loopback(&url))
        && path.is_some_and(|path| paths.contains(&path))
        && url.fragment().is_none()
}

/// Fails unless each `resource` is the MCP URL or the site's (RFC 8707).
pub(crate) fn check_resources(site: &SiteUrl, resources: &[String]) -> Result<(), OAuthError> {
    if resources.iter().all(|resource| is_site_url(site, resource, &["", "/mcp"])) {
        return Ok(());
    }
    Err(OAuthError::new("invalid_target", format!("The only resource here is {}.", site.mcp())))
}
