//! A closure on its way to a database thread, and its answer on the way back.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

use diesel::result::{DatabaseErrorKind, Error as DieselError};
use tokio::sync::{oneshot, watch};

use crate::error::{Error, Result, catch_panic, log};

thread_local! {
    /// For the closure that is running on this thread: a value that lives for as long as its caller waits.
    static CALLER: RefCell<Option<Weak<()>>> = const { RefCell::new(None) };
}

/// Fails if the closure that a [`Db`](super::Db) is running on this thread has lost its caller: the call was
/// cancelled or is past its deadline, or the browser has left. Call it between the steps of long work.
pub fn check_cancellation() -> Result<()> {
    let is_cancelled =
        CALLER.with_borrow(|caller| caller.as_ref().is_some_and(|caller| caller.strong_count() == 0));
    if is_cancelled { Err(build_cancellation_error()) } else { Ok(()) }
}

pub(super) fn build_cancellation_error() -> Error {
    Error::unavailable("The call was cancelled.")
}

/// Work for a connection. Running and answering are apart, as a write is answered after the commit.
pub(super) trait DbJob<C>: Send {
    fn run(&mut self, conn: &mut C) -> Result<()>;
    /// Whether the caller has stopped waiting.
    fn is_cancelled(&self) -> bool;
    fn send_result(self: Box<Self>, outcome: Result<()>);
}

struct ClosureJob<F, T> {
    work: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
    caller: Weak<()>,
    /// Dropped when the outcome is settled.
    unsettled: Option<watch::Sender<()>>,
}

/// Pairs `work` with the future of its answer.
pub(super) fn create_job<C, T, F>(
    work: F,
    unsettled: Option<watch::Sender<()>>,
) -> (Box<dyn DbJob<C>>, impl Future<Output = Result<T>> + Send + use<C, T, F>)
where
    F: FnOnce(&mut C) -> Result<T> + Send + 'static,
    T: Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    let caller = Arc::new(());
    let job = ClosureJob { work: Some(work), value: None, reply, caller: Arc::downgrade(&caller), unsettled };
    let answer = async move {
        let _caller = caller;
        answer.await.unwrap_or_else(|_| Err(Error::internal("the database thread dropped the work")))
    };
    (Box::new(job), answer)
}

impl<C, T: Send, F: FnOnce(&mut C) -> Result<T> + Send> DbJob<C> for ClosureJob<F, T> {
    fn run(&mut self, conn: &mut C) -> Result<()> {
        CALLER.set(Some(self.caller.clone()));
        let outcome = self.work.take().map(|work| catch_panic(|| work(conn))).transpose();
        CALLER.set(None);
        self.value = outcome?;
        Ok(())
    }

    fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }

    fn send_result(self: Box<Self>, outcome: Result<()>) {
        let Self { value, reply, unsettled, .. } = *self;
        drop(unsettled);
        let value = outcome.and_then(|()| value.ok_or_else(|| Error::internal("the work never ran")));
        let _ = reply.send(value.map_err(classify_error));
    }
}

pub(super) fn build_busy_error() -> Error {
    Error::unavailable("The database is busy. Try again shortly.")
}

/// Distinguishes operational database errors, which a caller can act on, from bugs.
/// Diesel exposes no error codes, so most are known by their text.
pub(super) fn classify_error(error: Error) -> Error {
    let Some(DieselError::DatabaseError(kind, info)) = error.downcast_ref() else { return error };
    let message_contains = |phrases: &[&str]| phrases.iter().any(|phrase| info.message().contains(phrase));
    let explained = if message_contains(&["disk is full", "No space left", "disk I/O error"]) {
        Error::unavailable("The database's disk is full or failing, so nothing was saved.")
    } else if message_contains(&["database is locked", "deadlock detected", "lock timeout"]) {
        build_busy_error()
    } else if matches!(kind, DatabaseErrorKind::ClosedConnection | DatabaseErrorKind::UnableToSendCommand)
        || message_contains(&[
            "terminating connection",
            "server closed the connection",
            "no connection to the server",
        ])
    {
        Error::database_unreachable()
    } else if message_contains(&["invalid byte sequence for encoding \"UTF8\": 0x00"]) {
        return Error::invalid("Text cannot contain the NUL character.");
    } else {
        return error;
    };
    log!(error, %error, "the database failed");
    explained
}
