//! The server's settings: the library's, and those for content, single sign-on, webhooks and TLS.

pub(crate) mod build;
pub(crate) mod database_location;
pub(crate) mod env_file;
pub(crate) mod stored_url;

use std::{
    ops::{Deref, DerefMut},
    path::PathBuf,
};

use mandate::{
    Error, Result, Secret, Settings, Site,
    settings::{RetentionPeriod, SiteUrl, is_loopback_host, parse_bool, parse_mebibytes, read_env_variable},
};
use url::Url;

pub(crate) use self::build::{BuildConfig, GitMode};

/// It dereferences to the library's [`Settings`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub(crate) library: Settings,
    /// `MANDATE_SITE_PUBLIC`: whether visitors who are not signed in see published pages.
    pub(crate) site_public: bool,
    /// `MANDATE_SYNC_DIR`: a content directory that is synced with what is published.
    pub(crate) sync_dir: Option<PathBuf>,
    pub(crate) project: ProjectOptions,
    pub(crate) build: Option<BuildConfig>,
    pub(crate) git_mode: GitMode,
    pub(crate) storage: Storage,
    pub(crate) oidc: Option<Oidc>,
    pub(crate) webhook: Option<Webhook>,
    pub(crate) tls: Option<Tls>,
}

/// What the operator says about a site's project, where its files do not.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProjectOptions {
    /// `--generator`
    pub(crate) generator: Option<String>,
    /// `MANDATE_BASE_PATH`: the path below which the built site is served.
    pub(crate) base_path: Option<String>,
    /// `MANDATE_LANGUAGES`: the default language, and then the others.
    pub(crate) languages: Vec<String>,
    /// `MANDATE_KIRBY_ACCOUNTS_DIR`
    pub(crate) kirby_accounts_dir: Option<PathBuf>,
    /// Whether published changes are written back to the project.
    pub(crate) is_synced: bool,
}

impl ProjectOptions {
    fn from_env() -> Result<Self> {
        let languages = read_text("MANDATE_LANGUAGES")?.unwrap_or_default();
        let languages =
            languages.split([',', ' ']).filter(|code| !code.is_empty()).map(str::to_lowercase).collect();
        let kirby_accounts_dir = read_text("MANDATE_KIRBY_ACCOUNTS_DIR")?.map(Into::into);
        Ok(Self {
            base_path: read_text("MANDATE_BASE_PATH")?,
            languages,
            kirby_accounts_dir,
            ..Self::default()
        })
    }
}

/// How much content is kept, and for how long.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    /// `MANDATE_USER_QUOTA_MIB`: what one user may store in change sets that are not published.
    pub(crate) user_quota_bytes: usize,
    /// `MANDATE_DISCARDED_RETENTION_DAYS`
    pub(crate) discarded_set_retention: RetentionPeriod,
    /// `MANDATE_REVISION_RETENTION_DAYS`: from when a published revision is replaced.
    pub(crate) revision_retention: RetentionPeriod,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            user_quota_bytes: 512 << 20,
            discarded_set_retention: RetentionPeriod::Days(90),
            revision_retention: RetentionPeriod::Forever,
        }
    }
}

impl Storage {
    fn from_env() -> Result<Self> {
        let defaults = Self::default();
        Ok(Self {
            user_quota_bytes: read_env_variable("MANDATE_USER_QUOTA_MIB", parse_mebibytes)?
                .unwrap_or(defaults.user_quota_bytes),
            discarded_set_retention: read_env_variable("MANDATE_DISCARDED_RETENTION_DAYS", str::parse)?
                .unwrap_or(defaults.discarded_set_retention),
            revision_retention: read_env_variable("MANDATE_REVISION_RETENTION_DAYS", str::parse)?
                .unwrap_or(defaults.revision_retention),
        })
    }
}

/// An OpenID Connect provider.
#[derive(Clone, Debug)]
pub(crate) struct Oidc {
    pub(crate) issuer: String,
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<Secret>,
    /// If set, an unknown user who signs in gets an account in this role.
    pub(crate) new_user_role: Option<String>,
    /// Whether an email address counts as verified, whatever the provider says of it.
    pub(crate) trusts_email: bool,
}

/// Where publishes are announced.
#[derive(Clone, Debug)]
pub(crate) struct Webhook {
    /// It is often a secret itself.
    pub(crate) url: Secret,
    /// `whsec_` and a key in base64. During a rotation there are several, separated by commas or spaces.
    pub(crate) secret: Secret,
}

/// PEM files.
#[derive(Clone, Debug)]
pub(crate) struct Tls {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

impl Config {
    pub(crate) fn from_env() -> Result<Self> {
        let webhook = read_pair("MANDATE_WEBHOOK_URL", "MANDATE_WEBHOOK_SECRET")?;
        let tls = read_pair("MANDATE_TLS_CERT", "MANDATE_TLS_KEY")?;
        Ok(Self {
            library: Settings::from_env()?,
            site_public: read_env_variable("MANDATE_SITE_PUBLIC", parse_bool)?.unwrap_or(false),
            sync_dir: read_text("MANDATE_SYNC_DIR")?.map(Into::into),
            project: ProjectOptions::from_env()?,
            build: BuildConfig::from_env()?,
            git_mode: read_env_variable("MANDATE_GIT_MODE", str::parse)?.unwrap_or_default(),
            storage: Storage::from_env()?,
            oidc: read_oidc()?,
            webhook: webhook.map(|(url, secret)| Webhook { url: url.into(), secret: secret.into() }),
            tls: tls.map(|(certificate, key)| Tls { certificate: certificate.into(), key: key.into() }),
        })
    }

    /// `MANDATE_URL`, or else the listen address, with `https` if the server has a certificate.
    pub(crate) fn resolve_site_url(&self) -> Result<SiteUrl> {
        let url = self.library.site_url()?;
        if self.url.is_none() && self.tls.is_some() {
            format!("https://{}", self.listen).parse()
        } else {
            Ok(url)
        }
    }
}

impl Deref for Config {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.library
    }
}

impl DerefMut for Config {
    fn deref_mut(&mut self) -> &mut Settings {
        &mut self.library
    }
}

/// The environment's `MANDATE_*` variables that are no setting, and so are probably misspelled.
pub(crate) fn list_unknown_variables() -> Vec<String> {
    // A test keeps this page in step with the keys that are read.
    const SETTINGS_PAGE: &str = include_str!("../../docs/settings.md");
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| name.starts_with("MANDATE_") && !SETTINGS_PAGE.contains(&format!("`{name}`")))
        .collect()
}

/// The [`Config`] that the server's site was opened with.
pub(crate) fn get_config(site: &Site) -> &Config {
    site.get_extension().expect("the server opens its site with its `Config`")
}

fn read_text(key: &str) -> Result<Option<String>> {
    read_env_variable(key, |text| Ok(text.to_owned()))
}

/// Reads two variables that must be set together.
fn read_pair(first_key: &str, second_key: &str) -> Result<Option<(String, String)>> {
    match (read_text(first_key)?, read_text(second_key)?) {
        (Some(first), Some(second)) => Ok(Some((first, second))),
        (None, None) => Ok(None),
        _ => Err(Error::invalid(format!("Set both {first_key} and {second_key}, or neither."))),
    }
}

fn read_oidc() -> Result<Option<Oidc>> {
    let Some((issuer, client_id)) = read_pair("MANDATE_OIDC_ISSUER", "MANDATE_OIDC_CLIENT_ID")? else {
        return Ok(None);
    };
    read_env_variable("MANDATE_OIDC_ISSUER", validate_issuer)?;
    let client_secret = read_text("MANDATE_OIDC_CLIENT_SECRET")?.map(Into::into);
    let new_user_role = read_text("MANDATE_OIDC_NEW_USER_ROLE")?;
    let trusts_email = read_env_variable("MANDATE_OIDC_TRUST_EMAIL", parse_bool)?.unwrap_or(false);
    Ok(Some(Oidc { issuer, client_id, client_secret, new_user_role, trusts_email }))
}

/// Requires https, except on loopback: the client secret is sent to the issuer, and its keys decide who signs in.
fn validate_issuer(text: &str) -> Result<()> {
    let is_local = |url: &Url| url.scheme() == "http" && url.host_str().is_some_and(is_loopback_host);
    let is_safe = Url::parse(text).is_ok_and(|url| url.scheme() == "https" || is_local(&url));
    is_safe
        .then_some(())
        .ok_or_else(|| Error::invalid("expected an https URL such as https://login.example.com"))
}
