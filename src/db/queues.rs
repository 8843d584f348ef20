//! The thread pools of one database, and how its connections are divided among them.

use std::{
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Notify;

use super::{
    DbConnection, Dialect, QueueKey,
    job::DbJob,
    reader::{self, ReadRequest},
    source::ConnectionSource,
    work_queue::WorkQueue,
    writer::{self, WriteMode, WriteRequest},
};
use crate::error::Result;

pub(super) struct WorkQueues<C: DbConnection> {
    pub(super) source: Arc<ConnectionSource<C>>,
    pub(super) dialect: Dialect,
    /// For short reads.
    pub(super) reads: Arc<WorkQueue<ReadRequest<C>>>,
    /// The CPU worker pool, for work that takes a core for long.
    pub(super) computations: Arc<WorkQueue<ReadRequest<C>>>,
    /// For the reads that renew the lease.
    pub(super) probes: Arc<WorkQueue<ReadRequest<C>>>,
    pub(super) writes: Arc<WorkQueue<WriteRequest<C>>>,
    /// On PostgreSQL every other writer may be waiting for one lock, so priority work has a thread of its own.
    priority_writes: Option<Arc<WorkQueue<WriteRequest<C>>>>,
    pub(super) announced: Arc<Notify>,
}

impl<C: DbConnection> WorkQueues<C> {
    pub(super) fn new(source: ConnectionSource<C>) -> Result<Self> {
        let source = Arc::new(source);
        let dialect = source.get_connection()?.dialect();
        let create_readers = |name, thread_count, per_principal| {
            let source = Arc::clone(&source);
            WorkQueue::new(name, thread_count, per_principal, move |read, worker| {
                reader::serve_reads(&source, read, worker);
            })
        };
        let create_writers = |name, thread_count: usize| {
            let source = Arc::clone(&source);
            WorkQueue::new(name, thread_count, thread_count.div_ceil(2), move |write, worker| {
                writer::serve_write(&source, write, worker);
            })
        };
        // Of 16 connections: 5 readers, 4 workers, 5 writers, the probe and the priority writer.
        let reader_count = (source.size() / 3).max(1);
        let worker_count = (source.size() / 4).max(1);
        let writer_count = if dialect == Dialect::Sqlite { 1 } else { reader_count };
        let core_count = std::thread::available_parallelism().map_or(1, NonZero::get);
        let workers_per_principal = (core_count.min(worker_count) / 2).max(1);
        Ok(Self {
            dialect,
            reads: create_readers("mandate-read", reader_count, reader_count.div_ceil(2)),
            computations: create_readers("mandate-compute", worker_count, workers_per_principal),
            probes: create_readers("mandate-probe", 1, 1),
            writes: create_writers("mandate-write", writer_count),
            priority_writes: (dialect == Dialect::Postgres).then(|| create_writers("mandate-priority", 1)),
            announced: Arc::default(),
            source,
        })
    }

    pub(super) async fn submit_write(
        &self,
        key: QueueKey,
        job: Box<dyn DbJob<C>>,
        mode: WriteMode<C>,
    ) -> Result<()> {
        let queue =
            self.priority_writes.as_ref().filter(|_| key == QueueKey::Priority).unwrap_or(&self.writes);
        queue.submit(key, WriteRequest { job, mode, requested_at: Instant::now() }).await
    }

    /// For how long writes have been waiting while none could begin.
    pub(super) fn measure_write_stall(&self) -> Duration {
        let locked_for = self.source.locked_since.lock().map(|since| since.elapsed());
        self.writes.measure_stall().max(locked_for.unwrap_or_default())
    }
}

impl<C: DbConnection> Drop for WorkQueues<C> {
    fn drop(&mut self) {
        for queue in [&self.reads, &self.computations, &self.probes] {
            queue.close();
        }
        self.priority_writes.iter().chain([&self.writes]).for_each(|queue| queue.close());
    }
}
