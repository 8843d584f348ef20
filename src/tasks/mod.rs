//! The tasks extension: what is kept of a call that goes on after its reply.
//!
//! A task that waits for input is only a record. When the answers arrive, its tool runs again, on
//! whichever node got them.

mod quota;
mod record;
mod store;
#[cfg_attr(not(feature = "db"), path = "no_database.rs")]
mod stored;

pub(crate) use record::{Record, TaskProgress, TaskState};
pub(crate) use store::Store;
pub(crate) use stored::Tasks;
