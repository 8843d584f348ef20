//! [`PageContext`]: what every page needs to know of its request, and the ways to answer it.

use std::{
    fmt::{Display, Write},
    rc::Rc,
};

use actix_web::{
    FromRequest, HttpMessage, HttpRequest, HttpResponse, ResponseError,
    cookie_0_18::Cookie,
    dev::Payload,
    http::{
        StatusCode,
        header::{self, ContentType},
    },
    web::Data,
};
use askama::filters::Safe;
use futures_util::future::LocalBoxFuture;
use tokio::sync::OnceCell;

use super::{
    budget::{self, SignedInUser},
    cookies::{CookieSpec, NOTICE_COOKIE, VISITOR_COOKIE},
    login::{SignedIn, get_login},
    menu::Menu,
    stylesheet::STYLESHEET_PATH,
};
use crate::{
    access::Account,
    db::{Db, QueueKey},
    error::{Error, Result},
    http::client,
    memory::MemoryBudget,
    secret::Secret,
    site::Site,
};

/// One request for a page, by someone who may or may not be signed in. It is an extractor.
#[derive(Clone)]
pub struct PageContext {
    pub(super) request: HttpRequest,
    site: Site,
    pub(super) account: Option<Account>,
    /// What forms are bound to: the sign-in, or else a cookie of their own.
    pub(super) session: Secret,
    /// To be sent with the answer.
    pub(super) cookies: Vec<Cookie<'static>>,
    /// The result message of the last action, shown above the page.
    notice: Option<String>,
    status: StatusCode,
}

impl FromRequest for PageContext {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        Box::pin(Self::resolve(request.clone()))
    }
}

impl PageContext {
    /// Looks up who is signed in, once for all of a request's extractors.
    pub(super) async fn resolve(request: HttpRequest) -> Result<Self> {
        let site = get_site(&request)?;
        let found: Rc<OnceCell<_>> = Rc::clone(request.extensions_mut().get_or_insert_with(Rc::default));
        let signed_in = found.get_or_try_init(|| find_signed_in_account(&request, &site)).await?.clone();
        if let Some((account, _)) = &signed_in {
            request.extensions_mut().insert(SignedInUser(account.id.clone()));
        }
        Ok(Self::new(request, site, signed_in))
    }

    pub(super) fn new(request: HttpRequest, site: Site, signed_in: Option<(Account, Secret)>) -> Self {
        let mut cookies = Vec::new();
        let (account, session) = signed_in.unzip();
        let session =
            session.or_else(|| VISITOR_COOKIE.get(&request, &site).map(Secret::from)).unwrap_or_else(|| {
                let visit = Secret::generate();
                cookies.push(VISITOR_COOKIE.build_cookie(&site, visit.expose()));
                visit
            });
        let notice =
            NOTICE_COOKIE.get(&request, &site).and_then(|signed| site.signer().verify(&["notice"], &signed));
        cookies.extend(notice.as_ref().map(|_| NOTICE_COOKIE.build_removal_cookie(&site)));
        Self { request, site, account, session, cookies, notice, status: StatusCode::OK }
    }

    /// The site that the page belongs to.
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// The memory budget of the user who is signed in, or else of the visitor's address.
    pub fn get_memory_budget(&self) -> Result<MemoryBudget> {
        budget::get_request_budget(&self.request)
    }

    /// The site's database, for work that takes turns with that of other users and visitors.
    pub fn get_db(&self) -> Result<Db> {
        Ok(self.site.db().with_key(QueueKey::Principal(self.get_memory_budget()?.get_principal_hash())))
    }

    /// The HTTP request.
    pub fn get_request(&self) -> &HttpRequest {
        &self.request
    }

    /// The sender's address, as a key for a rate limit. It honours [`Settings::trusted_proxies`](crate::Settings::trusted_proxies).
    pub fn get_client_address(&self) -> String {
        get_client_address_key(&self.request, &self.site)
    }

    /// What forms are bound to: the session that the host's login reported, or else a cookie.
    pub fn get_session(&self) -> &Secret {
        &self.session
    }

    /// Binds the forms that are rendered from now on to `session`, when this request has started a new one.
    pub fn set_session(&mut self, session: Secret) {
        self.session = session;
    }

    /// Sets a cookie with the response.
    pub fn set_cookie(&mut self, cookie: &CookieSpec, value: impl Into<String>) {
        self.cookies.push(cookie.build_cookie(&self.site, value));
    }

    /// Removes a cookie with the response.
    pub fn clear_cookie(&mut self, cookie: &CookieSpec) {
        self.cookies.push(cookie.build_removal_cookie(&self.site));
    }

    /// Who is signed in, if anyone is.
    pub fn signed_in(&self) -> Option<&Account> {
        self.account.as_ref()
    }

    /// The link to `path`, under the path that the site is mounted at.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.site.url().prefix())
    }

    fn csrf_token(&self) -> Secret {
        let user = self.account.as_ref().map_or("", |account| account.id.as_str());
        self.site.signer().derive(&["form", user, self.session.expose()])
    }

    /// The hidden field that every form which posts must have.
    pub fn csrf(&self) -> Safe<String> {
        Safe(format!(r#"<input type="hidden" name="csrf" value="{}">"#, self.csrf_token().expose()))
    }

    /// Fails unless `token` is the value of that field. [`Form`](super::Form) does this by itself.
    pub fn check_csrf(&self, token: &str) -> Result<()> {
        let refusal = "This form is from another sign-in or another site. Go back, reload it, and try again.";
        self.csrf_token().matches(token).then_some(()).ok_or_else(|| Error::forbidden(refusal))
    }

    /// Shows `error` above the page that is rendered next, which gets its status, so that a form
    /// can be shown again with what was typed. An unexpected error is handed back.
    pub fn show_error(&mut self, error: Error) -> Result<()> {
        if error.public_message().is_none() {
            return Err(error);
        }
        self.status = error.status_code();
        self.notice = error.public_message().map(str::to_owned);
        Ok(())
    }

    /// Responds with a whole HTML `document`.
    pub fn render(&self, document: &impl Display) -> Result<HttpResponse> {
        let mut body = String::new();
        write!(body, "{document}")?;
        self.attach_cookies(HttpResponse::build(self.status).content_type(ContentType::html()).body(body))
    }

    /// Sends the browser on to `path` on this site.
    pub fn redirect(&self, path: &str) -> Result<HttpResponse> {
        self.redirect_to_url(&self.url(path))
    }

    /// Sends the browser on to `url`, which may be on another site.
    pub fn redirect_to_url(&self, url: &str) -> Result<HttpResponse> {
        self.attach_cookies(build_redirect(url))
    }

    /// Like [`Self::redirect`], and shows `notice` above the target page.
    pub fn redirect_with_notice(&self, path: &str, notice: &str) -> Result<HttpResponse> {
        // A cookie holds 4 KB.
        let notice: String = notice.chars().take(500).collect();
        let mut response = self.redirect(path)?;
        response.add_cookie_0_18(
            &NOTICE_COOKIE.build_cookie(&self.site, self.site.signer().sign(&["notice"], &notice)?),
        )?;
        Ok(response)
    }

    /// Sends the browser to the login, and afterwards back here.
    pub fn redirect_to_login(&self) -> Result<HttpResponse> {
        let here = match self.request.method().as_str() {
            "GET" | "HEAD" => self.here(),
            _ => "/panel",
        };
        Ok(build_redirect(&get_login(&self.request)?.get_login_url(&self.url(here))))
    }

    pub(super) fn attach_cookies(&self, mut response: HttpResponse) -> Result<HttpResponse> {
        self.cookies.iter().try_for_each(|cookie| response.add_cookie_0_18(cookie))?;
        Ok(response)
    }

    /// This request's path on the site, with its query.
    pub fn here(&self) -> &str {
        let target = self.request.uri().path_and_query().map_or("/", |target| target.as_str());
        target.strip_prefix(self.site.url().prefix()).filter(|path| path.starts_with('/')).unwrap_or(target)
    }

    /// For the layout: the notice, and whether it is of a failure.
    pub(in crate::http) fn notice(&self) -> Option<(&str, bool)> {
        Some((self.notice.as_deref()?, !self.status.is_success()))
    }

    /// For the layout: each section's label and link, and whether this page is in it.
    pub(in crate::http) fn navigation(&self) -> Vec<(&'static str, String, bool)> {
        let Some((menu, account)) = self.request.app_data::<Menu>().zip(self.account.as_ref()) else {
            return Vec::new();
        };
        let entries = menu.list_visible_entries(account);
        entries
            .map(|entry| (entry.label, self.url(entry.path), self.here().starts_with(entry.path)))
            .collect()
    }

    pub(in crate::http) fn get_logout_url(&self) -> Option<String> {
        get_login(&self.request).ok()?.get_logout_url()
    }

    pub(in crate::http) fn stylesheet(&self) -> String {
        self.url(&STYLESHEET_PATH)
    }
}

/// Returns the account that the host's login reports, with its session.
async fn find_signed_in_account(request: &HttpRequest, site: &Site) -> Result<Option<(Account, Secret)>> {
    let Some(SignedIn { user, session }) = get_login(request)?.find_session(request).await? else {
        return Ok(None);
    };
    let account = site.read(move |conn, site| site.account(conn, &user)).await?;
    // The user is already signed in, so a redirect to the login would loop.
    let account = account.ok_or_else(|| Error::forbidden("Your account has no access here."))?;
    Ok(Some((account, session)))
}

/// A 303, after which a browser does not post the form again.
pub(crate) fn build_redirect(location: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, location)).finish()
}

/// The key under which the limits on a request's sender are counted.
pub(crate) fn get_client_address_key(request: &HttpRequest, site: &Site) -> String {
    client::get_client_ip(request, &site.settings().trusted_proxies)
        .map(|address| address.to_string())
        .unwrap_or_default()
}

pub(super) fn get_site(request: &HttpRequest) -> Result<Site> {
    let site = request.app_data::<Data<Site>>().map(|site| site.get_ref().clone());
    site.ok_or_else(|| Error::internal("the Panel is mounted without its site"))
}
