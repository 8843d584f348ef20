//! Client authentication at the token and revocation endpoints.

use std::time::Duration;

use diesel::prelude::*;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{
    OAuthResult, client::OAuthClient, fetch::fetch_document, metadata::ClientAuthMethod,
    refusal::reject_request, tables::clients, throttle::Throttle, uri,
};
use crate::{
    error::{ErrorKind, Result, log},
    secret::Secret,
    site::Site,
};

const KEY_FETCHES: Throttle =
    Throttle { subject: "key fetches", burst: 10, refill_interval: Duration::from_secs(10) };
/// An assertion works once. It is remembered for longer than it may be valid.
const ASSERTIONS: Throttle =
    Throttle { subject: "uses", burst: 1, refill_interval: Duration::from_secs(2 * 3600) };
const ASSERTION_SECONDS: i64 = 3600;
const CLOCK_SKEW_SECONDS: i64 = 60;

/// What a client presents.
#[derive(Deserialize)]
pub(crate) struct ClientCredentials {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<Secret>,
    client_assertion: Option<Secret>,
}

#[derive(Deserialize)]
struct AssertionClaims {
    iss: String,
    sub: String,
    aud: Value,
    exp: i64,
    nbf: Option<i64>,
    jti: Option<String>,
}

/// Returns the client if `credentials` are valid. `renew_keys` refetches its key set even if a stored key matches.
pub(crate) async fn authenticate_client(
    site: &Site,
    credentials: ClientCredentials,
    renew_keys: bool,
) -> OAuthResult<OAuthClient> {
    let assertion = credentials.client_assertion.as_ref().map(Secret::expose);
    let subject = || jsonwebtoken::dangerous::insecure_decode_claims::<AssertionClaims>(assertion?).ok();
    let Some(id) = credentials.client_id.or_else(|| Some(subject()?.sub)).filter(|id| !id.contains('\0'))
    else {
        return reject_request("invalid_client", "client_id is missing.");
    };
    let Some(client) = site.read(move |conn, site| OAuthClient::find(conn, site, &id)).await? else {
        return reject_request("invalid_client", "This client is not registered here.");
    };
    let allows = |method| client.metadata.methods.contains(&method);
    let is_authenticated = match (assertion, credentials.client_secret, &client.secret_hash) {
        (Some(jwt), ..) => {
            allows(ClientAuthMethod::PrivateKeyJwt)
                && validate_assertion(site, &client, jwt, renew_keys).await?
        }
        (None, Some(secret), Some(hash)) => secret.hash().as_bytes() == hash,
        _ => allows(ClientAuthMethod::None),
    };
    if is_authenticated {
        Ok(Ok(client))
    } else {
        reject_request("invalid_client", "The client's secret or assertion is missing or wrong.")
    }
}

/// Whether `jwt` is a fresh assertion by `client` for this site (RFC 7523, section 3).
async fn validate_assertion(site: &Site, client: &OAuthClient, jwt: &str, renew_keys: bool) -> Result<bool> {
    let Ok(header) = jsonwebtoken::decode_header(jwt) else { return Ok(false) };
    let fetched = client.fetched_keys.as_deref().map(serde_json::from_str).transpose()?;
    let stored = client.metadata.jwks.clone().or(fetched);
    let mut claims = stored.and_then(|keys| verify_signature(&keys, &header, jwt));
    if (renew_keys || claims.is_none())
        && let Some(keys) = fetch_keys(site, client).await?
    {
        claims = verify_signature(&keys, &header, jwt);
    }
    let Some(claims) = claims.filter(|claims| claims.are_valid(site, client)) else { return Ok(false) };
    // Without an id it is known by what was signed, since anyone can turn one ECDSA signature into another.
    let signed = jwt.rsplit_once('.').map_or(jwt, |(signed, _)| signed);
    let name = format!("{}\n{}", client.id, claims.jti.as_deref().unwrap_or(signed));
    try_consume_attempt(site, &ASSERTIONS, name).await
}

fn verify_signature(keys: &Value, header: &Header, jwt: &str) -> Option<AssertionClaims> {
    // The claims are checked on the site's own clock.
    let mut validation = Validation::new(header.alg);
    validation.validate_exp = false;
    validation.validate_aud = false;
    let keys = keys.get("keys")?.as_array()?.iter().filter_map(|key| Jwk::deserialize(key).ok());
    keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
        .take(8)
        .filter_map(|key| DecodingKey::from_jwk(&key).ok())
        // A symmetric key in a public key set is known to everyone.
        .filter(|key| key.family() != AlgorithmFamily::Hmac)
        .find_map(|key| Some(jsonwebtoken::decode(jwt, &key, &validation).ok()?.claims))
}

impl AssertionClaims {
    fn are_valid(&self, site: &Site, client: &OAuthClient) -> bool {
        let now = site.now().millis() / 1000;
        let is_site_audience = |audience: &Value| {
            let paths = ["", "/oauth/token", "/oauth/revoke"];
            audience.as_str().is_some_and(|text| uri::is_site_url(site.url(), text, &paths))
        };
        self.iss == client.id
            && self.sub == client.id
            && self
                .aud
                .as_array()
                .map_or_else(|| is_site_audience(&self.aud), |all| all.iter().any(is_site_audience))
            && (now - CLOCK_SKEW_SECONDS..=now + ASSERTION_SECONDS + CLOCK_SKEW_SECONDS).contains(&self.exp)
            && self.nbf.is_none_or(|start| start <= now + CLOCK_SKEW_SECONDS)
    }
}

async fn fetch_keys(site: &Site, client: &OAuthClient) -> Result<Option<Value>> {
    let Some(Ok(url)) = client.metadata.jwks_uri.as_deref().map(Url::parse) else { return Ok(None) };
    if !try_consume_attempt(site, &KEY_FETCHES, client.id.clone()).await? {
        return Ok(None);
    }
    let fetched = fetch_document(site.settings(), &url).await;
    let keys =
        fetched.and_then(|(json, _)| serde_json::from_slice::<Value>(&json).map_err(|e| e.to_string()));
    let Ok(keys) = keys.inspect_err(|cause| log!(warn, %url, cause, "a client's keys were not fetched"))
    else {
        return Ok(None);
    };
    let store = diesel::update(clients::table.find((site.key().to_owned(), client.id.clone())));
    let store = store.set(clients::fetched_keys.eq(keys.to_string()));
    site.db().with_priority().write(move |conn| Ok(store.execute(conn)?)).await?;
    Ok(Some(keys))
}

async fn try_consume_attempt(site: &Site, throttle: &'static Throttle, key: String) -> Result<bool> {
    match site.write_with_priority(move |conn, site| throttle.consume_attempt(conn, site, &key)).await {
        Err(error) if error.kind() == ErrorKind::TooMany => Ok(false),
        counted => counted.map(|()| true),
    }
}
