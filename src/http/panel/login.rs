//! A host app's own login, in front of consent and the Agents view.

use actix_web::HttpRequest;
use futures_util::future::LocalBoxFuture;

use crate::{
    access::UserId,
    error::{Error, Result},
    secret::Secret,
};

/// How a host app signs people in.
///
/// ```
/// use actix_web::{HttpMessage, HttpRequest};
/// use mandate::{Result, panel::{Login, SignedIn}};
///
/// /// What the host's own middleware has found.
/// struct Session { id: String, user: String }
///
/// struct ShopLogin;
///
/// impl Login for ShopLogin {
///     async fn signed_in(&self, request: &HttpRequest) -> Result<Option<SignedIn>> {
///         let extensions = request.extensions();
///         Ok(extensions.get::<Session>().map(|session| SignedIn::new(&*session.user, &*session.id)))
///     }
///
///     fn login_url(&self, return_to: &str) -> String {
///         let next: String = url::form_urlencoded::byte_serialize(return_to.as_bytes()).collect();
///         format!("/login?next={next}")
///     }
/// }
/// ```
pub trait Login: 'static {
    /// Who is signed in at the browser that sent `request`.
    fn signed_in(&self, request: &HttpRequest) -> impl Future<Output = Result<Option<SignedIn>>>;

    /// Where to send someone who is not signed in. `return_to` is a path on this host, with its
    /// query and not yet escaped, which the login should redirect to afterwards.
    fn login_url(&self, return_to: &str) -> String;

    /// Where the Panel's Sign out button posts to, with the field `csrf`. By default there is no button.
    /// On the consent view, `?next=` and the path to return to after the next sign-in are appended.
    fn logout_url(&self) -> Option<String> {
        None
    }
}

/// One user's sign-in at one browser.
#[derive(Clone, Debug)]
pub struct SignedIn {
    pub(super) user: UserId,
    pub(super) session: Secret,
}

impl SignedIn {
    /// `session` tells this sign-in from all others, as a session id does. Forms are bound to it,
    /// so they work from no other browser. It is never stored or shown.
    pub fn new(user: impl Into<UserId>, session: impl Into<Secret>) -> Self {
        Self { user: user.into(), session: session.into() }
    }
}

/// [`Login`], in a form that can be app data.
pub(super) trait AnyLogin {
    fn find_session<'a>(&'a self, request: &'a HttpRequest) -> LocalBoxFuture<'a, Result<Option<SignedIn>>>;
    fn get_login_url(&self, return_to: &str) -> String;
    fn get_logout_url(&self) -> Option<String>;
}

impl<L: Login> AnyLogin for L {
    fn find_session<'a>(&'a self, request: &'a HttpRequest) -> LocalBoxFuture<'a, Result<Option<SignedIn>>> {
        Box::pin(self.signed_in(request))
    }

    fn get_login_url(&self, return_to: &str) -> String {
        self.login_url(return_to)
    }

    fn get_logout_url(&self) -> Option<String> {
        self.logout_url()
    }
}

pub(super) fn get_login(request: &HttpRequest) -> Result<&dyn AnyLogin> {
    let login = request.app_data::<Box<dyn AnyLogin>>().map(AsRef::as_ref);
    login.ok_or_else(|| Error::internal("the route was not added through `Panel`"))
}
