//! Where connections come from: a pool, the host's or Mandate's own.

use std::{
    ops::DerefMut,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use diesel::{
    QueryResult,
    r2d2::{ConnectionManager, ManageConnection, Pool},
};

use parking_lot::Mutex;

use super::{DbConnection, Dialect};
use crate::error::{Error, Result, log};

/// r2d2 would wait for 30 seconds.
pub(super) const POOL_TIMEOUT: Duration = Duration::from_secs(2);

/// For statements other than `BEGIN`. By default SQLite fails at once when another connection holds a lock.
pub(super) const SET_BUSY_TIMEOUT: &str = "PRAGMA busy_timeout = 5000";

type Pooled<C> = Box<dyn DerefMut<Target = C>>;

/// A pool, whichever manager it has.
pub(super) struct ConnectionSource<C> {
    get: Box<dyn Fn() -> Result<Pooled<C>> + Send + Sync>,
    size: usize,
    waited_micros: AtomicU64,
    /// Since when the writer has been waiting for another process's write lock.
    pub(super) locked_since: Mutex<Option<Instant>>,
}

impl<C: DbConnection> ConnectionSource<C> {
    pub(super) fn from_host_pool(pool: Pool<ConnectionManager<C>>) -> Self {
        Self::new(pool, |conn| match conn.dialect() {
            Dialect::Sqlite => conn.batch_execute(SET_BUSY_TIMEOUT),
            Dialect::Postgres => Ok(()),
        })
    }

    pub(super) fn new<M: ManageConnection<Connection = C>>(
        pool: Pool<M>,
        prepare: fn(&mut C) -> QueryResult<()>,
    ) -> Self {
        let size = pool.max_size() as usize;
        let get = move || {
            let mut conn = pool.get_timeout(POOL_TIMEOUT).map_err(|error| {
                log!(error, %error, "no database connection");
                Error::database_unreachable()
            })?;
            prepare(&mut conn)?;
            Ok(Box::new(conn) as Pooled<C>)
        };
        Self { get: Box::new(get), size, waited_micros: AtomicU64::new(0), locked_since: Mutex::default() }
    }

    pub(super) fn get_connection(&self) -> Result<Pooled<C>> {
        let asked = Instant::now();
        let conn = (self.get)();
        self.waited_micros.fetch_add(asked.elapsed().as_micros() as u64, Ordering::Relaxed);
        conn
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn total_wait_time(&self) -> Duration {
        Duration::from_micros(self.waited_micros.load(Ordering::Relaxed))
    }
}
