//! The site's public URL, and which `Host` headers belong to it.

use std::{fmt, net::IpAddr, str::FromStr};

use url::Url;

use crate::error::{Error, Result};

/// The address at which people and agents reach the site. It may have a path, and has no last `/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteUrl(Url);

impl SiteUrl {
    /// The URL as text.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// The absolute URL of `path`, which starts with `/`.
    pub fn join(&self, path: &str) -> String {
        format!("{self}{path}")
    }

    /// The URL that agents connect to.
    pub fn mcp(&self) -> String {
        self.join("/mcp")
    }

    /// The path that the site is mounted under; empty at the root.
    pub fn prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// Whether it is an https URL.
    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Whether only this machine can reach it.
    pub(crate) fn is_loopback(&self) -> bool {
        self.0.host_str().is_some_and(is_loopback_host)
    }

    /// Whether a token can be sent to it without crossing a network in the clear.
    pub(crate) fn is_safe_for_tokens(&self) -> bool {
        self.is_https() || self.is_loopback()
    }

    /// The parsed URL.
    pub fn as_url(&self) -> &Url {
        &self.0
    }

    /// Whether a `Host` header names this site, this machine or one of `allowed_hosts`. A page that rebinds its own
    /// domain to the server's address sends none of them.
    pub(crate) fn admits_host(&self, header: &str, allowed_hosts: &[String]) -> bool {
        let host = match header.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
            _ => header,
        };
        let host = host.strip_suffix('.').unwrap_or(host);
        let mut known_hosts = self.0.host_str().into_iter().chain(allowed_hosts.iter().map(String::as_str));
        known_hosts.any(|known| known.eq_ignore_ascii_case(host)) || is_loopback_host(host)
    }
}

/// Whether the host of a URL is `localhost` or a loopback address.
pub fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl FromStr for SiteUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::invalid("expected a URL such as https://example.com"))?;
        if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
            return Err(Error::invalid("expected a URL with no query, fragment or user name"));
        }
        // Routes and links start with the path, where `//` would name another host.
        let path = url.path().trim_end_matches('/');
        if path.contains("//")
            || !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte))
        {
            return Err(Error::invalid("expected a path of letters, digits, - . _ ~ and single slashes"));
        }
        Ok(Self(url))
    }
}

impl fmt::Display for SiteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
