//! Signing in and out. An agent's login is this same one.

use actix_web::{HttpResponse, web::Query};
use askama::Template;
use mandate::{
    Result, Secret,
    panel::{Form, NoFields, PageContext, UserContext},
};
use serde::Deserialize;

use super::session::{
    PENDING_LOGIN_COOKIE, SESSION_COOKIE, append_next_parameter, continue_sign_in, get_attempt_source,
};
use crate::accounts::{
    setup,
    sign_in::{self, FirstFactorOutcome},
};

/// Where to go after signing in.
#[derive(Deserialize)]
pub(super) struct RedirectQuery {
    next: Option<String>,
}

impl RedirectQuery {
    /// Only a path on this site: browsers read `//host` and `/\host` as another, and skip tabs.
    pub(super) fn path(&self) -> &str {
        let plain = |path: &str| path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        let is_local = |path: &&str| path.starts_with('/') && !path.starts_with("//") && plain(path);
        self.next.as_deref().filter(is_local).unwrap_or("/panel")
    }
}

#[derive(Template)]
#[template(path = "accounts/login.html")]
struct LoginPage<'a> {
    view: &'a PageContext,
    email: &'a str,
    next: &'a str,
    needs_setup: bool,
}

pub(super) async fn show_login_form(view: PageContext, next: Query<RedirectQuery>) -> Result<HttpResponse> {
    if view.signed_in().is_some() {
        return view.redirect(next.path());
    }
    let needs_setup = view.site().db().read(setup::is_needed).await?;
    view.render(&LoginPage { view: &view, email: "", next: next.path(), needs_setup })
}

#[derive(Deserialize)]
pub(super) struct LoginForm {
    email: String,
    password: Secret,
}

pub(super) async fn submit_password(
    mut view: PageContext,
    next: Query<RedirectQuery>,
    Form(form): Form<LoginForm>,
) -> Result<HttpResponse> {
    match sign_in::authenticate_with_password(
        view.site(),
        get_attempt_source(&view),
        form.email.clone(),
        form.password,
    )
    .await
    {
        Ok(step) => return continue_sign_in(&mut view, step, next.path()),
        Err(error) => view.show_error(error)?,
    }
    view.render(&LoginPage { view: &view, email: &form.email, next: next.path(), needs_setup: false })
}

#[derive(Template)]
#[template(path = "accounts/code.html")]
struct CodePage<'a> {
    view: &'a PageContext,
    next: &'a str,
}

pub(super) async fn show_code_form(view: PageContext, next: Query<RedirectQuery>) -> Result<HttpResponse> {
    view.render(&CodePage { view: &view, next: next.path() })
}

#[derive(Deserialize)]
pub(super) struct CodeForm {
    code: Secret,
}

pub(super) async fn submit_code(
    mut view: PageContext,
    next: Query<RedirectQuery>,
    Form(form): Form<CodeForm>,
) -> Result<HttpResponse> {
    let ticket = PENDING_LOGIN_COOKIE.get(view.get_request(), view.site()).unwrap_or_default();
    match sign_in::authenticate_with_code(view.site(), get_attempt_source(&view), &ticket, form.code).await {
        Ok(sign_in) => return continue_sign_in(&mut view, FirstFactorOutcome::Done(sign_in), next.path()),
        Err(error) => view.show_error(error)?,
    }
    show_code_form(view, next).await
}

pub(super) async fn sign_out(
    mut person: UserContext,
    next: Query<RedirectQuery>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    let token = person.get_session().clone();
    person.site().db().with_priority().write(move |conn| sign_in::delete_session(conn, &token)).await?;
    person.clear_cookie(&SESSION_COOKIE);
    person.redirect_with_notice(&append_next_parameter("/panel/login", next.path()), "You have signed out.")
}
