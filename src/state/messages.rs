//! The messages that are sent to an actor from outside its own file.

use std::sync::Arc;

use actix::Message;

use crate::{
    access::{Caller, ConnectionId},
    clock::Timestamp,
    error::Result,
    handler::{CatalogItemKind, Item, StopReason},
};

/// To a session: something that its client may have subscribed to.
#[derive(Clone, Message)]
#[rtype("()")]
pub(crate) enum SessionEvent {
    ListChanged(CatalogItemKind),
    ResourcesUpdated(Arc<[String]>),
    /// The session's caller, with the permissions that it has now.
    CallerChanged(Caller),
    /// The connection has ended, or the server is shutting down.
    End,
}

/// To a request actor: stop the handler.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Stop(pub(crate) StopReason);

/// To the registry actor. The response is whether the catalog changed.
#[derive(Message)]
#[rtype("Result<bool>")]
pub(crate) enum ChangeCatalog {
    Add(Box<Item>),
    Remove { kind: CatalogItemKind, key: String },
}

/// To the expiry actor: `connection` made a call.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct ConnectionUsed {
    pub(crate) connection: ConnectionId,
    pub(crate) at: Timestamp,
}

/// To the supervisor, and from there to each job actor: finish the work in progress, and start no more.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Drain;
