//! Whether agents can reach the MCP URL. The check asks only the site's own URL.

use std::fmt;

use reqwest::{Client, RequestBuilder, StatusCode, header};
use serde_json::{Value, json};

use super::fetch::{self, describe_request_error};
use crate::site::Site;

/// Who can connect.
#[derive(PartialEq)]
pub(crate) enum Reachability {
    /// Any agent, as far as the server can see.
    Open,
    /// Only agents that run on this machine or in its network.
    Local(&'static str),
    /// None, for this reason.
    Blocked(String),
}

impl fmt::Display for Reachability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open => f.write_str("Agents can reach the MCP URL."),
            Self::Local(place) => write!(
                f,
                "The MCP URL is local-only: agents that run {place} can reach it, but Claude on the web and \
                 ChatGPT cannot. For those, set MANDATE_URL to a public https address."
            ),
            Self::Blocked(cause) => write!(f, "Agents cannot connect: {cause}"),
        }
    }
}

/// What the settings alone tell.
pub(crate) fn infer_from_settings(site: &Site) -> Reachability {
    if !site.settings().agents {
        Reachability::Blocked("MANDATE_AGENTS is false.".to_owned())
    } else if !site.url().is_safe_for_tokens() {
        let url = site.url();
        Reachability::Blocked(format!(
            "{url} is plain http, which would expose their tokens. Use an https MANDATE_URL."
        ))
    } else if site.url().is_loopback() {
        Reachability::Local("on this computer")
    } else {
        Reachability::Open
    }
}

/// Sends an agent's initial requests to the site's URL, through any reverse proxy.
pub(crate) async fn check_reachability(site: &Site) -> Reachability {
    let expected = infer_from_settings(site);
    if matches!(expected, Reachability::Blocked(_)) {
        return expected;
    }
    if let Err(cause) = probe_endpoints(site).await {
        return Reachability::Blocked(cause);
    }
    let addresses = fetch::resolve_host(site.url().as_url()).await.unwrap_or_default();
    let private = !addresses.is_empty() && !addresses.iter().any(|address| fetch::is_public(address.ip()));
    if expected == Reachability::Open && private { Reachability::Local("in this network") } else { expected }
}

async fn probe_endpoints(site: &Site) -> Result<(), String> {
    let url = site.url();
    let client = fetch::create_client_builder(site.settings());
    let client =
        if url.is_loopback() { client.no_proxy() } else { client }.build().map_err(describe_request_error)?;

    let mcp = url.mcp();
    let request = client.post(&mcp).bearer_auth("reachability-check");
    let request = request.header(header::ACCEPT, "application/json, text/event-stream");
    let response = request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" })).send().await;
    let response = response.map_err(|error| {
        format!(
            "{mcp} was asked, and {}. Check that URL, and that the server is running.",
            describe_request_error(error)
        )
    })?;
    let challenge = response.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
    // Only a request that arrived with a token is told that its token is invalid.
    match (response.status(), challenge.unwrap_or_default()) {
        (StatusCode::UNAUTHORIZED, challenge) if challenge.contains("invalid_token") => {}
        (StatusCode::UNAUTHORIZED, challenge) if challenge.contains("resource_metadata") => {
            return Err("a proxy drops the Authorization header. Have it pass that header on.".to_owned());
        }
        (StatusCode::NOT_FOUND, _) if !url.prefix().is_empty() => {
            return Err(format!(
                "{mcp} answered 404. Have the proxy pass the path {} on to Mandate, and not strip it.",
                url.prefix()
            ));
        }
        (status, _) => {
            return Err(format!(
                "{mcp} answered {status} without Mandate's WWW-Authenticate challenge. Check MANDATE_URL, and \
                 that no proxy or firewall answers in its place or drops the Authorization header."
            ));
        }
    }

    let origin = url.as_url().origin().ascii_serialization();
    let prefix = url.prefix();
    let resource = url.join("/.well-known/oauth-protected-resource/mcp");
    check_discovery_document(&client, &resource, "resource", &mcp).await?;
    let server = format!("{origin}/.well-known/oauth-authorization-server{prefix}");
    check_discovery_document(&client, &server, "issuer", url.as_str()).await?;
    check_oauth_endpoint(&client, &url.join("/oauth/register")).await?;
    check_oauth_endpoint(&client, &url.join("/oauth/token")).await
}

/// Posts an empty request, which Mandate refuses with an OAuth error and no effect.
async fn check_oauth_endpoint(client: &Client, url: &str) -> Result<(), String> {
    let read = async {
        let (status, document) = fetch_json(client.post(url).body("")).await?;
        let is_refusal = status == StatusCode::BAD_REQUEST && document.get("error_description").is_some();
        is_refusal.then_some(()).ok_or(format!("it answered {status} without an OAuth error"))
    };
    read.await
        .map_err(|cause| format!("{url} was asked, and {cause}. Have the proxy pass on POST to /oauth/."))
}

/// The body is `null` if it is not JSON.
async fn fetch_json(request: RequestBuilder) -> Result<(StatusCode, Value), String> {
    let response = request.send().await.map_err(describe_request_error)?;
    let status = response.status();
    Ok((status, serde_json::from_slice(&fetch::read_limited_body(response).await?).unwrap_or_default()))
}

async fn check_discovery_document(
    client: &Client,
    url: &str,
    field: &str,
    expected: &str,
) -> Result<(), String> {
    let read = async {
        let (status, document) = fetch_json(client.get(url)).await?;
        let is_match = document.get(field).is_some_and(|value| value == expected);
        is_match.then_some(()).ok_or(format!("it answered {status} without this site's metadata"))
    };
    read.await.map_err(|cause| format!("{url} was asked, and {cause}. Have the proxy pass on /.well-known/."))
}
