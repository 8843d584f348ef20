//! The Account page: one's own password, one-time codes and single sign-on.

use actix_web::HttpResponse;
use askama::Template;
use mandate::{
    Account, Caller, Conn, Result, Secret, Site,
    panel::{Form, PageContext, UserContext},
};
use qrcode::{QrCode, render::svg};
use serde::Deserialize;

use super::session::{get_attempt_source, start_session};
use crate::{
    accounts::{
        codes::{self, TotpEnrollment},
        identities,
        password::PasswordHash,
        sign_in,
        users::{self, User},
    },
    config::get_config,
};

const SESSIONS_ENDED_NOTICE: &str = "Your agents' connections and your other sign-ins have ended.";

/// Reauthenticates the user with the `current` password, so that an unattended session is not enough.
pub(super) async fn reauthenticate_user(person: &UserContext, current: Option<Secret>) -> Result<()> {
    sign_in::reauthenticate_user(
        person.site(),
        get_attempt_source(person),
        person.get_session().clone(),
        current.unwrap_or_else(|| "".into()),
    )
    .await
}

/// Reauthenticates the user, then applies `change`, which ends all of their sessions.
async fn change_credentials<T: Send + 'static>(
    person: &mut UserContext,
    current: Option<Secret>,
    change: impl FnOnce(&mut Conn, &Site, &Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    reauthenticate_user(person, current).await?;
    apply_credential_change(person, change).await
}

/// Applies `change`, and starts a new session for this browser.
async fn apply_credential_change<T: Send + 'static>(
    person: &mut UserContext,
    change: impl FnOnce(&mut Conn, &Site, &Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let changed = person.write_with_user_lock(|conn, site, me| {
        Ok((change(conn, site, &me.caller())?, sign_in::create_session(conn, site, &me.id)?))
    });
    let (value, sign_in) = changed.await?;
    start_session(person, sign_in);
    Ok(value)
}

#[derive(Template)]
#[template(path = "accounts/account.html")]
struct AccountPage<'a> {
    view: &'a PageContext,
    me: &'a Account,
    user: User,
    recovery_codes: i64,
    linked: bool,
}

pub(super) async fn show_account(person: UserContext) -> Result<HttpResponse> {
    let found = person.read(|conn, _, Account { id, .. }| {
        Ok((User::get(conn, id)?, codes::count_recovery_codes(conn, id)?, identities::is_linked(conn, id)?))
    });
    let (user, recovery_codes, linked) = found.await?;
    let page = AccountPage { view: &person, me: person.account(), user, recovery_codes, linked };
    if get_config(person.site()).oidc.is_some() {
        person.render_with_external_redirect(&page)
    } else {
        person.render(&page)
    }
}

async fn respond_to_change(mut person: UserContext, outcome: Result<()>, done: &str) -> Result<HttpResponse> {
    match outcome {
        Ok(()) => {
            return person.redirect_with_notice("/panel/account", &format!("{done} {SESSIONS_ENDED_NOTICE}"));
        }
        Err(error) => person.show_error(error)?,
    }
    show_account(person).await
}

#[derive(Deserialize)]
pub(super) struct ReauthenticationForm {
    pub(super) current: Option<Secret>,
}

#[derive(Deserialize)]
pub(super) struct ChangePasswordForm {
    current: Option<Secret>,
    password: Secret,
}

pub(super) async fn change_password(
    mut person: UserContext,
    Form(form): Form<ChangePasswordForm>,
) -> Result<HttpResponse> {
    let outcome = async {
        // Only this step is throttled, so it comes before the work of hashing.
        reauthenticate_user(&person, form.current).await?;
        let hash = PasswordHash::new(form.password).await?;
        apply_credential_change(&mut person, |conn, site, me| {
            users::set_password(conn, site, me, me.id(), hash)
        })
        .await
    };
    let outcome = outcome.await;
    respond_to_change(person, outcome, "Your password has changed.").await
}

pub(super) async fn disable_codes(
    mut person: UserContext,
    Form(form): Form<ReauthenticationForm>,
) -> Result<HttpResponse> {
    let outcome = change_credentials(&mut person, form.current, |conn, site, me| {
        codes::disable_totp(conn, site, me, me.id())
    })
    .await;
    respond_to_change(person, outcome, "One-time codes are off.").await
}

pub(super) async fn unlink_identity(
    mut person: UserContext,
    Form(form): Form<ReauthenticationForm>,
) -> Result<HttpResponse> {
    let outcome = change_credentials(&mut person, form.current, identities::unlink_identity).await;
    respond_to_change(person, outcome, "Single sign-on is unlinked.").await
}

#[derive(Template)]
#[template(path = "accounts/codes.html")]
struct CodeEnrollmentPage<'a> {
    view: &'a PageContext,
    user: User,
    key: String,
    qr_code: String,
}

fn build_code_enrollment(person: &UserContext) -> Result<TotpEnrollment> {
    TotpEnrollment::new(person.site(), person.get_session(), &person.account().name)
}

pub(super) async fn show_code_enrollment(person: UserContext) -> Result<HttpResponse> {
    let user = person.read(|conn, _, me| User::get(conn, &me.id)).await?;
    if user.has_codes() {
        return person.redirect("/panel/account");
    }
    let offer = build_code_enrollment(&person)?;
    let qr_code = QrCode::new(offer.url()?)?.render::<svg::Color>().min_dimensions(220, 220).build();
    person.render(&CodeEnrollmentPage { view: &person, user, key: offer.key(), qr_code })
}

#[derive(Template)]
#[template(path = "accounts/recovery.html")]
struct RecoveryPage<'a> {
    view: &'a PageContext,
    codes: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct EnableCodesForm {
    current: Option<Secret>,
    code: Secret,
}

pub(super) async fn enable_codes(
    mut person: UserContext,
    Form(form): Form<EnableCodesForm>,
) -> Result<HttpResponse> {
    let offer = build_code_enrollment(&person)?;
    let enable = move |conn: &mut Conn, site: &Site, me: &Caller| {
        codes::enable_totp(conn, site, me, &offer, &form.code)
    };
    match change_credentials(&mut person, form.current, enable).await {
        Ok(codes) => return person.render(&RecoveryPage { view: &person, codes }),
        Err(error) => person.show_error(error)?,
    }
    show_code_enrollment(person).await
}
