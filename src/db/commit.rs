//! Decides the race between a call's commit and its being stopped, so that the response can state
//! which of the two happened.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::job::build_cancellation_error;
use crate::error::Result;

/// The commits of one call.
#[derive(Default)]
pub(crate) struct Commits {
    state: Mutex<CommitState>,
    finished: Notify,
}

#[derive(Default)]
struct CommitState {
    is_closed: bool,
    in_progress_count: usize,
    has_committed: bool,
}

impl Commits {
    /// Refuses every commit that has not begun. Returns whether one is in progress.
    pub(crate) fn close(&self) -> bool {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.in_progress_count > 0
    }

    /// Whether any write was committed, or may have been.
    pub(crate) fn has_committed(&self) -> bool {
        self.state.lock().has_committed
    }

    /// Resolves when no commit is in progress.
    pub(crate) async fn wait_until_finished(&self) {
        loop {
            let finished = self.finished.notified();
            if self.state.lock().in_progress_count == 0 {
                return;
            }
            finished.await;
        }
    }
}

/// One write's commit. It is in progress from when its closure has succeeded until this is dropped.
pub(super) struct PendingCommit {
    commits: Arc<Commits>,
    has_begun: AtomicBool,
    has_failed: AtomicBool,
}

impl PendingCommit {
    pub(super) fn new(commits: &Arc<Commits>) -> Arc<Self> {
        Arc::new(Self { commits: Arc::clone(commits), has_begun: false.into(), has_failed: false.into() })
    }

    /// Called on the database thread as the write's last step. An error rolls the write back.
    pub(super) fn begin(this: &Weak<Self>) -> Result<()> {
        let this = this.upgrade().ok_or_else(build_cancellation_error)?;
        let mut state = this.commits.state.lock();
        if state.is_closed {
            return Err(build_cancellation_error());
        }
        state.in_progress_count += 1;
        this.has_begun.store(true, Ordering::Release);
        Ok(())
    }

    pub(super) fn mark_failed(&self) {
        self.has_failed.store(true, Ordering::Release);
    }
}

impl Drop for PendingCommit {
    fn drop(&mut self) {
        if *self.has_begun.get_mut() {
            let mut state = self.commits.state.lock();
            state.in_progress_count -= 1;
            state.has_committed |= !*self.has_failed.get_mut();
            self.commits.finished.notify_waiters();
        }
    }
}
