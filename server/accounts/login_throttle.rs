//! Login rate limits that slow brute-force attempts without locking out the account's owner.
//!
//! A browser that has signed in before has a device token, and its attempts are counted separately.
//! Other attempts are counted by address and by account, and one address can consume only a small
//! part of an account's limit. Each attempt is counted before it is verified, so concurrent
//! attempts cannot exceed the limit.

use std::time::Duration;

use mandate::{Conn, Result, Site, Throttle, generate_id};

use super::users::{self, User};

const fn build_login_throttle(burst: u32, seconds: u64) -> Throttle {
    Throttle { subject: "sign-in attempts", burst, refill_interval: Duration::from_secs(seconds) }
}

const BY_ADDRESS: Throttle = build_login_throttle(100, 5);
const BY_CLIENT: Throttle = build_login_throttle(10, 60);
const BY_ACCOUNT: Throttle = build_login_throttle(100, 15);
const CODES: Throttle =
    Throttle { subject: "wrong codes", burst: 10, refill_interval: Duration::from_secs(5 * 60) };

/// The origin of a login attempt.
pub(crate) struct LoginSource {
    pub(crate) address: String,
    /// The browser's device token, unverified.
    pub(crate) device: Option<String>,
}

impl LoginSource {
    fn verify_device_token(&self, site: &Site, user: &User) -> Option<String> {
        site.signer().verify(&["device", user.derive_credential_stamp(site).expose()], self.device.as_ref()?)
    }
}

/// Returns a new device token, valid until the credentials of `user` change.
pub(super) fn create_device_token(site: &Site, user: &User) -> Result<String> {
    site.signer().sign(&["device", user.derive_credential_stamp(site).expose()], &generate_id())
}

/// A login attempt that has been counted.
pub(super) struct LoginAttempt(Vec<(Throttle, String)>);

impl LoginAttempt {
    fn consume(self, conn: &mut Conn, site: &Site) -> Result<Self> {
        self.0.iter().try_for_each(|(throttle, key)| throttle.consume_attempt(conn, site, key))?;
        Ok(self)
    }

    /// Refunds the attempt after it succeeded.
    pub(super) fn refund(&self, conn: &mut Conn, site: &Site) -> Result<()> {
        self.0.iter().try_for_each(|(throttle, key)| throttle.refund_attempt(conn, site, key))
    }
}

/// Counts a password attempt for `email`, whether or not there is such a user.
pub(super) fn count_password_attempt(
    conn: &mut Conn,
    site: &Site,
    source: &LoginSource,
    email: &str,
    user: Option<&User>,
) -> Result<LoginAttempt> {
    let address = &source.address;
    let email = users::normalize_email(email).unwrap_or_default();
    let counts = match user.and_then(|user| source.verify_device_token(site, user)) {
        Some(device) => vec![(BY_CLIENT, format!("device {device}"))],
        None => vec![
            (BY_ADDRESS, format!("address {address}")),
            (BY_CLIENT, format!("pair {address} {email}")),
            (BY_ACCOUNT, format!("account {email}")),
        ],
    };
    LoginAttempt(counts).consume(conn, site)
}

/// Counts a step of single sign-on, for which this server makes requests to the provider.
pub(super) fn count_oidc_attempt(conn: &mut Conn, site: &Site, source: &LoginSource) -> Result<()> {
    BY_ADDRESS.consume_attempt(conn, site, &format!("provider {}", source.address))
}

/// Counts a one-time code attempt. Only someone who has passed the first step gets this far.
pub(super) fn count_code_attempt(
    conn: &mut Conn,
    site: &Site,
    source: &LoginSource,
    user: &User,
) -> Result<LoginAttempt> {
    let whose = if source.verify_device_token(site, user).is_some() { "known" } else { "new" };
    LoginAttempt(vec![(CODES, format!("{whose} {}", user.derive_credential_stamp(site).expose()))])
        .consume(conn, site)
}
