//! Signing in: a password, then a one-time code if the account has them.

use std::time::Duration;

use diesel::prelude::*;
use mandate::{Conn, Error, Result, Secret, Site, Timestamp, UserId};

use super::{
    codes,
    login_throttle::{self, LoginSource},
    mirror, password,
    tables::{sign_ins, users},
    users::User,
};

/// How long a sign-in lasts.
pub(crate) const LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);
/// How long a first step, or a fresh sign-in, counts as proof that the owner is present.
pub(crate) const REAUTHENTICATION_WINDOW: Duration = Duration::from_secs(10 * 60);

/// What a browser keeps once its user has signed in.
pub(crate) struct SessionTokens {
    pub(crate) token: Secret,
    /// Marks the browser as one of the owner's.
    pub(crate) device: String,
}

/// Where the first step leads.
pub(crate) enum FirstFactorOutcome {
    Done(SessionTokens),
    /// The ticket that [`authenticate_with_code`] takes.
    NeedsCode(String),
}

/// The first step. An unknown address gets the same answer as a wrong password, for the same work.
pub(crate) async fn authenticate_with_password(
    site: &Site,
    source: LoginSource,
    email: String,
    password: Secret,
) -> Result<FirstFactorOutcome> {
    let address = source.address.clone();
    let (user, attempt, decoy_hash) = site
        .write_with_priority(move |conn, site| {
            let user = User::find_by_email(conn, &email)?;
            let attempt = login_throttle::count_password_attempt(conn, site, &source, &email, user.as_ref())?;
            Ok((user, attempt, mirror::find_any_password_hash(conn)?))
        })
        .await?;
    let wrong = || Error::forbidden("The email address or password is wrong.");
    let hash = user.as_ref().and_then(|user| user.password_hash.clone());
    let is_correct = password::verify_password(password, hash, decoy_hash).await?;
    let user = user
        .filter(|_| is_correct)
        .ok_or_else(wrong)
        .inspect_err(|_| tracing::info!(address, "a sign-in failed"))?;
    site.write_with_priority(move |conn, site| {
        attempt.refund(conn, site)?;
        site.lock_user(conn, &user.id)?;
        // The password may have changed while it was being checked.
        let now = User::get(conn, &user.id)?;
        if now.password_hash == user.password_hash {
            complete_first_factor(conn, site, &now)
        } else {
            Err(wrong())
        }
    })
    .await
}

/// Goes on with a user who has passed the first step, by password or through the provider.
pub(super) fn complete_first_factor(conn: &mut Conn, site: &Site, user: &User) -> Result<FirstFactorOutcome> {
    user.require_not_suspended()?;
    if user.has_codes() {
        let ticket = (
            &user.id,
            user.derive_credential_stamp(site).expose().to_owned(),
            site.now() + REAUTHENTICATION_WINDOW,
        );
        return site.signer().sign(&["first step"], &ticket).map(FirstFactorOutcome::NeedsCode);
    }
    complete_sign_in(conn, site, user).map(FirstFactorOutcome::Done)
}

/// The second step.
pub(crate) async fn authenticate_with_code(
    site: &Site,
    source: LoginSource,
    ticket: &str,
    code: Secret,
) -> Result<SessionTokens> {
    let stale = || Error::conflict("That took too long. Start again with your email address and password.");
    let ticket: Option<(UserId, String, Timestamp)> = site.signer().verify(&["first step"], ticket);
    let (id, stamp, _) = ticket.filter(|(.., until)| *until > site.now()).ok_or_else(stale)?;
    let signed_in = site.write_with_priority(move |conn, site| {
        site.lock_user(conn, &id)?;
        let user = User::get(conn, &id)?;
        user.derive_credential_stamp(site).matches(&stamp).then_some(()).ok_or_else(stale)?;
        user.require_not_suspended()?;
        let attempt = login_throttle::count_code_attempt(conn, site, &source, &user)?;
        // Returning an error would roll back the attempt count.
        if !codes::consume_code(conn, site, &user, &code)? {
            return Ok(None);
        }
        attempt.refund(conn, site)?;
        complete_sign_in(conn, site, &user).map(Some)
    });
    signed_in.await?.ok_or_else(|| Error::forbidden("The code is wrong, or was used before."))
}

fn complete_sign_in(conn: &mut Conn, site: &Site, user: &User) -> Result<SessionTokens> {
    user.record_audit_entry(conn, site, &user.caller(), "user.sign_in")?;
    create_session(conn, site, &user.id)
}

/// Signs in a user who has proved who they are.
pub(crate) fn create_session(conn: &mut Conn, site: &Site, id: &UserId) -> Result<SessionTokens> {
    let token = Secret::generate();
    diesel::insert_into(sign_ins::table)
        .values((
            sign_ins::hash.eq(token.hash().as_bytes()),
            sign_ins::user_id.eq(id),
            sign_ins::expires_at.eq(site.now() + LIFETIME),
        ))
        .execute(conn)?;
    Ok(SessionTokens { token, device: login_throttle::create_device_token(site, &User::get(conn, id)?)? })
}

/// Whose sign-in `token` is and when it began, if it still holds.
pub(crate) fn find_session(
    conn: &mut Conn,
    site: &Site,
    token: &Secret,
) -> Result<Option<(UserId, Timestamp)>> {
    find_session_at(conn, site.now(), token)
}

pub(super) fn find_session_at(
    conn: &mut Conn,
    now: Timestamp,
    token: &Secret,
) -> Result<Option<(UserId, Timestamp)>> {
    let hash = token.hash();
    let unexpired = sign_ins::table.find(hash.as_bytes()).filter(sign_ins::expires_at.gt(now));
    let live = unexpired.inner_join(users::table).filter(users::is_suspended.eq(false));
    let found = live.select((sign_ins::user_id, sign_ins::expires_at)).first(conn).optional()?;
    Ok(found.map(|(user, expires_at): (UserId, Timestamp)| (user, expires_at - LIFETIME)))
}

pub(crate) fn delete_session(conn: &mut Conn, token: &Secret) -> Result<()> {
    diesel::delete(sign_ins::table.find(token.hash().as_bytes())).execute(conn)?;
    Ok(())
}

/// Confirms that the owner is at a signed-in browser, before their credentials change: by their
/// password or, if they have none, by the sign-in being fresh.
pub(crate) async fn reauthenticate_user(
    site: &Site,
    source: LoginSource,
    token: Secret,
    password: Secret,
) -> Result<()> {
    let (user, started_at, attempt) = site
        .write_with_priority(move |conn, site| {
            let (id, started_at) =
                find_session(conn, site, &token)?.ok_or_else(|| Error::forbidden("Sign in again."))?;
            let user = User::get(conn, &id)?;
            user.require_local()?;
            let attempt =
                login_throttle::count_password_attempt(conn, site, &source, &user.email, Some(&user))?;
            Ok((user, started_at, attempt))
        })
        .await?;
    if !user.has_password() && site.now().since(started_at) > REAUTHENTICATION_WINDOW {
        return Err(Error::forbidden("Sign out and in again first, to confirm that it is you."));
    }
    if user.has_password() && !password::verify_password(password, user.password_hash, None).await? {
        return Err(Error::forbidden("Your current password is wrong."));
    }
    site.write_with_priority(move |conn, site| attempt.refund(conn, site)).await
}
