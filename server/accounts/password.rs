//! Passwords, hashed on threads that neither serve HTTP nor write to the database. Mandate's own hashes are argon2id,
//! and Kirby's are bcrypt.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc},
};
use mandate::{Error, Result, Secret};
use tokio::sync::Semaphore;
use unicode_normalization::UnicodeNormalization;

const LENGTH_RANGE: std::ops::RangeInclusive<usize> = 8..=1024;

const BCRYPT_COST_RANGE: std::ops::RangeInclusive<u32> = 4..=16;

/// A hash takes 19 MiB, so only a few run at once, and their queue is bounded.
static RUNNING: Semaphore = Semaphore::const_new(2);
static ADMITTED: Semaphore = Semaphore::const_new(128);

/// What is stored in place of a password.
pub(crate) struct PasswordHash(pub(super) String);

impl PasswordHash {
    /// Hashes a new password, if it is long enough and can be typed into a form.
    pub(crate) async fn new(password: Secret) -> Result<Self> {
        if !LENGTH_RANGE.contains(&password.expose().chars().count()) {
            let (min_length, max_length) = LENGTH_RANGE.into_inner();
            return Err(Error::invalid(format!("A password needs {min_length} to {max_length} characters.")));
        }
        if password.expose().contains(char::is_control) {
            return Err(Error::invalid(
                "A password cannot have a tab, a line break or another control character.",
            ));
        }
        run_hash_job(move || {
            Ok(Self(Argon2::default().hash_password(&normalize_password(&password))?.to_string()))
        })
        .await
    }
}

/// Keyboards differ in how they encode an accented letter or a space.
fn normalize_password(password: &Secret) -> Vec<u8> {
    password.expose().nfkc().collect::<String>().into_bytes()
}

/// Whether `hash` is a bcrypt hash that takes at most a few seconds to verify.
pub(crate) fn is_bcrypt_hash(hash: &str) -> bool {
    hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| BCRYPT_COST_RANGE.contains(&parts.get_cost()))
}

/// Whether `password` has this `hash`. With no hash it is false.
///
/// Each algorithm that the site uses runs once, so the duration does not tell which accounts exist. `decoy_hash` is
/// any of the site's bcrypt hashes.
pub(super) async fn verify_password(
    password: Secret,
    hash: Option<String>,
    decoy_hash: Option<String>,
) -> Result<bool> {
    run_hash_job(move || {
        let bcrypt_hash = hash.as_ref().filter(|hash| is_bcrypt_hash(hash));
        let normalized = normalize_password(&password);
        let matches_argon2 = match hash.as_ref().filter(|_| bcrypt_hash.is_none()) {
            Some(hash) => {
                Argon2::default().verify_password(&normalized, &phc::PasswordHash::new(hash)?).is_ok()
            }
            None => Argon2::default().hash_password(&normalized).map(|_| false)?,
        };
        let matches_bcrypt = bcrypt_hash
            .or(decoy_hash.as_ref())
            .map(|hash| bcrypt::verify(password.expose(), hash))
            .transpose()?;
        Ok(matches_argon2 || bcrypt_hash.is_some() && matches_bcrypt == Some(true))
    })
    .await
}

async fn run_hash_job<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let busy = |_| Error::unavailable("Too many people are signing in. Try again in a moment.");
    let permits = (ADMITTED.try_acquire().map_err(busy)?, RUNNING.acquire().await?);
    tokio::task::spawn_blocking(move || {
        // Held here, since the work goes on when its caller has gone.
        let _permits = permits;
        work()
    })
    .await?
}
