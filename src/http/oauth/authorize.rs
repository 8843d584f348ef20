//! The authorization endpoint: the consent view, and the person's answer to it.

use actix_web::{HttpRequest, HttpResponse, http::StatusCode};
use askama::Template;
use serde::Deserialize;

use super::{parse_parameters, require_safe_url};
use crate::{
    access::{Account, Permissions, Provenance},
    error::{Error, Result},
    http::{
        client::get_requested_site_url,
        panel::{Form, PageContext, PermissionCheckbox, UserContext, build_redirect, get_client_address_key},
    },
    oauth::{
        OAuthError,
        client::OAuthClient,
        code,
        connection::require_agent_access,
        consent, document,
        request::{AuthorizationRequest, ClientRedirect},
    },
};

#[derive(Template)]
#[template(path = "oauth/consent.html")]
struct ConsentPage<'a> {
    view: &'a PageContext,
    me: &'a Account,
    client: &'a OAuthClient,
    returns_to: String,
    choices: Vec<PermissionCheckbox>,
}

#[derive(Template)]
#[template(path = "oauth/refused.html")]
struct RefusedPage<'a> {
    view: &'a PageContext,
    refusal: &'a OAuthError,
    returns_to: String,
    link: String,
}

pub(super) async fn show_consent_page(http: HttpRequest, view: PageContext) -> Result<HttpResponse> {
    let site = view.site();
    require_safe_url(site)?;
    let request: AuthorizationRequest = parse_parameters(http.query_string().as_bytes())?;
    let client =
        document::resolve_client(site, &request.client_id, &get_client_address_key(&http, site)).await?;
    let callback = request.validate_redirect(site, client)?;
    if let Err(refusal) = request.validate_parameters(site) {
        let link = callback.build_error_url(&get_requested_site_url(&http, site.url()), &refusal);
        if callback.is_trusted() {
            return Ok(build_redirect(&link));
        }
        return render_refusal(&view, &http, &callback, &refusal, StatusCode::BAD_REQUEST);
    }
    let Some(user) = view.get_user_context() else { return view.redirect_to_login() };
    if let Err(error) = require_agent_access(user.account()) {
        let refusal = OAuthError::new("access_denied", error.to_string());
        return render_refusal(&view, &http, &callback, &refusal, StatusCode::FORBIDDEN);
    }

    let client = callback.client.clone();
    let scope = request.get_requested_permissions();
    let proposed = user
        .read(move |conn, site, me| consent::propose_permissions(conn, site, me, &client, &scope))
        .await?;
    view.render_with_external_redirect(&ConsentPage {
        view: &view,
        me: user.account(),
        client: &callback.client,
        returns_to: callback.host(),
        choices: PermissionCheckbox::build_all(&user, &proposed, &request.get_requested_permissions()),
    })
}

/// Renders `refusal` with a link back to the client, instead of redirecting automatically.
fn render_refusal(
    view: &PageContext,
    http: &HttpRequest,
    callback: &ClientRedirect,
    refusal: &OAuthError,
    status: StatusCode,
) -> Result<HttpResponse> {
    let link = callback.build_error_url(&get_requested_site_url(http, view.site().url()), refusal);
    let mut response = view.render(&RefusedPage { view, refusal, returns_to: callback.host(), link })?;
    *response.status_mut() = status;
    Ok(response)
}

#[derive(Deserialize)]
pub(super) struct ConsentForm {
    #[serde(default)]
    permission: Permissions,
    cancel: Option<String>,
}

/// Handles the consent form. It posts to the authorization URL, whose parameters are validated again.
pub(super) async fn submit_consent(
    http: HttpRequest,
    user: UserContext,
    Form(answer): Form<ConsentForm>,
) -> Result<HttpResponse> {
    require_safe_url(user.site())?;
    let request: AuthorizationRequest = parse_parameters(http.query_string().as_bytes())?;
    let issuer = get_requested_site_url(&http, user.site().url());
    let location = user.write_with_user_lock(move |conn, site, me| {
        let client = OAuthClient::find(conn, site, &request.client_id)?;
        let client = client.ok_or_else(|| Error::invalid("This agent is no longer registered here."))?;
        let callback = request.validate_redirect(site, client)?;
        if answer.cancel.is_some() {
            return Ok(
                callback.build_error_url(&issuer, &OAuthError::new("access_denied", "The user cancelled."))
            );
        }
        let challenge =
            request.validate_parameters(site).map_err(|refusal| Error::invalid(refusal.error_description))?;
        let code = code::issue_code(conn, site, me, &callback, challenge, &answer.permission)?;
        Ok(callback.build_url(&issuer, &[("code", code.expose())]))
    });
    Ok(build_redirect(&location.await?))
}
