//! The server's own sign-ins, as the library's [`Login`], and their cookies.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use mandate::{
    Result, Secret, Site,
    panel::{CookieSpec, Login, PageContext, SignedIn},
};

use crate::accounts::{
    login_throttle::LoginSource,
    sign_in::{self, FirstFactorOutcome, SessionTokens},
};

pub(super) const SESSION_COOKIE: CookieSpec = CookieSpec { name: "sign_in", lifetime: sign_in::LIFETIME };
pub(super) const PENDING_LOGIN_COOKIE: CookieSpec =
    CookieSpec { name: "first_step", lifetime: sign_in::REAUTHENTICATION_WINDOW };
const DEVICE_COOKIE: CookieSpec = CookieSpec { name: "device", lifetime: Duration::from_hours(365 * 24) };

pub(in crate::panel) struct SessionLogin {
    site: Site,
}

impl SessionLogin {
    pub(in crate::panel) fn new(site: &Site) -> Self {
        Self { site: site.clone() }
    }
}

impl Login for SessionLogin {
    async fn signed_in(&self, request: &HttpRequest) -> Result<Option<SignedIn>> {
        let Some(token) = SESSION_COOKIE.get(request, &self.site).map(Secret::from) else { return Ok(None) };
        self.site
            .read(move |conn, site| {
                Ok(sign_in::find_session(conn, site, &token)?.map(|(user, _)| SignedIn::new(user, token)))
            })
            .await
    }

    fn login_url(&self, return_to: &str) -> String {
        let prefix = self.site.url().prefix();
        let next = return_to.strip_prefix(prefix).unwrap_or(return_to);
        format!("{prefix}{}", append_next_parameter("/panel/login", next))
    }

    fn logout_url(&self) -> Option<String> {
        Some(format!("{}/panel/logout", self.site.url().prefix()))
    }
}

pub(super) fn append_next_parameter(path: &str, next: &str) -> String {
    format!("{path}?next={}", url::form_urlencoded::byte_serialize(next.as_bytes()).collect::<String>())
}

/// What the sign-in limits count a request under.
pub(super) fn get_attempt_source(view: &PageContext) -> LoginSource {
    LoginSource {
        address: view.get_client_address(),
        device: DEVICE_COOKIE.get(view.get_request(), view.site()),
    }
}

/// Gives the browser the cookies of a new sign-in.
pub(super) fn start_session(view: &mut PageContext, SessionTokens { token, device }: SessionTokens) {
    view.set_cookie(&SESSION_COOKIE, token.expose());
    view.set_cookie(&DEVICE_COOKIE, device);
    view.clear_cookie(&PENDING_LOGIN_COOKIE);
    view.set_session(token);
}

/// Redirects to the next step of signing in, or after the last one to `next`.
pub(super) fn continue_sign_in(
    view: &mut PageContext,
    step: FirstFactorOutcome,
    next: &str,
) -> Result<HttpResponse> {
    match step {
        FirstFactorOutcome::Done(sign_in) => {
            start_session(view, sign_in);
            view.redirect(next)
        }
        FirstFactorOutcome::NeedsCode(ticket) => {
            view.set_cookie(&PENDING_LOGIN_COOKIE, ticket);
            view.redirect(&append_next_parameter("/panel/login/code", next))
        }
    }
}
