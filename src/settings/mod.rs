//! Everything an operator can set, as a struct.

mod env;
mod retention;
mod url;

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use ipnet::IpNet;

use crate::{
    error::{Error, Result},
    secret::Secret,
};

pub use self::{
    env::{parse_bool, parse_mebibytes, read_env_variable},
    retention::{Retention, RetentionPeriod},
    url::{SiteUrl, is_loopback_host},
};

/// The settings of one server. Each field names its key in the environment, which only
/// [`Settings::from_env`] reads.
///
/// ```
/// let mut settings = mandate::Settings::default();
/// settings.url = Some("https://shop.example".parse()?);
/// settings.allowed_origins = vec!["https://app.shop.example".into()];
/// # Ok::<(), mandate::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `DATABASE_URL`: a SQLite path, or a `postgres://` URL.
    pub database_url: Secret,
    /// `MANDATE_LISTEN`: the address to listen on.
    pub listen: SocketAddr,
    /// `MANDATE_URL`: the public URL, if it is not the listen address.
    pub url: Option<SiteUrl>,
    /// `MANDATE_AGENTS`: whether `/mcp`, the OAuth endpoints and the Agents view exist.
    pub agents: bool,
    /// `MANDATE_CALLS_PER_MINUTE`: the limit for each connection; 0 disables it.
    pub calls_per_minute: u32,
    /// `MCP_ALLOWED_ORIGINS`: the exact `Origin` values that may call `/mcp`.
    pub allowed_origins: Vec<String>,
    /// `MANDATE_ALLOWED_HOSTS`: more host names to accept in `Host`, beside the URL's and loopback.
    pub allowed_hosts: Vec<String>,
    /// `MCP_HTTP_PUBLIC`: whether `/mcp` serves callers with no identity.
    pub http_public: bool,
    /// `MCP_DISCOVERY_PATHS`: the module paths that discovery is limited to.
    pub discovery_paths: Vec<String>,
    /// `MANDATE_SECRET`: signs what clients carry between calls, for a server with no database.
    pub secret: Option<Secret>,
    /// `MANDATE_TRUSTED_PROXIES`: the addresses whose `X-Forwarded-For` header counts.
    pub trusted_proxies: Vec<IpNet>,
    /// `MANDATE_REDIRECT_SCHEMES`: the private URI schemes that an agent may redirect to.
    pub redirect_schemes: Vec<String>,
    /// `MANDATE_REFRESH_GRACE_SECONDS`: how long a used refresh token remains valid.
    pub refresh_grace: Duration,
    /// `MANDATE_METRICS_TOKEN`: the bearer token that opens `/metrics`.
    pub metrics_token: Option<Secret>,
    /// `MANDATE_LOG_JSON`: whether the log is JSON, an object a line.
    pub log_json: bool,
    /// Lets client metadata documents come from this machine, over plain http. For tests.
    #[doc(hidden)]
    pub loopback_documents: bool,
    /// The limits on size, number and time.
    pub limits: Limits,
    /// How long the site's own rows are kept.
    pub retention: Retention,
}

/// What one client may ask of `/mcp` or stdio.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one HTTP body or stdio line.
    pub message_bytes: usize,
    /// Messages in one batch.
    pub batch: usize,
    /// Calls in flight for each connection.
    pub calls_in_flight: usize,
    /// Open streams for each connection.
    pub streams: usize,
    /// Running tasks for each connection.
    pub tasks: usize,
    /// `MANDATE_MEMORY_MIB`: bytes in the [memory budget](crate::MemoryBudget) of all users together.
    pub memory_bytes: usize,
    /// `MANDATE_USER_MEMORY_MIB`: the same for each user.
    pub user_memory_bytes: usize,
    /// The time that a body may take to arrive.
    pub body_time: Duration,
    /// `MANDATE_CALL_SECONDS`: the time that a call may take.
    pub call_time: Duration,
    /// The time that a task, or a call which waits for a person's answer, may take.
    pub task_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 4 << 20,
            batch: 64,
            calls_in_flight: 256,
            streams: 64,
            tasks: 64,
            memory_bytes: 512 << 20,
            user_memory_bytes: 128 << 20,
            body_time: Duration::from_secs(30),
            call_time: Duration::from_secs(60),
            task_time: Duration::from_secs(3600),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            database_url: "mandate.db".into(),
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            url: None,
            agents: true,
            calls_per_minute: 6000,
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            http_public: false,
            discovery_paths: Vec::new(),
            secret: None,
            trusted_proxies: Vec::new(),
            redirect_schemes: vec!["cursor".to_owned()],
            refresh_grace: Duration::from_secs(15 * 60),
            metrics_token: None,
            log_json: false,
            loopback_documents: false,
            limits: Limits::default(),
            retention: Retention::default(),
        }
    }
}

impl Settings {
    /// The site's public URL: [`Self::url`], or else the listen address.
    pub fn site_url(&self) -> Result<SiteUrl> {
        match &self.url {
            Some(url) => Ok(url.clone()),
            None if self.listen.ip().is_unspecified() => Err(Error::invalid(format!(
                "MANDATE_LISTEN is the wildcard address {}, so set MANDATE_URL to the site's public URL.",
                self.listen
            ))),
            None => format!("http://{}", self.listen).parse(),
        }
    }
}
