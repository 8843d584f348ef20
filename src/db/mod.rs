//! Database access for async code: pooled reads, batched durable writes, and transactions that a
//! call cannot leave open.

mod commit;
mod connection;
mod fair_queue;
mod handle;
mod job;
mod key;
mod maintenance;
pub(crate) mod migrate;
mod open;
mod queues;
mod reader;
mod schema;
pub(crate) mod shared;
mod source;
mod transaction;
mod work_queue;
mod write_lock;
mod writer;

pub(crate) use self::{
    commit::Commits,
    connection::lock_shared,
    fair_queue::QueueKey,
    key::load_signer,
    transaction::{UnitOfWork, WriteCheck},
};
pub use self::{
    connection::{Conn, DbConnection, Dialect},
    handle::Db,
    job::check_cancellation,
    open::IfMissing,
    schema::{Migration, Schema},
    transaction::Tx,
};
