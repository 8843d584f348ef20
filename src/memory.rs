//! The memory budget: how many bytes each user, and all of them together, may make the server hold.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{
    access::Principal,
    error::{Error, ErrorKind, Result},
    settings::Limits,
};

/// A user who holds no more than this is served even when others have used up the server's budget.
const GUARANTEED_BYTES: usize = 1 << 20;

/// One user's share of the server's memory. A tool takes it as a parameter.
///
/// Requests, unread responses and subscriptions are counted by the library. Reserve whatever else is
/// large before loading it.
///
/// ```
/// use mandate::{MemoryBudget, Result, tool};
///
/// /// Count the lines of the log.
/// #[tool(read_only)]
/// fn count_log_lines(budget: MemoryBudget) -> Result<String> {
///     let _reservation = budget.reserve(std::fs::metadata("app.log")?.len().try_into()?)?;
///     Ok(std::fs::read_to_string("app.log")?.lines().count().to_string())
/// }
/// ```
#[derive(Clone)]
pub struct MemoryBudget(Arc<UserUsage>);

struct UserUsage {
    principal: Principal,
    principal_hash: u64,
    reserved_bytes: AtomicUsize,
    server: Arc<ServerUsage>,
}

struct ServerUsage {
    reserved_bytes: AtomicUsize,
    limit: usize,
    user_limit: usize,
}

/// Bytes that count against a [`MemoryBudget`] until this is dropped.
#[must_use = "the bytes are released when it is dropped"]
pub struct MemoryReservation {
    budget: MemoryBudget,
    bytes: usize,
    /// The part of `bytes` that counts against the user.
    user_bytes: usize,
}

impl MemoryBudget {
    /// Reserves `bytes`. Past the user's limit it fails with [`ErrorKind::TooMany`], and past the server's with
    /// [`ErrorKind::Unavailable`]. One reservation takes at most three quarters of the user's limit, so that a job
    /// which is larger than that can run, and their small requests go on beside it.
    pub fn reserve(&self, bytes: usize) -> Result<MemoryReservation> {
        let (reservation, user_bytes, server_bytes) = self.add_bytes(bytes, self.0.server.user_limit / 4 * 3);
        let ServerUsage { limit, user_limit, .. } = *self.0.server;
        if user_bytes > user_limit {
            return Err(Error::new(
                ErrorKind::TooMany,
                format!(
                    "Your requests and unread responses are at their memory limit of {} MiB. Let some finish, \
                     and try again.",
                    user_limit >> 20
                ),
            ));
        }
        if server_bytes > limit && user_bytes.max(bytes) > GUARANTEED_BYTES {
            return Err(Error::unavailable("The server is at its memory limit. Try again shortly."));
        }
        Ok(reservation)
    }

    /// Counts `bytes` that are held already, whether or not that passes a limit.
    pub(crate) fn force_reserve(&self, bytes: usize) -> MemoryReservation {
        self.add_bytes(bytes, usize::MAX).0
    }

    /// Counts at most `max_user_bytes` against the user. Also returns the new totals of the user and of the server.
    fn add_bytes(&self, bytes: usize, max_user_bytes: usize) -> (MemoryReservation, usize, usize) {
        // Keeps the counters from overflowing. It is still past any limit that a machine can honour.
        let bytes = bytes.min(usize::MAX >> (usize::BITS / 16));
        let user_bytes = bytes.min(max_user_bytes);
        let user_total = self.0.reserved_bytes.fetch_add(user_bytes, Relaxed).saturating_add(user_bytes);
        let server_total = self.0.server.reserved_bytes.fetch_add(bytes, Relaxed).saturating_add(bytes);
        (MemoryReservation { budget: self.clone(), bytes, user_bytes }, user_total, server_total)
    }

    /// Whether the user holds more than half of their limit.
    pub(crate) fn is_half_used(&self) -> bool {
        self.0.reserved_bytes.load(Relaxed) > self.0.server.user_limit / 2
    }

    pub(crate) fn get_principal(&self) -> &Principal {
        &self.0.principal
    }

    pub(crate) fn get_principal_hash(&self) -> u64 {
        self.0.principal_hash
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.budget.0.reserved_bytes.fetch_sub(self.user_bytes, Relaxed);
        self.budget.0.server.reserved_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// The budgets of one server's users.
pub(crate) struct MemoryBudgets {
    server: Arc<ServerUsage>,
    by_principal: Mutex<HashMap<Principal, MemoryBudget>>,
}

impl MemoryBudgets {
    pub(crate) fn new(limits: &Limits) -> Self {
        let server = ServerUsage {
            reserved_bytes: AtomicUsize::new(0),
            limit: limits.memory_bytes,
            user_limit: limits.user_memory_bytes,
        };
        Self { server: Arc::new(server), by_principal: Mutex::default() }
    }

    pub(crate) fn get_or_create(&self, principal: Principal) -> MemoryBudget {
        let create_budget = |principal: &Principal| {
            MemoryBudget(Arc::new(UserUsage {
                principal: principal.clone(),
                principal_hash: principal.compute_hash(),
                reserved_bytes: AtomicUsize::new(0),
                server: Arc::clone(&self.server),
            }))
        };
        self.by_principal.lock().entry(principal).or_insert_with_key(create_budget).clone()
    }

    pub(crate) fn get_reserved_bytes(&self) -> usize {
        self.server.reserved_bytes.load(Relaxed)
    }

    /// Evicts the budgets that no connection and no reservation refers to.
    pub(crate) fn evict_unused(&self) {
        self.by_principal.lock().retain(|_, budget| Arc::strong_count(&budget.0) > 1);
    }
}
