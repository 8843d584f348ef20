//! Begins a write transaction, waiting for SQLite's write lock if another process holds it.

use std::time::{Duration, Instant};

use super::{
    DbConnection, Dialect,
    job::{DbJob, build_busy_error},
    source::{ConnectionSource, SET_BUSY_TIMEOUT},
};
use crate::error::{Result, log};

/// How long a write waits for the lock, counted from its submission, so that queued writes time out together.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// SQLite's own busy handler sleeps for up to 100 ms, and would miss the gaps between a busy server's transactions.
const RETRY_DELAY: Duration = Duration::from_millis(1);

/// Gives up early if `job` is cancelled.
pub(super) fn begin_write<C: DbConnection>(
    source: &ConnectionSource<C>,
    conn: &mut C,
    job: &dyn DbJob<C>,
    requested_at: Instant,
) -> Result<()> {
    if conn.dialect() == Dialect::Postgres {
        // The statements after a lock must see what its last holder committed, whatever the server's default is.
        return Ok(conn.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED")?);
    }
    let outcome = run_without_busy_timeout(conn, |conn| {
        // A transaction that starts as a reader fails at once if another process writes first.
        while let Err(error) = conn.begin_with("BEGIN IMMEDIATE") {
            if !error.to_string().contains("locked") {
                return Err(error.into());
            }
            source.locked_since.lock().get_or_insert_with(Instant::now);
            if job.is_cancelled() {
                return Err(build_busy_error());
            }
            if requested_at.elapsed() > LOCK_TIMEOUT {
                log!(error, "another process has held the database's write lock for {LOCK_TIMEOUT:?}");
                return Err(build_busy_error());
            }
            std::thread::sleep(RETRY_DELAY);
        }
        Ok(())
    });
    *source.locked_since.lock() = None;
    outcome
}

pub(super) fn run_without_busy_timeout<C: DbConnection, T>(
    conn: &mut C,
    work: impl FnOnce(&mut C) -> Result<T>,
) -> Result<T> {
    conn.batch_execute("PRAGMA busy_timeout = 0")?;
    let outcome = work(conn);
    conn.batch_execute(SET_BUSY_TIMEOUT)?;
    outcome
}
