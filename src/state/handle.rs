//! Addresses of supervised actors, which stay valid across restarts.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use actix::{Message, Recipient};
use parking_lot::{Mutex, RwLock};

use crate::error::{Error, Result};

/// How long a caller waits for a supervised actor, which may itself be waiting for the database.
const ACTOR_REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// Sends `M` to a supervised actor. The supervisor replaces the recipient when it restarts the actor.
pub(crate) struct ActorHandle<M: Message<Result: Send> + Send> {
    recipient: RwLock<Option<Recipient<M>>>,
    pub(crate) stats: Arc<ActorStats>,
}

/// The counters of one supervised actor.
#[derive(Default)]
pub(crate) struct ActorStats {
    pub(crate) restart_count: AtomicU64,
    /// The messages that wait for a response.
    pub(crate) pending_request_count: AtomicUsize,
    /// The actor's `Addr`, through which a test makes it panic.
    #[cfg(test)]
    pub(crate) address: RwLock<Option<Box<dyn std::any::Any + Send + Sync>>>,
}

/// A job actor's address, and the outcomes of its runs.
pub(crate) struct JobHandle {
    pub(crate) name: &'static str,
    pub(crate) actor: ActorHandle<super::Drain>,
    pub(crate) run_count: AtomicU64,
    pub(crate) failure_count: AtomicU64,
    pub(crate) consecutive_failure_count: AtomicU32,
    /// When the run in progress times out. A run that outlasts this is blocking its thread.
    pub(crate) deadline: Mutex<Option<Instant>>,
}

impl JobHandle {
    pub(crate) fn new(name: &'static str) -> Self {
        Self {
            name,
            actor: ActorHandle::default(),
            run_count: AtomicU64::new(0),
            failure_count: AtomicU64::new(0),
            consecutive_failure_count: AtomicU32::new(0),
            deadline: Mutex::default(),
        }
    }
}

impl<M: Message<Result: Send> + Send> Default for ActorHandle<M> {
    fn default() -> Self {
        Self { recipient: RwLock::default(), stats: Arc::default() }
    }
}

impl<M: Message<Result: Send> + Send + 'static> ActorHandle<M> {
    pub(crate) fn set_recipient(&self, recipient: Recipient<M>) {
        *self.recipient.write() = Some(recipient);
    }

    pub(crate) fn tell(&self, message: M) {
        if let Some(recipient) = &*self.recipient.read() {
            recipient.do_send(message);
        }
    }

    /// Returns the actor's response, or an error if the actor is dead or does not respond in time.
    pub(crate) async fn ask(&self, message: M) -> Result<M::Result> {
        self.ask_within(ACTOR_REPLY_TIMEOUT, message).await
    }

    pub(crate) async fn ask_within(&self, timeout: Duration, message: M) -> Result<M::Result> {
        struct PendingGuard<'a>(&'a AtomicUsize);

        impl Drop for PendingGuard<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        let recipient = self.recipient.read().clone().ok_or_else(Error::shutting_down)?;
        self.stats.pending_request_count.fetch_add(1, Ordering::Relaxed);
        let _guard = PendingGuard(&self.stats.pending_request_count);
        let response = tokio::time::timeout(timeout, recipient.send(message)).await.ok().and_then(Result::ok);
        response.ok_or_else(|| Error::unavailable("The server cannot answer right now. Try again shortly."))
    }
}
