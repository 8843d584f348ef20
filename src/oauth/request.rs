//! An authorization request (OAuth 2.1, section 4.1.1), and the way back to its client.

use serde::Deserialize;
use url::Url;

use super::{OAuthError, client::OAuthClient, uri};
use crate::{
    access::{Permissions, Provenance},
    error::{Error, Result},
    settings::SiteUrl,
    site::Site,
};

/// The request's parameters, unchecked.
#[derive(Deserialize)]
pub(crate) struct AuthorizationRequest {
    pub(crate) client_id: String,
    redirect_uri: Option<String>,
    response_type: Option<String>,
    code_challenge: Option<String>,
    code_challenge_method: Option<String>,
    state: Option<String>,
    scope: Option<String>,
    #[serde(default)]
    resource: Vec<String>,
}

/// A redirect URI that belongs to its client.
#[derive(Clone)]
pub(crate) struct ClientRedirect {
    pub(crate) client: OAuthClient,
    /// As the client spelled it.
    pub(super) uri: String,
    url: Url,
    state: Option<String>,
}

/// A PKCE challenge of the method S256.
pub(crate) struct PkceChallenge(pub(super) String);

impl AuthorizationRequest {
    /// Validates `redirect_uri` against `client`. Until this succeeds, errors must not be redirected.
    pub(crate) fn validate_redirect(&self, site: &Site, client: OAuthClient) -> Result<ClientRedirect> {
        let registered = client.metadata.redirect_uris.as_slice();
        let uri = match (&self.redirect_uri, registered) {
            (Some(uri), _) | (None, [uri]) => uri.clone(),
            (None, _) => return Err(Error::invalid("The agent's request has no redirect_uri.")),
        };
        let url = uri::parse_redirect_uri(&uri, &site.settings().redirect_schemes)
            .filter(|_| registered.iter().any(|registered| uri::redirect_matches(registered, &uri)))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "The agent's redirect_uri, {uri}, is not one that it has registered: {}.",
                    registered.join(", ")
                ))
            })?;
        Ok(ClientRedirect { client, uri, url, state: self.state.clone() })
    }

    /// Checks the rest of the request.
    pub(crate) fn validate_parameters(&self, site: &Site) -> Result<PkceChallenge, OAuthError> {
        if self.response_type.as_deref() != Some("code") {
            return Err(OAuthError::new("unsupported_response_type", "response_type must be code."));
        }
        uri::check_resources(site.url(), &self.resource)?;
        let challenge = self.code_challenge.as_deref().unwrap_or_default().trim_end_matches('=');
        let base64 = challenge.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if self.code_challenge_method.as_deref() != Some("S256") || challenge.len() != 43 || !base64 {
            let rule = "PKCE is required: send a code_challenge, with code_challenge_method S256.";
            return Err(OAuthError::new("invalid_request", rule));
        }
        Ok(PkceChallenge(challenge.to_owned()))
    }

    /// What the agent asks for, which may name anything. It only preselects and marks rows in the consent view.
    pub(crate) fn get_requested_permissions(&self) -> Permissions {
        Permissions::from_scope(self.scope.as_deref().unwrap_or_default())
    }
}

impl ClientRedirect {
    /// Where the browser returns to, for a person to judge.
    pub(crate) fn host(&self) -> String {
        match self.url.scheme() {
            "http" | "https" => self.url.authority().to_owned(),
            scheme => format!("{scheme}://{}", self.url.authority()),
        }
    }

    /// Whether the browser may be redirected without user confirmation. Anyone can register any
    /// website, which would otherwise make this site an open redirector.
    pub(crate) fn is_trusted(&self) -> bool {
        self.client.provenance == Provenance::Operator
            || self.url.scheme() != "https"
            || uri::is_loopback(&self.url)
    }

    /// The URL that carries `answer` to the client, with its state and the issuer (RFC 9207).
    pub(crate) fn build_url(&self, issuer: &SiteUrl, answer: &[(&str, &str)]) -> String {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .extend_pairs(answer)
            .extend_pairs(self.state.iter().map(|state| ("state", state)))
            .append_pair("iss", issuer.as_str());
        url.into()
    }

    /// The URL that carries a refusal to the client.
    pub(crate) fn build_error_url(&self, issuer: &SiteUrl, refusal: &OAuthError) -> String {
        self.build_url(issuer, &[("error", refusal.error), ("error_description", &refusal.error_description)])
    }
}
