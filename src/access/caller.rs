//! The identity behind one operation.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{ConnectionId, Permissions, UserId};
use crate::error::{Error, Result};

/// The person an act is done for, the agent that does it, and what they may do right now.
///
/// A tool takes it as a parameter. A host's middleware puts one into the request's extensions.
///
/// ```
/// let caller = mandate::Caller::new("17", "ada@example.com", ["orders:read"]);
/// assert!(caller.can("orders:read"));
/// assert!(caller.require("orders:refund").is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller(Arc<CallerData>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct CallerData {
    id: UserId,
    name: String,
    permissions: Permissions,
    agent: Option<Agent>,
    /// What the user could add to the connection by going through consent again.
    obtainable: Permissions,
    /// The value of the access counter when this caller was loaded.
    access_counter: Option<i64>,
}

impl Caller {
    /// A user with these permissions.
    pub fn new(id: impl Into<UserId>, name: impl Into<String>, permissions: impl Into<Permissions>) -> Self {
        Self(Arc::new(CallerData {
            id: id.into(),
            name: name.into(),
            permissions: permissions.into(),
            agent: None,
            obtainable: Permissions::default(),
            access_counter: None,
        }))
    }

    /// A caller who is no user, such as a visitor or the command line. Their id is empty.
    pub fn anonymous(name: impl Into<String>, permissions: impl Into<Permissions>) -> Self {
        Self::new("", name, permissions)
    }

    /// Who the audit trail names for what Mandate does by itself.
    pub fn system() -> Self {
        Self::anonymous("Mandate", Permissions::default())
    }

    pub(super) fn with_agent(self, agent: Agent, obtainable: Permissions) -> Self {
        Self(Arc::new(CallerData { agent: Some(agent), obtainable, ..Arc::unwrap_or_clone(self.0) }))
    }

    pub(crate) fn with_access_counter(self, counter: i64) -> Self {
        Self(Arc::new(CallerData { access_counter: Some(counter), ..Arc::unwrap_or_clone(self.0) }))
    }

    pub(crate) fn has_access_counter(&self, counter: i64) -> bool {
        self.0.access_counter == Some(counter)
    }

    /// The user's id.
    pub fn id(&self) -> &UserId {
        &self.0.id
    }

    /// Whether the caller is no user.
    pub fn is_anonymous(&self) -> bool {
        self.0.id.as_str().is_empty()
    }

    /// What people know the account by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The agent, unless the user acts in person or the host resolved the identity.
    pub fn agent(&self) -> Option<&Agent> {
        self.0.agent.as_ref()
    }

    /// What the caller may do now.
    pub fn permissions(&self) -> &Permissions {
        &self.0.permissions
    }

    /// What the caller lacks, and the user's role would let them grant.
    pub fn obtainable(&self) -> &Permissions {
        &self.0.obtainable
    }

    /// Whether the caller has `permission`.
    pub fn can(&self, permission: impl AsRef<str>) -> bool {
        self.0.permissions.contains(permission)
    }

    /// Fails unless the caller has `permission`. If the user could grant it, an agent that gets
    /// this error is challenged to send them through consent.
    pub fn require(&self, permission: impl AsRef<str>) -> Result<()> {
        let permission = permission.as_ref();
        if self.can(permission) {
            return Ok(());
        }
        let name = self.name();
        let reason = match &self.0.agent {
            _ if self.0.obtainable.contains(permission) => {
                format!("{name} has not given it to this connection")
            }
            Some(_) => format!("the role of {name} does not allow it for agents"),
            None => format!("{name} does not have it"),
        };
        Err(Error::permission_denied(
            permission,
            format!("This needs the permission {permission}, and {reason}."),
        ))
    }
}

/// The agent at the other end of a connection. It displays as its name with how far the name can
/// be trusted, which is how it should always be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agent {
    /// The connection it acts through.
    pub connection: ConnectionId,
    /// Its name.
    pub name: String,
    /// Where the name comes from.
    pub provenance: Provenance,
}

/// Who vouches for an agent's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Provenance {
    /// Nobody: it registered itself.
    Unverified,
    /// The host that serves its metadata document.
    Host(String),
    /// The operator, who added it or runs it over stdio.
    Operator,
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.provenance {
            Provenance::Unverified => write!(f, "{} (Unverified)", self.name),
            Provenance::Host(host) => write!(f, "{} ({host})", self.name),
            Provenance::Operator => f.write_str(&self.name),
        }
    }
}
