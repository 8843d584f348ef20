//! What a client says of itself (RFC 7591, section 2), cut down to what is used here.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{OAuthError, uri};
use crate::{secret::Secret, settings::Settings};

/// The most bytes that a client's metadata or key set may have.
pub(crate) const MAX_BYTES: usize = 32 << 10;
const MAX_NAME_CHARS: usize = 80;

/// A way for a client to authenticate at the token endpoint.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClientAuthMethod {
    None,
    ClientSecretBasic,
    ClientSecretPost,
    PrivateKeyJwt,
}

impl ClientAuthMethod {
    pub(crate) const ALL: [Self; 4] =
        [Self::None, Self::ClientSecretBasic, Self::ClientSecretPost, Self::PrivateKeyJwt];

    pub(super) fn uses_secret(self) -> bool {
        matches!(self, Self::ClientSecretBasic | Self::ClientSecretPost)
    }
}

/// Metadata as it arrives. Fields and grant types that mean nothing here are ignored.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub(super) struct MetadataDocument {
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<Secret>,
    pub(super) client_name: Option<String>,
    redirect_uris: Option<Vec<String>>,
    grant_types: Option<Vec<String>>,
    token_endpoint_auth_method: Option<Value>,
    token_endpoint_auth_methods_supported: Option<Vec<Value>>,
    jwks: Option<Value>,
    jwks_uri: Option<String>,
}

/// Metadata that has been checked.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClientMetadata {
    pub(crate) client_name: String,
    pub(crate) redirect_uris: Vec<String>,
    /// Never empty; the client's preference comes first.
    pub(crate) methods: Vec<ClientAuthMethod>,
    pub(super) jwks: Option<Value>,
    pub(super) jwks_uri: Option<String>,
}

fn build_metadata_error(description: impl Into<String>) -> OAuthError {
    OAuthError::new("invalid_client_metadata", description)
}

impl MetadataDocument {
    pub(super) fn parse(json: &[u8]) -> Result<Self, OAuthError> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        serde_json::from_slice(json).map_err(|error| {
            build_metadata_error(format!(
                "The metadata is not a JSON object with fields such as redirect_uris: {error}."
            ))
        })
    }

    /// Returns the metadata that both the client and this server support. A public document
    /// cannot contain a secret, so `allows_secret` is false for one.
    pub(super) fn validate_metadata(
        &self,
        settings: &Settings,
        allows_secret: bool,
    ) -> Result<ClientMetadata, OAuthError> {
        let lacks_code_grant =
            |grants: &Vec<String>| !grants.iter().any(|grant| grant == "authorization_code");
        if self.grant_types.as_ref().is_some_and(lacks_code_grant) {
            return Err(build_metadata_error("grant_types must include authorization_code."));
        }
        Ok(ClientMetadata {
            client_name: sanitize_client_name(self.client_name.as_deref().unwrap_or_default()),
            redirect_uris: self.redirect_uris(&settings.redirect_schemes)?,
            methods: self.select_auth_methods(allows_secret)?,
            jwks: self.jwks.clone(),
            jwks_uri: self.jwks_uri.clone(),
        })
    }

    fn redirect_uris(&self, schemes: &[String]) -> Result<Vec<String>, OAuthError> {
        let listed = self.redirect_uris.as_deref().unwrap_or_default();
        let usable: Vec<_> =
            listed.iter().filter(|uri| uri::parse_redirect_uri(uri, schemes).is_some()).cloned().collect();
        if usable.is_empty() || listed.iter().any(|uri| uri::is_forbidden(uri)) {
            let rule = format!(
                "redirect_uris must list URIs with no fragment or user name that use https, http on \
                 localhost, or one of the schemes in MANDATE_REDIRECT_SCHEMES ({}).",
                schemes.join(", ")
            );
            return Err(OAuthError::new("invalid_redirect_uri", rule));
        }
        Ok(usable)
    }

    fn select_auth_methods(&self, allows_secret: bool) -> Result<Vec<ClientAuthMethod>, OAuthError> {
        let others = self.token_endpoint_auth_methods_supported.iter().flatten();
        let named: Vec<_> = self.token_endpoint_auth_method.iter().chain(others).collect();
        if named.is_empty() {
            let has_secret = allows_secret && self.client_secret.is_some();
            return Ok(vec![if has_secret {
                ClientAuthMethod::ClientSecretBasic
            } else {
                ClientAuthMethod::None
            }]);
        }
        let has_keys = self.jwks.is_some() || self.jwks_uri.is_some();
        let usable: Vec<_> = named
            .into_iter()
            .filter_map(|name| ClientAuthMethod::deserialize(name).ok())
            .filter(|method| {
                (allows_secret || !method.uses_secret())
                    && (has_keys || *method != ClientAuthMethod::PrivateKeyJwt)
            })
            .collect();
        if usable.is_empty() {
            return Err(build_metadata_error(
                "token_endpoint_auth_method must be none, private_key_jwt with jwks or jwks_uri, or, for a \
                 client that registers, client_secret_basic or client_secret_post.",
            ));
        }
        Ok(usable)
    }
}

/// A name on one short line, without the characters that could hide or reorder the mark after it.
fn sanitize_client_name(name: &str) -> String {
    let invisible = |character: &char| {
        character.is_control()
            || matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
    };
    let visible: String =
        name.chars().filter(|character| character.is_whitespace() || !invisible(character)).collect();
    let name: String =
        visible.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_NAME_CHARS).collect();
    if name.is_empty() { "Unnamed agent".to_owned() } else { name }
}
