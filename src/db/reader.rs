//! What a reading thread does.

use std::time::{Duration, Instant};

use diesel::connection::TransactionManager;

use super::{
    DbConnection, Dialect, job::DbJob, source::ConnectionSource, work_queue::Worker, writer::roll_back_to,
};

/// How long a thread keeps a connection before returning it to the pool.
const CONNECTION_TIME_SLICE: Duration = Duration::from_millis(50);

pub(super) struct ReadRequest<C> {
    pub(super) job: Box<dyn DbJob<C>>,
    pub(super) requested_at: Instant,
}

pub(super) fn serve_reads<C: DbConnection>(
    source: &ConnectionSource<C>,
    first: ReadRequest<C>,
    worker: &mut Worker<ReadRequest<C>>,
) {
    let mut conn = match source.get_connection() {
        Ok(conn) => conn,
        Err(error) => return first.job.send_result(Err(error)),
    };
    // A write inside `read` must fail, not vanish with the rollback. PostgreSQL's transaction is
    // read-only itself.
    let sqlite = conn.dialect() == Dialect::Sqlite;
    if sqlite && let Err(error) = conn.batch_execute("PRAGMA query_only = ON") {
        return first.job.send_result(Err(error.into()));
    }
    let deadline = Instant::now() + CONNECTION_TIME_SLICE;
    let mut next = Some(first);
    while let Some(read) = next {
        run_in_snapshot(&mut **conn, read, worker);
        next = if conn.is_broken() { None } else { worker.next_until(deadline) };
    }
    if sqlite && conn.batch_execute("PRAGMA query_only = OFF").is_err() {
        // An open transaction makes the pool discard the connection.
        let _ = C::TransactionManager::begin_transaction(&mut **conn);
    }
}

/// Runs `first` in a new snapshot. On SQLite, the reads that were asked for before the snapshot
/// began share it: it has every write that was acknowledged when they were asked.
fn run_in_snapshot<C: DbConnection>(
    conn: &mut C,
    first: ReadRequest<C>,
    worker: &mut Worker<ReadRequest<C>>,
) {
    let began = Instant::now();
    let (begin, shared) = match conn.dialect() {
        Dialect::Sqlite => ("BEGIN", true),
        Dialect::Postgres => ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", false),
    };
    if let Err(error) = conn.begin_with(begin) {
        return first.job.send_result(Err(error.into()));
    }
    let mut next = Some(first);
    while let Some(ReadRequest { mut job, .. }) = next {
        // This read may be slow, and the others must not wait for it.
        worker.wake_peer();
        let outcome = if job.is_cancelled() { Ok(()) } else { job.run(conn) };
        let can_share_snapshot = shared && outcome.is_ok();
        job.send_result(outcome);
        next = worker.next_if(|_, read| can_share_snapshot && read.requested_at < began);
    }
    roll_back_to(conn, 0);
}
