//! What a writing thread does: batches of closures, and transactions held for a caller.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use diesel::connection::TransactionManager;
use tokio::sync::watch;

use super::{
    DbConnection, Dialect, QueueKey,
    job::{DbJob, build_cancellation_error, classify_error},
    source::ConnectionSource,
    work_queue::Worker,
    write_lock::begin_write,
};
use crate::error::{Error, ErrorKind, Result};

/// After this long a batch takes no more closures, so that its first is not kept waiting.
const MAX_BATCH_DURATION: Duration = Duration::from_millis(20);
/// How long [`Db::begin`](super::Db::begin) may keep other writers waiting.
pub(super) const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct WriteRequest<C> {
    pub(super) job: Box<dyn DbJob<C>>,
    pub(super) mode: WriteMode<C>,
    pub(super) requested_at: Instant,
}

pub(super) enum WriteMode<C> {
    /// The job is a whole transaction.
    Once,
    /// The job begins a transaction. These are the steps that follow, and a sender that is dropped at its end.
    Transaction(mpsc::Receiver<TransactionStep<C>>, watch::Sender<()>),
    /// The job runs outside of any transaction.
    Autocommit,
}

pub(super) enum TransactionStep<C> {
    Run(Box<dyn DbJob<C>>),
    Commit(Box<dyn DbJob<C>>),
}

pub(super) fn serve_write<C: DbConnection>(
    source: &ConnectionSource<C>,
    WriteRequest { mut job, mode, requested_at }: WriteRequest<C>,
    worker: &mut Worker<WriteRequest<C>>,
) {
    worker.wake_peer();
    let begun = source.get_connection().and_then(|mut conn| {
        if !matches!(mode, WriteMode::Autocommit) {
            begin_write(source, &mut **conn, &*job, requested_at)?;
        }
        Ok(conn)
    });
    let mut conn = match begun {
        Ok(conn) => conn,
        Err(error) => return job.send_result(Err(error)),
    };
    match mode {
        WriteMode::Once if conn.dialect() == Dialect::Sqlite => run_batch(&mut **conn, job, worker),
        WriteMode::Once => run_and_commit(&mut **conn, job),
        WriteMode::Transaction(steps, _released) => run_transaction(&mut **conn, job, steps),
        WriteMode::Autocommit => {
            let outcome = job.run(&mut **conn);
            job.send_result(outcome);
        }
    }
}

/// Runs `first` and the closures that wait behind it in one transaction, so that they share one sync to disk.
/// Priority work is never batched with other work, which would delay its commit.
fn run_batch<C: DbConnection>(
    conn: &mut C,
    mut first: Box<dyn DbJob<C>>,
    worker: &mut Worker<WriteRequest<C>>,
) {
    let has_priority = worker.has_priority();
    let deadline = Instant::now() + MAX_BATCH_DURATION;
    // The first needs no savepoint, which would keep a copy of every page that it changes.
    if let Err(error) = run_unless_cancelled(conn, &mut *first) {
        roll_back_to(conn, 0);
        return first.send_result(Err(error));
    }
    let mut done = vec![(first, Ok(()))];
    let mut is_intact = !is_transaction_lost(conn);
    while let Some(WriteRequest { mut job, .. }) = worker.next_if(|key, write| {
        let is_same_class = (key == QueueKey::Priority) == has_priority;
        is_intact && is_same_class && matches!(write.mode, WriteMode::Once) && Instant::now() < deadline
    }) {
        let outcome = run_in_savepoint(conn, &mut *job);
        // The transaction may be lost with it.
        is_intact = outcome.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Internal);
        done.push((job, outcome));
    }
    let committed =
        C::TransactionManager::commit_transaction(conn).map_err(|error| classify_error(error.into()));
    roll_back_to(conn, 0);
    // Refusals wait for the commit too: one may rest on what an earlier closure wrote.
    for (job, outcome) in done {
        job.send_result(match (&committed, outcome) {
            (Ok(()), outcome) => outcome,
            (Err(_), Err(job_error)) if job_error.kind() == ErrorKind::Internal => Err(job_error),
            (Err(error), _) => Err(match error.public_message() {
                Some(message) => Error::new(error.kind(), message),
                None => Error::internal(error.to_string()),
            }),
        });
    }
}

fn run_transaction<C: DbConnection>(
    conn: &mut C,
    first: Box<dyn DbJob<C>>,
    steps: mpsc::Receiver<TransactionStep<C>>,
) {
    let deadline = Instant::now() + TRANSACTION_TIMEOUT;
    let mut next = Some(TransactionStep::Run(first));
    while let Some(step) = next {
        match step {
            TransactionStep::Commit(job) => return run_and_commit(conn, job),
            TransactionStep::Run(mut job) => {
                let outcome = run_in_savepoint(conn, &mut *job);
                let lost = outcome.is_err() && is_transaction_lost(conn);
                job.send_result(outcome);
                if lost {
                    break;
                }
            }
        }
        next = deadline.checked_duration_since(Instant::now()).and_then(|left| steps.recv_timeout(left).ok());
    }
    roll_back_to(conn, 0);
}

/// After some faults, such as a full disk, SQLite has rolled back the whole transaction, and a further
/// closure would run outside of any. Being able to begin another proves that it has.
fn is_transaction_lost<C: DbConnection>(conn: &mut C) -> bool {
    conn.dialect() == Dialect::Sqlite && conn.batch_execute("BEGIN; ROLLBACK").is_ok()
}

/// Runs a transaction's last job, commits if it succeeded, and answers it.
fn run_and_commit<C: DbConnection>(conn: &mut C, mut job: Box<dyn DbJob<C>>) {
    let outcome = run_unless_cancelled(conn, &mut *job).and_then(|()| {
        // After an error that the closure ignored, PostgreSQL rolls back on `COMMIT` and reports
        // success. Any other statement fails.
        conn.batch_execute("SELECT 1")?;
        Ok(C::TransactionManager::commit_transaction(conn)?)
    });
    roll_back_to(conn, 0);
    job.send_result(outcome);
}

fn run_in_savepoint<C: DbConnection>(conn: &mut C, job: &mut dyn DbJob<C>) -> Result<()> {
    C::TransactionManager::begin_transaction(conn)?;
    let outcome =
        run_unless_cancelled(conn, job).and_then(|()| Ok(C::TransactionManager::commit_transaction(conn)?));
    match outcome {
        Err(error) if !roll_back_to(conn, 1) && error.kind() != ErrorKind::Internal => {
            Err(Error::internal(format!("the savepoint was lost after: {error}")))
        }
        outcome => outcome,
    }
}

/// Runs `job`, and fails if its caller went away before or meanwhile, so that it is rolled back.
fn run_unless_cancelled<C: DbConnection>(conn: &mut C, job: &mut dyn DbJob<C>) -> Result<()> {
    let level = get_transaction_depth(conn);
    if !job.is_cancelled() {
        job.run(conn)?;
    }
    if job.is_cancelled() {
        return Err(build_cancellation_error());
    }
    if get_transaction_depth(conn) != level {
        return Err(Error::internal("the closure began or ended a transaction of its own"));
    }
    Ok(())
}

fn get_transaction_depth<C: DbConnection>(conn: &mut C) -> u32 {
    let depth = C::TransactionManager::transaction_manager_status_mut(conn).transaction_depth();
    depth.ok().flatten().map_or(0, u32::from)
}

/// Rolls back what is open above `level`, such as a nested transaction that a panic left behind.
/// Tells whether that worked; if not, the pool discards the connection.
pub(super) fn roll_back_to<C: DbConnection>(conn: &mut C, level: u32) -> bool {
    let failures = (level..get_transaction_depth(conn))
        .filter(|_| C::TransactionManager::rollback_transaction(conn).is_err());
    failures.count() == 0
}
