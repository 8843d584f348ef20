//! Single sign-on: the redirect to the OIDC provider, and its callback.

use actix_web::{HttpResponse, web::Query};
use mandate::{
    Error, Result, Secret, Timestamp, UserId,
    panel::{CookieSpec, Form, PageContext, UserContext},
};
use serde::{Deserialize, Serialize};

use super::{
    account::ReauthenticationForm,
    login::RedirectQuery,
    session::{continue_sign_in, get_attempt_source},
};
use crate::accounts::{oidc::AuthorizationFlow, sign_in::REAUTHENTICATION_WINDOW};

const OIDC_STATE_COOKIE: CookieSpec = CookieSpec { name: "oidc", lifetime: REAUTHENTICATION_WINDOW };

/// The signed login state, kept in a cookie during the redirect to the provider.
#[derive(Serialize, Deserialize)]
struct OidcLoginState {
    seed: String,
    next: String,
    /// The account to link, if this is not a sign-in.
    link: Option<UserId>,
    until: Timestamp,
}

async fn redirect_to_provider(
    mut view: PageContext,
    next: &str,
    link: Option<UserId>,
) -> Result<HttpResponse> {
    let site = view.site().clone();
    let seed = Secret::generate();
    let url = AuthorizationFlow { site: &site, seed: &seed }.start(get_attempt_source(&view)).await?;
    let login_state = OidcLoginState {
        seed: seed.expose().to_owned(),
        next: next.to_owned(),
        link,
        until: site.now() + REAUTHENTICATION_WINDOW,
    };
    view.set_cookie(&OIDC_STATE_COOKIE, site.signer().sign(&["oidc"], &login_state)?);
    view.redirect_to_url(&url)
}

pub(super) async fn start_oidc_login(view: PageContext, next: Query<RedirectQuery>) -> Result<HttpResponse> {
    redirect_to_provider(view, next.path(), None).await
}

pub(super) async fn link_identity(
    person: UserContext,
    Form(form): Form<ReauthenticationForm>,
) -> Result<HttpResponse> {
    super::account::reauthenticate_user(&person, form.current).await?;
    redirect_to_provider(PageContext::clone(&person), "/panel/account", Some(person.account().id.clone()))
        .await
}

#[derive(Deserialize)]
pub(super) struct CallbackQuery {
    code: Option<Secret>,
    state: Option<Secret>,
}

pub(super) async fn handle_callback(
    mut view: PageContext,
    Query(callback_query): Query<CallbackQuery>,
) -> Result<HttpResponse> {
    let site = view.site().clone();
    let expired_error =
        || Error::forbidden("That sign-in took too long, or was not started in this browser. Start again.");
    let login_state = OIDC_STATE_COOKIE
        .get(view.get_request(), &site)
        .and_then(|signed| site.signer().verify::<OidcLoginState>(&["oidc"], &signed));
    let login_state =
        login_state.filter(|login_state| login_state.until > site.now()).ok_or_else(expired_error)?;
    let (state, code) = callback_query
        .state
        .zip(callback_query.code)
        .ok_or_else(|| Error::forbidden("The provider did not sign you in."))?;
    let identity = AuthorizationFlow { site: &site, seed: &login_state.seed.into() }
        .finish(get_attempt_source(&view), &state, &code)
        .await?;
    view.clear_cookie(&OIDC_STATE_COOKIE);

    let Some(user) = login_state.link else {
        let step = site.write_with_priority(move |conn, site| identity.sign_in(conn, site)).await?;
        return continue_sign_in(&mut view, step, &login_state.next);
    };
    let person =
        view.get_user_context().filter(|person| person.account().id == user).ok_or_else(expired_error)?;
    person.write_with_user_lock(move |conn, site, me| identity.link(conn, site, &me.caller())).await?;
    view.redirect_with_notice(&login_state.next, "You can now use single sign-on.")
}
