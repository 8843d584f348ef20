//! The metadata by which an agent that knows only the MCP URL finds everything else.

use actix_web::{
    HttpRequest,
    web::{Data, Json},
};
use serde_json::{Value, json};

use crate::{
    error::Result,
    http::{client::get_requested_site_url, panel::validate_host_and_path},
    oauth::metadata::ClientAuthMethod,
    site::Site,
};

const SIGNING_ALGORITHMS: [&str; 4] = ["RS256", "PS256", "ES256", "EdDSA"];

fn list_scopes(site: &Site) -> Vec<&str> {
    site.permissions().iter().map(|info| info.permission.as_str()).collect()
}

/// RFC 9728.
pub(super) async fn get_resource_metadata(request: HttpRequest, site: Data<Site>) -> Result<Json<Value>> {
    validate_host_and_path(&request, &site)?;
    let url = get_requested_site_url(&request, site.url());
    Ok(Json(json!({
        "resource": url.mcp(),
        "resource_name": site.name(),
        "authorization_servers": [url.as_str()],
        "scopes_supported": list_scopes(&site),
        "bearer_methods_supported": ["header"],
    })))
}

/// RFC 8414.
pub(super) async fn get_server_metadata(request: HttpRequest, site: Data<Site>) -> Result<Json<Value>> {
    validate_host_and_path(&request, &site)?;
    let url = get_requested_site_url(&request, site.url());
    Ok(Json(json!({
        "issuer": url.as_str(),
        "authorization_endpoint": url.join("/oauth/authorize"),
        "token_endpoint": url.join("/oauth/token"),
        "registration_endpoint": url.join("/oauth/register"),
        "revocation_endpoint": url.join("/oauth/revoke"),
        "scopes_supported": list_scopes(&site),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ClientAuthMethod::ALL,
        "token_endpoint_auth_signing_alg_values_supported": SIGNING_ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": ClientAuthMethod::ALL,
        "revocation_endpoint_auth_signing_alg_values_supported": SIGNING_ALGORITHMS,
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": true,
    })))
}
