//! The authorization code flow with an OpenID Connect provider, with PKCE, state and nonce.

use std::time::Duration;

use mandate::{Error, Result, Secret, Site};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata, CoreUserInfoClaims,
    },
};

use super::{
    identities::{EmailClaim, OidcIdentity},
    login_throttle::{self, LoginSource},
};
use crate::{config::get_config, http_client::build_http_client};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);

type OidcClient = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// One authorization flow. Its three secrets are derived from a seed that the browser keeps.
pub(crate) struct AuthorizationFlow<'a> {
    pub(crate) site: &'a Site,
    pub(crate) seed: &'a Secret,
}

impl AuthorizationFlow<'_> {
    fn derive_secret(&self, purpose: &str) -> String {
        self.site.signer().derive(&["oidc", purpose, self.seed.expose()]).expose().to_owned()
    }

    /// The URL at the provider to send the browser to.
    pub(crate) async fn start(&self, source: LoginSource) -> Result<String> {
        self.site
            .write_with_priority(move |conn, site| login_throttle::count_oidc_attempt(conn, site, &source))
            .await?;
        let (client, _) = discover_provider(self.site).await.map_err(log_and_mask_error)?;
        let state = CsrfToken::new(self.derive_secret("state"));
        let nonce = Nonce::new(self.derive_secret("nonce"));
        let verifier = PkceCodeVerifier::new(self.derive_secret("verifier"));
        let request = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce)
            .add_scope(Scope::new("email".to_owned()))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier));
        Ok(request.url().0.into())
    }

    /// Verifies `state`, exchanges `code`, and returns the authenticated identity.
    pub(crate) async fn finish(
        &self,
        source: LoginSource,
        state: &Secret,
        code: &Secret,
    ) -> Result<OidcIdentity> {
        if !state.matches(&self.derive_secret("state")) {
            return Err(Error::forbidden("That sign-in was not started in this browser. Start again."));
        }
        self.site
            .write_with_priority(move |conn, site| login_throttle::count_oidc_attempt(conn, site, &source))
            .await?;
        self.exchange_code(code).await.map_err(log_and_mask_error)
    }

    async fn exchange_code(&self, code: &Secret) -> Result<OidcIdentity> {
        let (client, http) = discover_provider(self.site).await?;
        let tokens = client
            .exchange_code(AuthorizationCode::new(code.expose().to_owned()))?
            .set_pkce_verifier(PkceCodeVerifier::new(self.derive_secret("verifier")))
            .request_async(&http)
            .await?;
        let id_token = tokens.id_token().ok_or_else(|| Error::internal("the provider sent no ID token"))?;
        // A token may have further audiences, as Zitadel's has the project. Then `azp` says whom it was issued to.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let claims = id_token.claims(&verifier, &Nonce::new(self.derive_secret("nonce")))?;
        let needs_authorized_party = claims.audiences().len() > 1;
        if claims.authorized_party().map_or(needs_authorized_party, |party| party != client.client_id()) {
            return Err(Error::internal(
                "the ID token's `azp` claim is missing, or is not MANDATE_OIDC_CLIENT_ID",
            ));
        }
        let trusts_email = get_config(self.site).oidc.as_ref().is_some_and(|oidc| oidc.trusts_email);
        let mut email =
            EmailClaim::new(claims.email(), trusts_email || claims.email_verified() == Some(true));
        // A provider may keep the address, or as Okta does only its verification, for its UserInfo endpoint.
        if !matches!(email, EmailClaim::Verified(_))
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            // Only a new account needs the address, so a failure here must not keep anyone else out.
            let info: Result<CoreUserInfoClaims, _> = request.request_async(&http).await;
            match info {
                Ok(info) if info.email().is_some() => {
                    email =
                        EmailClaim::new(info.email(), trusts_email || info.email_verified() == Some(true));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(error = %Error::from(error), "the provider's UserInfo could not be read")
                }
            }
        }
        Ok(OidcIdentity { issuer: claims.issuer().to_string(), subject: claims.subject().to_string(), email })
    }
}

/// Fails unless the provider answers, and the role for new users exists.
pub(crate) async fn check_provider(site: &Site) -> Result<()> {
    site.read(super::identities::check_new_user_role).await?;
    discover_provider(site).await.map(drop).map_err(|cause| {
        Error::unavailable(format!(
            "The provider's metadata cannot be used ({cause}). Check MANDATE_OIDC_ISSUER."
        ))
    })
}

/// Reads the provider's metadata and keys anew, so that a rotated key is never a surprise.
async fn discover_provider(site: &Site) -> Result<(OidcClient, reqwest::Client)> {
    let oidc =
        get_config(site).oidc.as_ref().ok_or_else(|| Error::internal("MANDATE_OIDC_ISSUER is not set"))?;
    let http = build_http_client(PROVIDER_TIMEOUT.min(site.settings().limits.body_time))?;
    let provider = CoreProviderMetadata::discover_async(IssuerUrl::new(oidc.issuer.clone())?, &http).await?;
    let methods = provider.token_endpoint_auth_methods_supported();
    let basic = methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
    let secret = oidc.client_secret.as_ref().map(|secret| ClientSecret::new(secret.expose().to_owned()));
    let client = CoreClient::from_provider_metadata(provider, ClientId::new(oidc.client_id.clone()), secret)
        .set_auth_type(if basic {
            openidconnect::AuthType::BasicAuth
        } else {
            openidconnect::AuthType::RequestBody
        })
        .set_redirect_uri(RedirectUrl::new(site.url().join("/panel/oidc/callback"))?);
    Ok((client, http))
}

fn log_and_mask_error(error: Error) -> Error {
    tracing::warn!(%error, "single sign-on failed");
    Error::unavailable("Single sign-on failed. Try again; the server's log has the cause.")
}
