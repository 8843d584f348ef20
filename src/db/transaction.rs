//! Transactions held across awaits, and the unit of work that ends them.

use std::{
    any::Any,
    sync::{Arc, mpsc},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    Commits, DbConnection,
    commit::PendingCommit,
    job::create_job,
    shared::CommitEffects,
    writer::{TRANSACTION_TIMEOUT, TransactionStep},
};
use crate::error::{Error, Result};

/// Runs inside each of a call's write transactions, to confirm that the caller still may write.
pub(crate) type WriteCheck<C> = Arc<dyn Fn(&mut C) -> Result<()> + Send + Sync>;

/// An open transaction, from [`Db::begin`](super::Db::begin). End it with [`commit`](Self::commit)
/// or [`rollback`](Self::rollback).
///
/// One that is dropped or leaked is rolled back, and so is one that stays open for five seconds.
/// A tool that succeeds without ending it has lost its write, so the agent is told that it failed.
#[must_use = "a transaction is rolled back unless it is committed"]
pub struct Tx<C: DbConnection = super::Conn> {
    pub(super) handle: Arc<TransactionHandle>,
    /// Closes when the database thread has released the transaction.
    pub(super) released: watch::Receiver<()>,
    pub(super) check: Option<WriteCheck<C>>,
    pub(super) effects: CommitEffects,
    pub(super) commit: Option<Arc<PendingCommit>>,
}

/// The claim on a transaction that lives on a database thread, which rolls it back as soon as the
/// sender here is dropped.
pub(super) struct TransactionHandle {
    /// Identifies the database among those of one call.
    pub(super) database: usize,
    state: Mutex<TransactionState>,
}

enum TransactionState {
    /// Holds an `mpsc::Sender<TransactionStep<C>>`.
    Open(Box<dyn Any + Send>),
    Ended,
    Abandoned,
}

impl TransactionHandle {
    pub(super) fn new<C: 'static>(database: usize, steps: mpsc::Sender<TransactionStep<C>>) -> Arc<Self> {
        Arc::new(Self { database, state: Mutex::new(TransactionState::Open(Box::new(steps))) })
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(*self.state.lock(), TransactionState::Open(_))
    }

    fn send<C: 'static>(&self, step: TransactionStep<C>) -> Result<()> {
        let sent = match &*self.state.lock() {
            TransactionState::Open(steps) => steps
                .downcast_ref::<mpsc::Sender<TransactionStep<C>>>()
                .and_then(|steps| steps.send(step).ok()),
            _ => None,
        };
        sent.ok_or_else(|| {
            Error::internal(format!(
                "the transaction was rolled back: its call ended, or it was open for {TRANSACTION_TIMEOUT:?}"
            ))
        })
    }

    pub(super) fn end(&self) {
        *self.state.lock() = TransactionState::Ended;
    }

    /// Rolls back if still open, and tells whether the transaction was left without an end.
    fn abandon(&self) -> bool {
        let mut state = self.state.lock();
        if let TransactionState::Open(_) = *state {
            *state = TransactionState::Abandoned;
        }
        matches!(*state, TransactionState::Abandoned)
    }
}

impl<C: DbConnection> Tx<C> {
    /// Runs `work` in the transaction. If it fails, its own changes are undone and the
    /// transaction stays open.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, answer) = create_job(self.effects.track_announcements(work), None);
        self.handle.send(TransactionStep::Run(job))?;
        answer.await
    }

    /// Commits. The changes are on disk when this returns.
    pub async fn commit(self) -> Result<()> {
        let check = self.check.clone();
        let weak_commit = self.commit.as_ref().map(Arc::downgrade);
        let last_step = move |conn: &mut C| {
            check.map_or(Ok(()), |check| check(conn))?;
            weak_commit.iter().try_for_each(PendingCommit::begin)
        };
        let (job, answer) = create_job(last_step, None);
        self.handle.send(TransactionStep::Commit(job))?;
        answer.await.inspect_err(|_| self.commit.iter().for_each(|commit| commit.mark_failed()))?;
        self.handle.end();
        self.effects.apply_after_commit().await;
        Ok(())
    }

    /// Undoes the changes, on purpose.
    pub async fn rollback(mut self) {
        self.handle.end();
        let _ = self.released.changed().await;
    }
}

impl<C: DbConnection> Drop for Tx<C> {
    fn drop(&mut self) {
        self.handle.abandon();
    }
}

/// The transactions of one message. Its request actor owns it, so it outlasts whatever the tool
/// does with its handles.
#[derive(Default)]
pub(crate) struct UnitOfWork {
    state: Mutex<UnitState>,
    pub(crate) commits: Arc<Commits>,
}

#[derive(Default)]
struct UnitState {
    transactions: Vec<Arc<TransactionHandle>>,
    ended: bool,
    /// Each closes when the database is done with one of the unit's writes.
    writes: Vec<watch::Receiver<()>>,
}

impl UnitOfWork {
    /// Checks that a write to `database` can start, and adopts its transaction if it holds one. The
    /// result is to be dropped when the write has been committed or rolled back.
    pub(super) fn register_write(
        &self,
        database: usize,
        transaction: Option<&Arc<TransactionHandle>>,
    ) -> Result<watch::Sender<()>> {
        let mut state = self.state.lock();
        if state.ended {
            return Err(Error::internal("a write was made through the `Db` of a call that has ended"));
        }
        if state.transactions.iter().any(|held| held.database == database && held.is_open()) {
            return Err(Error::internal(
                "`write` or `begin` was called inside an open transaction; use `tx.run`",
            ));
        }
        state.transactions.extend(transaction.cloned());
        let (unsettled, settled) = watch::channel(());
        state.writes.retain(is_write_pending);
        state.writes.push(settled);
        Ok(unsettled)
    }

    /// Starts the rollback of what is open, and tells whether any transaction was left without an end.
    pub(crate) fn end(&self) -> bool {
        let mut state = self.state.lock();
        state.ended = true;
        state.transactions.iter().filter(|transaction| transaction.abandon()).count() > 0
    }

    /// The wait until every write is committed or rolled back, if any is not yet, so that nothing
    /// changes after the reply. One that is stuck in a query or a queue can no longer commit, and is
    /// not waited for long.
    pub(crate) fn wait_for_writes(&self) -> Option<impl Future<Output = ()> + use<>> {
        let mut writes = std::mem::take(&mut self.state.lock().writes);
        writes.retain(is_write_pending);
        (!writes.is_empty()).then_some(async move {
            let all = futures_util::future::join_all(writes.iter_mut().map(watch::Receiver::changed));
            let _ = tokio::time::timeout(TRANSACTION_TIMEOUT, all).await;
        })
    }
}

fn is_write_pending(write: &watch::Receiver<()>) -> bool {
    write.has_changed().is_ok()
}
