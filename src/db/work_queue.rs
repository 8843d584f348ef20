//! A bounded, fair queue with the threads that serve it. Threads start when needed and end when idle.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{
    fair_queue::{FairQueue, QueueKey},
    job::build_busy_error,
};
use crate::error::{Result, catch_panic, log};

const MAX_ITEMS_PER_KEY: usize = 8192;
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Processes one item on a worker thread. It may dequeue further items.
type ItemHandler<T> = Box<dyn Fn(T, &mut Worker<T>) + Send + Sync>;

pub(super) struct WorkQueue<T> {
    name: &'static str,
    max_threads: usize,
    serve: ItemHandler<T>,
    state: Mutex<QueueState<T>>,
    work: Condvar,
    /// Threads that hold a connection wait here, and are woken before those that would fetch one.
    work_for_holders: Condvar,
}

struct QueueState<T> {
    queue: FairQueue<T>,
    thread_count: usize,
    /// A thread has been woken or started and has not yet looked at the queue.
    is_waking: bool,
    is_closed: bool,
    dequeued_count: u64,
    /// When [`WorkQueue::measure_stall`] first saw items waiting at the current `dequeued_count`.
    first_seen_waiting: Option<(u64, Instant)>,
}

impl<T: Send + 'static> WorkQueue<T> {
    /// One principal's items occupy at most `max_threads_per_principal` of the threads.
    pub(super) fn new(
        name: &'static str,
        max_threads: usize,
        max_threads_per_principal: usize,
        serve: impl Fn(T, &mut Worker<T>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            name,
            max_threads,
            serve: Box::new(serve),
            state: Mutex::new(QueueState {
                queue: FairQueue::new(max_threads_per_principal),
                thread_count: 0,
                is_waking: false,
                is_closed: false,
                dequeued_count: 0,
                first_seen_waiting: None,
            }),
            work: Condvar::new(),
            work_for_holders: Condvar::new(),
        })
    }

    /// Queues `item` and sees that a thread will take it.
    pub(super) async fn submit(self: &Arc<Self>, key: QueueKey, item: T) -> Result<()> {
        if !self.state.lock().queue.push(key, item, MAX_ITEMS_PER_KEY) {
            return Err(build_busy_error());
        }
        // The other calls that are ready on this worker queue theirs first, so that one switch of
        // threads serves them all.
        let _wake = WakeOnDrop(self);
        tokio::task::yield_now().await;
        Ok(())
    }

    /// Wakes or starts one worker, if an item can run and no worker is already waking.
    fn wake_worker(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.is_waking || !state.queue.has_runnable_item() {
            return;
        }
        if self.work_for_holders.notify_one() || self.work.notify_one() {
            state.is_waking = true;
        } else if state.thread_count < self.max_threads {
            let worker = Worker { work_queue: Arc::clone(self), running_key: None };
            match std::thread::Builder::new().name(self.name.to_owned()).spawn(move || worker.run()) {
                Ok(_) => {
                    state.thread_count += 1;
                    state.is_waking = true;
                }
                Err(error) => log!(error, %error, "a database thread could not start"),
            }
        }
    }

    pub(super) fn count_waiting(&self) -> usize {
        self.state.lock().queue.count_waiting()
    }

    /// For how long items have waited while none was dequeued, as far as earlier calls of this have seen.
    pub(super) fn measure_stall(&self) -> Duration {
        let mut state = self.state.lock();
        let dequeued_count = state.dequeued_count;
        let earlier = state.first_seen_waiting.filter(|(count, _)| *count == dequeued_count);
        let (_, since) = earlier.unwrap_or((dequeued_count, Instant::now()));
        state.first_seen_waiting = (state.queue.count_waiting() > 0).then_some((dequeued_count, since));
        since.elapsed()
    }

    /// Lets idle threads end now.
    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.work.notify_all();
        self.work_for_holders.notify_all();
    }
}

/// One thread of a [`WorkQueue`]. Asking for the next item marks its previous one as finished.
pub(super) struct Worker<T> {
    work_queue: Arc<WorkQueue<T>>,
    running_key: Option<QueueKey>,
}

impl<T: Send + 'static> Worker<T> {
    fn run(mut self) {
        let work_queue = Arc::clone(&self.work_queue);
        work_queue.state.lock().is_waking = false;
        loop {
            let Some(item) = self.wait_for_item(|queue| &queue.work, Instant::now() + IDLE_TIMEOUT) else {
                let mut state = work_queue.state.lock();
                if !state.queue.has_runnable_item() {
                    state.thread_count -= 1;
                    return;
                }
                continue;
            };
            let served = catch_panic(|| {
                (work_queue.serve)(item, &mut self);
                Ok(())
            });
            if let Err(error) = served {
                log!(error, %error, "a database thread failed");
            }
        }
    }

    fn wait_for_item(&mut self, get_condvar: fn(&WorkQueue<T>) -> &Condvar, deadline: Instant) -> Option<T> {
        let mut state = finish_item(&self.work_queue, &mut self.running_key);
        while !state.queue.has_runnable_item()
            && !state.is_closed
            && !get_condvar(&self.work_queue).wait_until(&mut state, deadline).timed_out()
        {
            state.is_waking = false;
        }
        start_item(&mut state, &mut self.running_key, |_, _| true)
    }

    /// The next item, for a thread that keeps its connection until `deadline`.
    pub(super) fn next_until(&mut self, deadline: Instant) -> Option<T> {
        (Instant::now() < deadline)
            .then(|| self.wait_for_item(|queue| &queue.work_for_holders, deadline))
            .flatten()
    }

    /// The next item, if one is queued and satisfies `predicate`.
    pub(super) fn next_if(&mut self, predicate: impl FnOnce(QueueKey, &T) -> bool) -> Option<T> {
        let mut state = finish_item(&self.work_queue, &mut self.running_key);
        start_item(&mut state, &mut self.running_key, predicate)
    }

    /// Whether its current item is priority work.
    pub(super) fn has_priority(&self) -> bool {
        self.running_key == Some(QueueKey::Priority)
    }

    /// Sees that another thread takes what is queued, since this one may be busy for long.
    pub(super) fn wake_peer(&self) {
        self.work_queue.wake_worker();
    }
}

fn finish_item<'a, T>(
    work_queue: &'a WorkQueue<T>,
    running_key: &mut Option<QueueKey>,
) -> MutexGuard<'a, QueueState<T>> {
    let mut state = work_queue.state.lock();
    if let Some(key) = running_key.take() {
        state.queue.finish(key);
    }
    state
}

fn start_item<T>(
    state: &mut QueueState<T>,
    running_key: &mut Option<QueueKey>,
    predicate: impl FnOnce(QueueKey, &T) -> bool,
) -> Option<T> {
    let (key, item) = state.queue.pop_if(predicate)?;
    state.dequeued_count += 1;
    *running_key = Some(key);
    Some(item)
}

/// Wakes a thread even if the caller is cancelled while it yields.
struct WakeOnDrop<'a, T: Send + 'static>(&'a Arc<WorkQueue<T>>);

impl<T: Send + 'static> Drop for WakeOnDrop<'_, T> {
    fn drop(&mut self) {
        self.0.wake_worker();
    }
}
