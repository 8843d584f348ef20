//! One-time codes (TOTP, RFC 6238), and the recovery codes that stand in for them.

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, Result, Secret, SecretHash, Site, UserId, generate_id};
use totp_rs::Totp;

use super::{
    tables::{recovery_codes, users},
    users::{User, revoke_user_access},
};

const RECOVERY_CODE_COUNT: usize = 10;

/// A TOTP key that is not enabled yet.
pub(crate) struct TotpEnrollment(Totp);

impl TotpEnrollment {
    /// The key that is offered during one sign-in. It is derived from that, so reloading the page
    /// does not spoil a QR code that was already scanned.
    pub(crate) fn new(site: &Site, sign_in: &Secret, email: &str) -> Result<Self> {
        let seed = site.signer().derive(&["one-time codes", sign_in.expose()]).hash();
        let key: Vec<u8> = seed.as_bytes().iter().copied().take(20).collect();
        // A colon separates the two names in the app's label.
        let issuer = site.name().replace(':', " ");
        let account = email.replace(':', " ");
        let builder = totp_rs::Builder::new().with_secret(key).with_issuer(Some(issuer));
        Ok(Self(builder.with_account_name(account).build()?))
    }

    /// The key, for typing in.
    pub(crate) fn key(&self) -> String {
        self.0.secret().to_base32()
    }

    /// The `otpauth:` URL, for a QR code.
    pub(crate) fn url(&self) -> Result<String> {
        Ok(self.0.to_url()?)
    }
}

/// Lowercases `code` and removes everything but ASCII letters and digits.
fn normalize_code(code: &Secret) -> String {
    code.expose().to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}

/// The time step that `code` belongs to, if it is the present one or next to it.
fn find_time_step(totp: &Totp, site: &Site, code: &Secret) -> Option<i64> {
    let seconds = u64::try_from(site.now().millis() / 1000).ok()?;
    totp.check(&normalize_code(code), seconds)?.try_into().ok()
}

/// Reads a `key` in base32.
pub(crate) fn parse_totp_key(key: &str) -> Result<Totp> {
    let key = totp_rs::Secret::try_from_base32(key)?;
    Ok(totp_rs::Builder::new().with_secret(key).with_account_name("user").build()?)
}

/// Consumes a TOTP or recovery `code`. Returns whether it was valid.
pub(super) fn consume_code(conn: &mut Conn, site: &Site, user: &User, code: &Secret) -> Result<bool> {
    let Some(key) = &user.totp_secret else { return Ok(false) };
    let totp = parse_totp_key(key)?;
    let used = match find_time_step(&totp, site, code) {
        Some(step) => diesel::update(users::table.find(&user.id).filter(users::totp_step.lt(step)))
            .set(users::totp_step.eq(step))
            .execute(conn)?,
        None => {
            let hash = SecretHash::of(normalize_code(code));
            diesel::delete(recovery_codes::table.find((&user.id, hash.as_bytes()))).execute(conn)?
        }
    };
    Ok(used == 1)
}

/// Puts an offered key in force if `code` is from it, and ends the user's connections and sign-ins.
/// Returns the recovery codes, which cannot be read again.
pub(crate) fn enable_totp(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    enrollment: &TotpEnrollment,
    code: &Secret,
) -> Result<Vec<String>> {
    let step = find_time_step(&enrollment.0, site, code).ok_or_else(|| {
        Error::invalid("The code is wrong. Check your device's clock, and try the next code.")
    })?;
    let user = revoke_user_access(conn, site, by, by.id(), "one-time codes set up")?;
    user.require_local()?;
    if user.has_codes() {
        return Err(Error::conflict("One-time codes are on already. Turn them off first."));
    }
    let key = (users::totp_secret.eq(enrollment.key()), users::totp_step.eq(step));
    diesel::update(users::table.find(&user.id)).set(key).execute(conn)?;
    user.record_audit_entry(conn, site, by, "user.codes_on")?;
    (0..RECOVERY_CODE_COUNT).map(|_| add_recovery_code(conn, &user.id)).collect()
}

fn add_recovery_code(conn: &mut Conn, user: &UserId) -> Result<String> {
    let code = generate_id();
    let hash = SecretHash::of(&code);
    let row = (recovery_codes::user_id.eq(user), recovery_codes::hash.eq(hash.as_bytes()));
    diesel::insert_into(recovery_codes::table).values(row).execute(conn)?;
    Ok(code.as_bytes().chunks(4).map(String::from_utf8_lossy).collect::<Vec<_>>().join("-"))
}

/// Turns one-time codes off, and ends the user's connections and sign-ins.
pub(crate) fn disable_totp(conn: &mut Conn, site: &Site, by: &Caller, id: &UserId) -> Result<()> {
    let user = revoke_user_access(conn, site, by, id, "one-time codes turned off")?;
    user.require_local()?;
    diesel::update(users::table.find(id)).set(users::totp_secret.eq(None::<String>)).execute(conn)?;
    diesel::delete(recovery_codes::table.filter(recovery_codes::user_id.eq(id))).execute(conn)?;
    user.record_audit_entry(conn, site, by, "user.codes_off")
}

pub(crate) fn count_recovery_codes(conn: &mut Conn, id: &UserId) -> Result<i64> {
    Ok(recovery_codes::table.filter(recovery_codes::user_id.eq(id)).count().get_result(conn)?)
}
