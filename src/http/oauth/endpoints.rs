//! The endpoints that an agent calls by itself: registration, token and revocation.

use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    body::BoxBody,
    http::{StatusCode, header},
    web::{Bytes, Data, Payload},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{parse_parameters, require_safe_url};
use crate::{
    access::Permissions,
    error::{ErrorKind, Result},
    http::panel::{get_client_address_key, read_body, validate_host_and_path},
    oauth::{
        OAuthError, OAuthResult,
        authenticate::{ClientCredentials, authenticate_client},
        client, code,
        metadata::MAX_BYTES,
        reject_request, token, uri,
    },
    secret::Secret,
    site::Site,
};

/// `?` for an [`OAuthResult`].
macro_rules! try_oauth {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal)),
        }
    };
}

async fn read_request_body(request: &HttpRequest, site: &Site, body: Payload) -> Result<Bytes> {
    validate_host_and_path(request, site)?;
    require_safe_url(site)?;
    read_body(request, site, body.into_inner(), MAX_BYTES).await
}

/// Every failure takes the shape of RFC 6749, section 5.2.
fn build_response(success: StatusCode, outcome: OAuthResult<Value>) -> HttpResponse {
    match outcome {
        Ok(Ok(body)) => HttpResponse::build(success).json(body),
        Ok(Err(refusal)) if refusal.error == "invalid_client" => {
            let challenge = (header::WWW_AUTHENTICATE, r#"Basic realm="OAuth clients""#);
            HttpResponse::Unauthorized().insert_header(challenge).json(refusal)
        }
        Ok(Err(refusal)) => HttpResponse::BadRequest().json(refusal),
        Err(error) => {
            let code = match error.kind() {
                ErrorKind::Internal => "server_error",
                ErrorKind::TooMany | ErrorKind::Unavailable => "temporarily_unavailable",
                _ => "invalid_request",
            };
            let refusal = OAuthError::new(code, error.public_message().unwrap_or("Internal error"));
            error.error_response().set_body(BoxBody::new(json!(refusal).to_string()))
        }
    }
}

/// RFC 7591.
pub(super) async fn handle_registration(
    request: HttpRequest,
    site: Data<Site>,
    body: Payload,
) -> HttpResponse {
    let outcome = async {
        let body = read_request_body(&request, &site, body).await?;
        let address = get_client_address_key(&request, &site);
        let (client, secret) = try_oauth!(
            site.write_with_priority(move |conn, site| client::register_client(conn, site, &address, &body))
                .await?
        );
        let mut registered = json!({
            "client_id": client.id,
            "client_id_issued_at": site.now().millis() / 1000,
            "client_name": client.metadata.client_name,
            "redirect_uris": client.metadata.redirect_uris,
            "token_endpoint_auth_method": client.metadata.methods.first(),
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
        });
        if let Some((secret, fields)) = secret.zip(registered.as_object_mut()) {
            fields.insert("client_secret".into(), secret.expose().into());
            fields.insert("client_secret_expires_at".into(), 0.into());
        }
        Ok(Ok(registered))
    };
    build_response(StatusCode::CREATED, outcome.await)
}

/// What the client presents in the form, or as HTTP Basic (RFC 6749, section 2.3.1).
fn parse_client_credentials(request: &HttpRequest, form: &[u8]) -> Result<ClientCredentials> {
    let basic = || {
        let (scheme, encoded) =
            request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("basic").then_some(())?;
        let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let (id, secret) = pair.rsplit_once(':')?;
        let decode = |text: &str| {
            percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
        };
        Some((decode(id), decode(secret)))
    };
    let mut credentials: ClientCredentials = parse_parameters(form)?;
    if let Some((id, secret)) = basic() {
        credentials.client_id = Some(id);
        credentials.client_secret = Some(secret.into());
    }
    Ok(credentials)
}

#[derive(Deserialize)]
struct TokenRequest {
    grant_type: String,
    #[serde(default)]
    scope: String,
    code: Option<Secret>,
    code_verifier: Option<Secret>,
    redirect_uri: Option<String>,
    refresh_token: Option<Secret>,
    #[serde(default)]
    resource: Vec<String>,
}

/// OAuth 2.1, section 3.2.
pub(super) async fn handle_token_request(
    request: HttpRequest,
    site: Data<Site>,
    body: Payload,
) -> HttpResponse {
    let outcome = async {
        let body = read_request_body(&request, &site, body).await?;
        let grant: TokenRequest = parse_parameters(&body)?;
        let is_code_grant = match grant.grant_type.as_str() {
            "authorization_code" => true,
            "refresh_token" => false,
            _ => return reject_request("unsupported_grant_type", "Use authorization_code or refresh_token."),
        };
        let client = try_oauth!(
            authenticate_client(&site, parse_client_credentials(&request, &body)?, is_code_grant).await?
        );
        try_oauth!(uri::check_resources(site.url(), &grant.resource));
        let issued = site.write_with_priority(move |conn, site| {
            match (is_code_grant, grant.code, grant.code_verifier, grant.refresh_token) {
                (true, Some(code), Some(verifier), _) => {
                    code::redeem_code(conn, site, &client, &code, &verifier, grant.redirect_uri.as_deref())
                }
                (true, ..) => reject_request("invalid_request", "code and code_verifier are required."),
                (false, .., Some(token)) => {
                    token::refresh_tokens(conn, site, &client, token, &Permissions::from_scope(&grant.scope))
                }
                (false, ..) => reject_request("invalid_request", "refresh_token is required."),
            }
        });
        let tokens = try_oauth!(issued.await?);
        Ok(Ok(json!({
            "access_token": tokens.access.expose(),
            "token_type": "Bearer",
            "expires_in": token::ACCESS_LIFETIME.as_secs(),
            "refresh_token": tokens.refresh.expose(),
            "scope": tokens.scope.to_string(),
        })))
    };
    build_response(StatusCode::OK, outcome.await)
}

#[derive(Deserialize)]
struct RevocationRequest {
    token: Secret,
}

/// RFC 7009.
pub(super) async fn handle_revocation(request: HttpRequest, site: Data<Site>, body: Payload) -> HttpResponse {
    let outcome = async {
        let body = read_request_body(&request, &site, body).await?;
        let RevocationRequest { token } = parse_parameters(&body)?;
        let client =
            try_oauth!(authenticate_client(&site, parse_client_credentials(&request, &body)?, false).await?);
        site.write_with_priority(move |conn, site| token::revoke_token(conn, site, &client, &token)).await?;
        Ok(Ok(json!({})))
    };
    build_response(StatusCode::OK, outcome.await)
}
