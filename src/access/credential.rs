//! Credentials, and the callers that they resolve to.

use super::{Caller, ConnectionId};
use crate::{clock::Timestamp, secret::SecretHash};

/// What identifies a connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Credential {
    /// An access token, from HTTP.
    Token(SecretHash),
    /// The connection itself, for stdio and for work that is already under way.
    Connection(ConnectionId),
}

/// A resolved credential. It is valid until `expires_at`, or until access next changes.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedCredential {
    /// Always has an agent.
    pub(crate) caller: Caller,
    pub(crate) expires_at: Timestamp,
}
