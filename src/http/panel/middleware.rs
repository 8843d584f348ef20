//! Page middleware: the host check, security headers and error pages.

use std::fmt::Display;

use actix_web::{
    HttpRequest, HttpResponse, Route,
    body::BoxBody,
    dev::{ServiceRequest, ServiceResponse},
    http::{
        StatusCode,
        header::{self, HeaderValue},
    },
    middleware::{Next, from_fn},
};
use askama::Template;

use super::{PageContext, budget, page_context::get_site};
use crate::{
    error::{Error, Result},
    http::client,
    site::Site,
};

/// No script runs in the Panel, and nothing is loaded from elsewhere.
const PANEL_CSP: &str = "default-src 'none'; style-src 'self'; img-src 'self' data:; media-src 'self'; \
                      frame-src 'self'; base-uri 'none'; frame-ancestors 'none'; form-action 'self'";

impl PageContext {
    /// Like [`PageContext::render`], for a page whose form redirects to another site or to an app.
    /// Browsers apply `form-action` to every hop of that redirect, so the directive is omitted.
    pub fn render_with_external_redirect(&self, page: &impl Display) -> Result<HttpResponse> {
        let mut response = self.render(page)?;
        let policy = HeaderValue::from_static(PANEL_CSP.trim_end_matches("; form-action 'self'"));
        response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
        Ok(response)
    }
}

/// Fails if the `Host` header is not the site's, as in DNS rebinding, or if the target contains `%00`.
pub(crate) fn validate_host_and_path(request: &HttpRequest, site: &Site) -> Result<()> {
    if !client::get_host(request)
        .is_none_or(|host| site.url().admits_host(host, &site.settings().allowed_hosts))
    {
        return Err(Error::forbidden(
            "This site has another address. Its operator sets that in MANDATE_URL, and more in MANDATE_ALLOWED_HOSTS.",
        ));
    }
    if request.uri().path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Error::invalid("The address has a NUL character in it."));
    }
    Ok(())
}

pub(super) fn wrap_endpoint(route: Route) -> Route {
    route.wrap(from_fn(async |request: ServiceRequest, next: Next<BoxBody>| {
        match validate_host_and_path(request.request(), &get_site(request.request())?) {
            Ok(()) => next.call(request).await.map(budget::reserve_response_memory),
            Err(error) => Ok(request.error_response(error)),
        }
    }))
}

/// Makes a route a page of the Panel. A header that its handler sets is kept.
pub(crate) fn wrap_page(route: Route) -> Route {
    route.wrap(from_fn(apply_page_middleware))
}

async fn apply_page_middleware(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let site = get_site(request.request())?;
    let service_response = match validate_host_and_path(request.request(), &site) {
        Ok(()) => budget::reserve_response_memory(next.call(request).await?),
        Err(error) => request.error_response(error),
    };
    let (request, mut response) = service_response.into_parts();
    if let Some(error) = response.error().filter(|_| !response.status().is_redirection()) {
        let message = match error.as_error::<Error>() {
            Some(error) => error.public_message().map(str::to_owned),
            None => response.status().is_client_error().then(|| error.to_string()),
        };
        response = render_error_page(&request, &site, response.status(), message).await?;
    }

    let status = response.status();
    let is_retryable = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    let defaults = [
        (header::CONTENT_SECURITY_POLICY, PANEL_CSP, true),
        (header::CACHE_CONTROL, "no-store", true),
        (header::REFERRER_POLICY, "same-origin", true),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff", true),
        (header::STRICT_TRANSPORT_SECURITY, "max-age=31536000", site.url().is_https()),
        (header::RETRY_AFTER, if status.is_client_error() { "60" } else { "1" }, is_retryable),
    ];
    for (name, value, applies) in defaults {
        if applies && !response.headers().contains_key(&name) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
    }
    Ok(ServiceResponse::new(request, response))
}

#[derive(Template)]
#[template(path = "panel/error.html")]
struct ErrorPage<'a> {
    view: &'a PageContext,
    heading: &'a str,
    message: &'a str,
}

async fn render_error_page(
    request: &HttpRequest,
    site: &Site,
    status: StatusCode,
    message: Option<String>,
) -> Result<HttpResponse> {
    // The database may have caused a server error, so skip the session lookup.
    let resolved =
        if status.is_server_error() { None } else { PageContext::resolve(request.clone()).await.ok() };
    let view = resolved.unwrap_or_else(|| PageContext::new(request.clone(), site.clone(), None));
    let heading = match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        status if status.is_server_error() => "Something went wrong",
        _ => "That did not work",
    };
    let message = message.as_deref().unwrap_or("The server's log has the cause. Try again in a moment.");
    let mut response = view.render(&ErrorPage { view: &view, heading, message })?;
    *response.status_mut() = status;
    Ok(response)
}
