//! The actors. Each file opens with its actor's state, and the messages that it handles and sends.
//!
//! | Actor | Lifetime | Job |
//! |---|---|---|
//! | [`supervisor`] | the server's | starts, restarts and drains the next five |
//! | [`registry`] | the server's | changes the catalog |
//! | `permission` | the server's | maintains the credential cache and its lease |
//! | `revocation` | the server's | stops the calls and streams of a connection that has ended |
//! | [`expiry`] | the server's | records each connection's use, and deletes what has expired |
//! | [`job`] | the server's | repeats one background job |
//! | [`session`] | a stream's or a stdio client's | owns its calls, subscriptions and outbox |
//! | [`request`] | one message's | owns its unit of work |

mod accept;
mod expiry;
mod job;
mod registry;
mod request;
mod session;
#[cfg(feature = "oauth")]
pub(crate) mod site;
mod supervisor;

pub use self::job::Job;
pub(crate) use self::{
    accept::{Accepted, TransportContext, accept_batch, accept_message},
    expiry::ExpiryActor,
    registry::{RegistryActor, build_catalog},
    request::RequestFuture,
    session::{InputClosed, Receive, ReplyPermit, SessionActor},
    supervisor::{ChildSpec, start_supervisor},
};
