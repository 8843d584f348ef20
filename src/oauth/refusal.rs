//! An error in OAuth's own terms (RFC 6749, sections 4.1.2.1 and 5.2).

use serde::Serialize;

use crate::error::Result;

/// Why a client's request was refused.
#[derive(Debug, Serialize)]
pub(crate) struct OAuthError {
    pub(crate) error: &'static str,
    pub(crate) error_description: String,
}

/// A refusal is a result and not an error, so that what led to it, such as ending a connection
/// whose token was stolen, is committed.
pub(crate) type OAuthResult<T> = Result<Result<T, OAuthError>>;

impl OAuthError {
    pub(crate) fn new(error: &'static str, description: impl Into<String>) -> Self {
        Self { error, error_description: description.into() }
    }
}

pub(crate) fn reject_request<T>(error: &'static str, description: impl Into<String>) -> OAuthResult<T> {
    Ok(Err(OAuthError::new(error, description)))
}
