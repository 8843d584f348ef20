//! [`Db`], the handle that async code holds.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use diesel::r2d2::{ConnectionManager, Pool};
use tokio::sync::Notify;

use super::{
    Conn, DbConnection, Dialect, QueueKey, Tx, UnitOfWork, WriteCheck, commit::PendingCommit,
    job::create_job, queues::WorkQueues, reader::ReadRequest, shared::CommitEffects,
    source::ConnectionSource, transaction::TransactionHandle, work_queue::WorkQueue, writer::WriteMode,
};
use crate::{
    access::{Principal, UserId},
    error::Result,
};

/// A database, for async code. The closures run on threads of its own.
///
/// `C` is the diesel connection type; the default is that of Mandate's own database. A tool takes
/// it as a parameter, once the builder was given it.
///
/// ```
/// use diesel::{prelude::*, r2d2::{ConnectionManager, Pool}, sql_query};
///
/// # #[actix_web::main] async fn main() -> mandate::Result<()> {
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("shop.db").display().to_string();
/// let pool = Pool::new(ConnectionManager::<SqliteConnection>::new(path))?;
/// let db = mandate::Db::new(pool)?;
/// db.write(|conn| Ok(sql_query("CREATE TABLE notes (text TEXT)").execute(conn)?)).await?;
///
/// let tx = db.begin().await?;
/// tx.run(|conn| Ok(sql_query("INSERT INTO notes VALUES ('kept')").execute(conn)?)).await?;
/// tx.commit().await?;
/// # Ok(()) }
/// ```
pub struct Db<C: DbConnection = Conn> {
    queues: Arc<WorkQueues<C>>,
    unit: Option<Arc<UnitOfWork>>,
    check: Option<WriteCheck<C>>,
    key: QueueKey,
}

/// The work that waits for a database's threads.
pub(crate) struct Backlog {
    /// By the kind of work.
    pub(crate) waiting_counts: [(&'static str, usize); 3],
    /// The waits for a pooled connection so far.
    pub(crate) pool_wait_time: Duration,
}

impl<C: DbConnection> Db<C> {
    /// Uses the host's pool, which the host can go on using too.
    pub fn new(pool: Pool<ConnectionManager<C>>) -> Result<Self> {
        Self::from_source(ConnectionSource::from_host_pool(pool))
    }

    pub(super) fn from_source(source: ConnectionSource<C>) -> Result<Self> {
        Ok(Self {
            queues: Arc::new(WorkQueues::new(source)?),
            unit: None,
            check: None,
            key: QueueKey::System,
        })
    }

    /// A handle whose work takes turns with other users' work, as that of `user`. A tool's handle and a Panel
    /// page's are that of their caller already.
    #[must_use]
    pub fn for_user(&self, user: &UserId) -> Self {
        self.with_key(QueueKey::Principal(Principal::User(user.clone()).compute_hash()))
    }

    /// A handle whose work goes ahead of all that is queued. It is for short work that grants or ends access.
    #[must_use]
    pub fn with_priority(&self) -> Self {
        self.with_key(QueueKey::Priority)
    }

    pub(crate) fn with_key(&self, key: QueueKey) -> Self {
        Self { key, ..self.clone() }
    }

    /// A handle that runs `check` at the start of each write transaction.
    pub(crate) fn with_write_check(self, check: WriteCheck<C>) -> Self {
        Self { check: Some(check), ..self }
    }

    /// The kind of database.
    pub fn dialect(&self) -> Dialect {
        self.queues.dialect
    }

    /// Runs `work` on one snapshot of the database. It cannot write.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit_read(&self.queues.reads, work).await
    }

    /// Like [`read`](Self::read), for work that parses, renders or compares much. It runs on the CPU worker pool,
    /// where one user gets at most half of the cores and delays no short read. Long work calls
    /// [`check_cancellation`](crate::check_cancellation).
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit_read(&self.queues.computations, work).await
    }

    /// Runs `work` atomically: an error or a panic undoes it, and it is committed when this returns.
    ///
    /// On SQLite, the closures that wait together are committed together, each in a savepoint.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let unsettled =
            self.unit.as_ref().map(|unit| unit.register_write(self.identity(), None)).transpose()?;
        let effects = self.create_effects();
        let commit = self.unit.as_ref().map(|unit| PendingCommit::new(&unit.commits));
        let weak_commit = commit.as_ref().map(Arc::downgrade);
        let work = self.add_write_check(move |conn| {
            let value = work(conn)?;
            weak_commit.iter().try_for_each(PendingCommit::begin)?;
            Ok(value)
        });
        let (job, answer) = create_job(effects.track_announcements(work), unsettled);
        self.queues.submit_write(self.key, job, WriteMode::Once).await?;
        let value = answer.await.inspect_err(|_| commit.iter().for_each(|commit| commit.mark_failed()))?;
        effects.apply_after_commit().await;
        Ok(value)
    }

    /// Opens a transaction that can be held across awaits. On SQLite other writers wait meanwhile,
    /// so prefer [`write`](Self::write).
    pub async fn begin(&self) -> Result<Tx<C>> {
        let (steps, inbox) = mpsc::channel();
        let transaction = TransactionHandle::new(self.identity(), steps);
        let release = self
            .unit
            .as_ref()
            .map(|unit| unit.register_write(self.identity(), Some(&transaction)))
            .transpose()?;
        let release = release.unwrap_or_default();
        let tx = Tx {
            handle: transaction,
            released: release.subscribe(),
            check: self.check.clone(),
            effects: self.create_effects(),
            commit: self.unit.as_ref().map(|unit| PendingCommit::new(&unit.commits)),
        };
        let (job, answer) = create_job(self.add_write_check(|_| Ok(())), None);
        let begun = async {
            self.queues.submit_write(self.key, job, WriteMode::Transaction(inbox, release)).await?;
            answer.await
        };
        begun.await.inspect_err(|_| tx.handle.end())?;
        Ok(tx)
    }

    pub(super) async fn run_outside_transaction(
        &self,
        work: impl FnOnce(&mut C) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (job, answer) = create_job(work, None);
        self.queues.submit_write(self.key, job, WriteMode::Autocommit).await?;
        answer.await
    }

    fn add_write_check<T, F: FnOnce(&mut C) -> Result<T>>(
        &self,
        work: F,
    ) -> impl FnOnce(&mut C) -> Result<T> + use<C, T, F> {
        let check = self.check.clone();
        move |conn| {
            check.map_or(Ok(()), |check| check(conn))?;
            work(conn)
        }
    }

    fn create_effects(&self) -> CommitEffects {
        CommitEffects::new(Arc::clone(&self.queues.announced))
    }

    /// The same for every handle on this database.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.queues).addr()
    }

    /// A handle whose writes belong to `unit`, and run `check` first.
    pub(crate) fn with_unit_of_work(
        &self,
        unit: Arc<UnitOfWork>,
        check: Option<WriteCheck<C>>,
        key: QueueKey,
    ) -> Self {
        Self { queues: Arc::clone(&self.queues), unit: Some(unit), check, key }
    }

    /// A read on a thread of its own, which never waits for slow ones.
    pub(crate) async fn probe<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit_read(&self.queues.probes, work).await
    }

    /// Notified when this process has committed an access change or a notice.
    pub(crate) fn announced(&self) -> &Notify {
        &self.queues.announced
    }

    pub(crate) fn get_backlog(&self) -> Backlog {
        let WorkQueues { reads, computations, writes, source, .. } = &*self.queues;
        let waiting_counts = [
            ("read", reads.count_waiting()),
            ("compute", computations.count_waiting()),
            ("write", writes.count_waiting()),
        ];
        Backlog { waiting_counts, pool_wait_time: source.total_wait_time() }
    }

    /// For how long writes have been waiting while none could begin.
    pub(crate) fn measure_write_stall(&self) -> Duration {
        self.queues.measure_write_stall()
    }

    async fn submit_read<T: Send + 'static>(
        &self,
        work_queue: &Arc<WorkQueue<ReadRequest<C>>>,
        work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, answer) = create_job(work, None);
        work_queue.submit(self.key, ReadRequest { job, requested_at: Instant::now() }).await?;
        answer.await
    }
}

impl<C: DbConnection> Clone for Db<C> {
    fn clone(&self) -> Self {
        Self {
            queues: Arc::clone(&self.queues),
            unit: self.unit.clone(),
            check: self.check.clone(),
            key: self.key,
        }
    }
}
