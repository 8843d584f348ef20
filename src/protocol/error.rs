//! JSON-RPC errors.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A JSON-RPC error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RpcErrorCode(i32);

impl RpcErrorCode {
    pub(crate) const PARSE: Self = Self(-32700);
    pub(crate) const INVALID_REQUEST: Self = Self(-32600);
    pub(crate) const METHOD_NOT_FOUND: Self = Self(-32601);
    pub(crate) const INVALID_PARAMS: Self = Self(-32602);
    pub(crate) const INTERNAL: Self = Self(-32603);
    /// Up to 2025-11-25; later it is `INVALID_PARAMS`.
    pub(crate) const RESOURCE_NOT_FOUND: Self = Self(-32002);
    pub(crate) const HEADER_MISMATCH: Self = Self(-32020);
    pub(crate) const MISSING_CAPABILITY: Self = Self(-32021);
    pub(crate) const UNSUPPORTED_VERSION: Self = Self(-32022);
    // Mandate's own, outside the reserved range as the spec asks. Each ends in its HTTP status.
    pub(crate) const UNAUTHORIZED: Self = Self(-31401);
    pub(crate) const FORBIDDEN: Self = Self(-31403);
    pub(crate) const TOO_MANY: Self = Self(-31429);
    pub(crate) const UNAVAILABLE: Self = Self(-31503);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RpcError {
    pub(crate) code: RpcErrorCode,
    pub(crate) message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<Box<Value>>,
}

impl RpcError {
    pub(crate) fn new(code: RpcErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub(crate) fn with_data(self, data: Value) -> Self {
        Self { data: Some(Box::new(data)), ..self }
    }

    pub(crate) fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(RpcErrorCode::INVALID_PARAMS, message)
    }

    /// The generic error for an unexpected failure. It reveals no details.
    pub(crate) fn internal() -> Self {
        Self::new(RpcErrorCode::INTERNAL, "Internal error")
    }

    /// A request could not be accepted because of the server-side error `cause`.
    pub(crate) fn unavailable(cause: &crate::Error) -> Self {
        if cause.public_message().is_none() {
            crate::error::log!(error, error = %cause, "a request could not be taken in");
        }
        Self::new(
            RpcErrorCode::UNAVAILABLE,
            cause.public_message().unwrap_or("The server cannot answer right now."),
        )
    }

    /// A request was refused by the memory budget, with `cause`.
    pub(crate) fn overloaded(cause: &crate::Error) -> Self {
        let is_own_limit = cause.kind() == crate::ErrorKind::TooMany;
        Self::new(
            if is_own_limit { RpcErrorCode::TOO_MANY } else { RpcErrorCode::UNAVAILABLE },
            cause.to_string(),
        )
    }

    pub(crate) fn connection_ended() -> Self {
        Self::new(
            RpcErrorCode::UNAUTHORIZED,
            "This connection has ended, or its role has no access. Connect again.",
        )
    }

    /// `required` has the shape of `ClientCapabilities`.
    pub(crate) fn missing_capability(required: Value) -> Self {
        Self::new(
            RpcErrorCode::MISSING_CAPABILITY,
            format!("This needs a client with the capability {required}."),
        )
        .with_data(json!({ "requiredCapabilities": required }))
    }
}
