//! Reads [`Settings`] from the environment.

use std::{
    env::VarError,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    num::NonZeroU32,
    time::Duration,
};

use ipnet::IpNet;
use url::Url;

use super::Settings;
use crate::{
    error::{Error, Result},
    secret::Secret,
};

impl Settings {
    /// The defaults, with what the process's environment sets. An empty value counts as unset.
    pub fn from_env() -> Result<Self> {
        let mut settings = Self::default();
        set_if_some(&mut settings.database_url, read_env_text("DATABASE_URL")?.map(Into::into));
        set_if_some(&mut settings.listen, read_env_variable("MANDATE_LISTEN", parse_socket_address)?);
        set_if_some(&mut settings.agents, read_env_variable("MANDATE_AGENTS", parse_bool)?);
        set_if_some(
            &mut settings.calls_per_minute,
            read_env_variable("MANDATE_CALLS_PER_MINUTE", parse_number)?,
        );
        set_if_some(&mut settings.allowed_origins, read_env_list("MCP_ALLOWED_ORIGINS", parse_origin)?);
        set_if_some(&mut settings.http_public, read_env_variable("MCP_HTTP_PUBLIC", parse_bool)?);
        set_if_some(
            &mut settings.discovery_paths,
            read_env_list("MCP_DISCOVERY_PATHS", |path| Ok(path.to_owned()))?,
        );
        set_if_some(&mut settings.trusted_proxies, read_env_list("MANDATE_TRUSTED_PROXIES", parse_network)?);
        set_if_some(&mut settings.redirect_schemes, read_env_list("MANDATE_REDIRECT_SCHEMES", parse_scheme)?);
        set_if_some(
            &mut settings.refresh_grace,
            read_env_variable("MANDATE_REFRESH_GRACE_SECONDS", parse_seconds)?,
        );
        set_if_some(&mut settings.log_json, read_env_variable("MANDATE_LOG_JSON", parse_bool)?);
        set_if_some(
            &mut settings.limits.call_time,
            read_env_variable("MANDATE_CALL_SECONDS", parse_seconds)?,
        );
        set_if_some(&mut settings.allowed_hosts, read_env_list("MANDATE_ALLOWED_HOSTS", parse_host)?);
        for (bytes, key) in [
            (&mut settings.limits.memory_bytes, "MANDATE_MEMORY_MIB"),
            (&mut settings.limits.user_memory_bytes, "MANDATE_USER_MEMORY_MIB"),
        ] {
            set_if_some(bytes, read_env_variable(key, parse_mebibytes)?);
        }
        for (period, key) in [
            (&mut settings.retention.audit_entries, "MANDATE_AUDIT_RETENTION_DAYS"),
            (&mut settings.retention.events, "MANDATE_EVENT_RETENTION_DAYS"),
            (&mut settings.retention.unused_clients, "MANDATE_CLIENT_RETENTION_DAYS"),
        ] {
            set_if_some(period, read_env_variable(key, str::parse)?);
        }
        settings.url = read_env_variable("MANDATE_URL", str::parse)?;
        settings.secret = read_signing_key("MANDATE_SECRET")?;
        settings.metrics_token = read_env_text("MANDATE_METRICS_TOKEN")?.map(Into::into);
        Ok(settings)
    }
}

fn set_if_some<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

fn read_env_text(key: &str) -> Result<Option<String>> {
    match std::env::var(key) {
        Ok(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Error::invalid(format!("{key} is not valid UTF-8."))),
    }
}

/// Reads one environment variable as [`Settings::from_env`] does, for a host's own settings. It is
/// trimmed, an empty value counts as unset, and an error from `parse` is reported with `key` and the value.
pub fn read_env_variable<T>(key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let explain = |text: &str, error| Error::invalid(format!("{key} is {text:?}: {error}."));
    read_env_text(key)?.map(|text| parse(&text).map_err(|error| explain(&text, error))).transpose()
}

fn read_env_list<T>(key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<Vec<T>>> {
    read_env_variable(key, |text| {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(&parse).collect()
    })
}

/// Requires 32 bytes in `key`: clients receive signed values, and can guess keys offline.
fn read_signing_key(key: &str) -> Result<Option<Secret>> {
    match read_env_text(key)? {
        Some(text) if text.len() < 32 => Err(Error::invalid(format!(
            "{key} needs at least 32 random characters, such as `openssl rand -hex 32` prints."
        ))),
        text => Ok(text.map(Into::into)),
    }
}

/// Parses `true`, `1`, `yes` or `on`, or their opposites, in any letter case.
pub fn parse_bool(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err(Error::invalid("expected true or false")),
    }
}

fn parse_number(text: &str) -> Result<u32> {
    text.parse().map_err(|_| Error::invalid(format!("expected a whole number from 0 to {}", u32::MAX)))
}

fn parse_positive_number(text: &str) -> Result<u32> {
    text.parse().map(NonZeroU32::get).map_err(|_| Error::invalid("expected a whole number above 0"))
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::from_secs(parse_positive_number(text)?.into()))
}

/// Parses a number of mebibytes, and returns it in bytes.
pub fn parse_mebibytes(text: &str) -> Result<usize> {
    Ok((parse_positive_number(text)? as usize).saturating_mul(1 << 20))
}

/// A host name, whatever case, scheme or port it was typed with.
fn parse_host(text: &str) -> Result<String> {
    let url = Url::parse(&format!("http://{}", text.rsplit("://").next().unwrap_or(text))).ok();
    url.filter(|url| url.path() == "/" && !text.contains('*'))
        .and_then(|url| url.host_str().map(str::to_owned))
        .ok_or_else(|| Error::invalid("expected exact host names such as mandate or mandate.internal"))
}

fn parse_socket_address(text: &str) -> Result<SocketAddr> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses.min().ok_or_else(|| Error::invalid("expected an address and port such as 127.0.0.1:8080"))
}

/// An origin as a browser spells it, whatever case or last `/` it was typed with.
fn parse_origin(text: &str) -> Result<String> {
    Url::parse(text)
        .ok()
        .filter(|url| url.has_host() && matches!(url.path(), "" | "/") && !text.contains('*'))
        .map(|url| format!("{}://{}", url.scheme(), url.authority()))
        .ok_or_else(|| Error::invalid("expected exact origins such as https://app.example.com"))
}

/// A scheme as a parsed URI spells it, whatever case or `://` it was typed with.
fn parse_scheme(text: &str) -> Result<String> {
    let name = text.trim_end_matches([':', '/']).to_lowercase();
    let is_scheme = Url::parse(&format!("{name}://host")).is_ok_and(|url| url.scheme() == name);
    is_scheme
        .then_some(name)
        .ok_or_else(|| Error::invalid("expected the names of schemes, such as cursor,vscode"))
}

fn parse_network(text: &str) -> Result<IpNet> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| Error::invalid("expected addresses or ranges such as 127.0.0.1 or 10.0.0.0/8"))
}
