//! Who is calling and what they may do: the rules alone, with no I/O.

mod caller;
mod credential;
mod id;
mod operation;
mod permission;
mod principal;
mod role;

pub use caller::{Agent, Caller, Provenance};
pub(crate) use credential::{Credential, ResolvedCredential};
pub use id::{ConnectionId, UserId};
pub(crate) use operation::DEFAULT_SITE_KEY;
pub use operation::Operation;
pub use permission::{Consent, Permission, PermissionInfo, Permissions};
pub(crate) use principal::Principal;
pub use role::{Account, AgentPolicy, Role};
