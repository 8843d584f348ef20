//! What the actors and transports of one server share, and the messages that they send each other.

mod connection_state;
mod handle;
mod messages;
mod shared;
#[cfg_attr(not(feature = "oauth"), path = "no_site.rs")]
pub(crate) mod site;

pub(crate) use self::{
    connection_state::{
        ConnectionState, Peer, Permit, PermitKind, RateLimitKey, SubscribedResource, SubscribedResources,
    },
    handle::{ActorHandle, ActorStats, JobHandle},
    messages::{ChangeCatalog, ConnectionUsed, Drain, SessionEvent, Stop},
    shared::{ServerConfig, ServerInfo, ServerState},
    site::SiteState,
};
