//! A job actor repeats one background [`Job`], on a thread of its own so that it delays no other.
//!
//! - **State:** the job, its counters, and its last error.
//! - **Handles:** [`Drain`], after the run in progress.
//! - **Sends:** nothing.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock, atomic::Ordering},
    time::{Duration, Instant},
};

use actix::prelude::*;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::sync::oneshot;

use super::supervisor::ChildSpec;
use crate::{
    error::{Error, Result, log},
    state::{Drain, JobHandle},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// The delay after a failure doubles up to this, unless the job's interval is longer.
const MAX_BACKOFF: Duration = Duration::from_secs(8);

/// Work that a server repeats in the background. Add it with [`Builder::add_job`](crate::Builder::add_job).
///
/// Every process runs it, so work that must happen once takes a lock or reads the event log. After an
/// error, a panic or a timeout it is run again, with a growing delay.
///
/// ```standalone_crate
/// use std::time::Duration;
/// use mandate::{Job, Mandate};
///
/// let job = Job::new("cleanup", Duration::from_secs(60), || async { Ok(()) });
/// let mandate = Mandate::builder("shop", "1.0").add_job(job).build()?;
/// # Ok::<(), mandate::Error>(())
/// ```
#[derive(Clone)]
pub struct Job {
    name: &'static str,
    interval: Duration,
    timeout: Duration,
    run: Arc<dyn Fn() -> LocalBoxFuture<'static, Result<()>> + Send + Sync>,
}

impl Job {
    /// A job that calls `run` at start, and again `interval` after each run. The log and the metrics show `name`.
    pub fn new<F: Future<Output = Result<()>> + 'static>(
        name: &'static str,
        interval: Duration,
        run: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self { name, interval, timeout: DEFAULT_TIMEOUT, run: Arc::new(move || run().boxed_local()) }
    }

    /// Cancels a run that takes longer than `timeout`. The default is ten minutes.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn into_child(self) -> (Arc<JobHandle>, ChildSpec) {
        let name = self.name;
        let handle = Arc::new(JobHandle::new(name));
        let child_handle = Arc::clone(&handle);
        let arbiter = OnceLock::new();
        let start = move |_: &_| {
            let (stop_guard, stopped) = oneshot::channel();
            let actor = JobActor {
                job: self.clone(),
                handle: Arc::clone(&child_handle),
                last_error: None,
                _stop_guard: stop_guard,
            };
            let address =
                JobActor::start_in_arbiter(arbiter.get_or_init(|| Arbiter::new().handle()), |_| actor);
            child_handle.actor.set_recipient(address.recipient());
            (Arc::clone(&child_handle.actor.stats), stopped.map(drop).boxed_local())
        };
        (handle, ChildSpec { name, start: Box::new(start) })
    }

    async fn run_once(self) -> Result<()> {
        let run = AssertUnwindSafe(async { (self.run)().await }).catch_unwind();
        match tokio::time::timeout(self.timeout, run).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(Error::from_panic(panic)),
            Err(_) => Err(Error::unavailable(format!("The run exceeded its timeout of {:?}.", self.timeout))),
        }
    }
}

struct JobActor {
    job: Job,
    handle: Arc<JobHandle>,
    /// An error is logged only when it differs from this.
    last_error: Option<String>,
    /// Dropping it tells the supervisor that this actor has stopped.
    _stop_guard: oneshot::Sender<()>,
}

impl Actor for JobActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.run_job(context);
    }
}

impl JobActor {
    /// The mailbox is not read during a run, so [`Drain`] waits for it.
    fn run_job(&mut self, context: &mut Context<Self>) {
        *self.handle.deadline.lock() = Instant::now().checked_add(self.job.timeout);
        context.wait(self.job.clone().run_once().into_actor(self).map(|result, this, context| {
            let delay = this.record_result(result);
            context.run_later(delay, Self::run_job);
        }));
    }

    /// Returns the delay until the next run.
    fn record_result(&mut self, result: Result<()>) -> Duration {
        let Job { name, interval, .. } = self.job;
        *self.handle.deadline.lock() = None;
        self.handle.run_count.fetch_add(1, Ordering::Relaxed);
        let Err(error) = result else {
            self.handle.consecutive_failure_count.store(0, Ordering::Relaxed);
            self.last_error = None;
            return interval;
        };
        let error = error.to_string();
        if self.last_error.as_ref() != Some(&error) {
            log!(error, job = name, error, "a background job failed, and will be tried again");
        }
        self.last_error = Some(error);
        self.handle.failure_count.fetch_add(1, Ordering::Relaxed);
        let earlier_failure_count = self.handle.consecutive_failure_count.fetch_add(1, Ordering::Relaxed);
        interval.saturating_mul(2_u32.saturating_pow(earlier_failure_count)).min(MAX_BACKOFF.max(interval))
    }
}

impl Handler<Drain> for JobActor {
    type Result = ();

    fn handle(&mut self, _: Drain, context: &mut Context<Self>) {
        context.stop();
    }
}
