//! The Panel's cookies.

use std::time::Duration;

use actix_web::{
    HttpRequest,
    cookie_0_18::{Cookie, SameSite, time},
};

use crate::site::Site;

/// One kind of cookie. It is `HttpOnly` and `SameSite=Lax`, and over https `Secure` with the prefix `__Host-`.
pub struct CookieSpec {
    /// Its name, after `mandate_`.
    pub name: &'static str,
    /// Its `Max-Age`.
    pub lifetime: Duration,
}

impl CookieSpec {
    /// Over https, the prefix keeps a sibling domain or a plain-http page from planting the cookie.
    fn full_name(&self, site: &Site) -> String {
        format!("{}mandate_{}", if site.url().is_https() { "__Host-" } else { "" }, self.name)
    }

    /// Its value in `request`.
    pub fn get(&self, request: &HttpRequest, site: &Site) -> Option<String> {
        let name = self.full_name(site);
        // Another app on this host may have set cookies that do not parse.
        let lines = request.headers().get_all(actix_web::http::header::COOKIE);
        let mut cookies =
            lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes()))).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }

    /// `SameSite=Lax`, as an agent sends the browser to consent from another site.
    pub(super) fn build_cookie(&self, site: &Site, value: impl Into<String>) -> Cookie<'static> {
        Cookie::build((self.full_name(site), value.into()))
            .path("/")
            .http_only(true)
            .secure(site.url().is_https())
            .same_site(SameSite::Lax)
            .max_age(self.lifetime.try_into().unwrap_or(time::Duration::MAX))
            .build()
    }

    pub(super) fn build_removal_cookie(&self, site: &Site) -> Cookie<'static> {
        let mut cookie = self.build_cookie(site, "");
        cookie.make_removal();
        cookie
    }
}

/// Binds the CSRF tokens of an anonymous visitor to their browser.
pub(super) const VISITOR_COOKIE: CookieSpec =
    CookieSpec { name: "visit", lifetime: Duration::from_secs(14 * 24 * 3600) };
/// Carries a notice across a redirect.
pub(super) const NOTICE_COOKIE: CookieSpec = CookieSpec { name: "notice", lifetime: Duration::from_secs(60) };
