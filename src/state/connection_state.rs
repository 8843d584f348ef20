//! Per-connection state in this process: the counters for its limits, and the calls and
//! sessions to stop when it is revoked.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    net::IpAddr,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use actix::Recipient;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::{Mutex, RwLock};
use serde_json::json;
use slab::Slab;

use super::{SessionEvent, Stop};
use crate::{
    access::{Caller, ConnectionId, UserId},
    clock::Timestamp,
    handler::{Replies, StopReason},
    memory::{MemoryBudget, MemoryReservation},
    protocol::{Handshake, Id, LogLevel, RpcError, RpcErrorCode},
    secret::SecretHash,
    settings::Limits,
};

/// Idle time before eviction. The rate limiter refills within 60 s, so eviction grants no extra calls.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const PREFERENCES_RETENTION: Duration = Duration::from_secs(3600);

/// The key under which a call counts against the limits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RateLimitKey {
    Connection(ConnectionId),
    /// A user whom the host identified.
    User(UserId),
    Anonymous(Option<IpAddr>),
}

impl RateLimitKey {
    pub(crate) fn of(caller: &Caller) -> Self {
        caller.agent().map_or_else(
            || Self::User(caller.id().clone()),
            |agent| Self::Connection(agent.connection.clone()),
        )
    }
}

/// The sender of a message.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) caller: Caller,
    pub(crate) connection_state: Arc<ConnectionState>,
    pub(crate) handshake: Option<Handshake>,
    /// The access token that it presented, which a stream must not outlive.
    pub(crate) token: Option<PresentedToken>,
}

#[derive(Clone)]
pub(crate) struct PresentedToken {
    pub(crate) hash: SecretHash,
    pub(crate) expires_at: Timestamp,
}

/// The resources that a client has subscribed to, by URI.
pub(crate) type SubscribedResources = BTreeMap<String, SubscribedResource>;

#[derive(Clone)]
pub(crate) struct SubscribedResource {
    /// Whether the client could read it when that was last checked.
    pub(crate) is_readable: bool,
    /// For its URI, and for a notification that waits to be sent.
    pub(crate) _reservation: Arc<MemoryReservation>,
}

/// A resource that is limited per connection.
#[derive(Clone, Copy)]
pub(crate) enum PermitKind {
    Call,
    Stream,
    Task,
}

/// What a session of an older revision has asked for.
#[derive(Default)]
pub(crate) struct Preferences {
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) resources: SubscribedResources,
}

pub(crate) struct ConnectionState {
    pub(crate) key: RateLimitKey,
    /// Shared with the other connections of its user.
    pub(crate) memory_budget: MemoryBudget,
    limits: Limits,
    rate: Option<DefaultDirectRateLimiter>,
    held: [AtomicUsize; 3],
    last_used: AtomicI64,
    /// When the database was last told of a use.
    pub(crate) last_recorded: AtomicI64,
    /// Stops a call that was admitted just before the revocation, and had not yet registered.
    pub(crate) has_ended: AtomicBool,
    /// For calls over HTTP, where a response comes in a request of its own.
    pub(crate) replies: Replies,
    recipients: Mutex<ActiveRecipients>,
}

/// The session and the request id by which a call can be cancelled.
type CallName = (String, Id);

#[derive(Default)]
struct ActiveRecipients {
    /// The calls that had to wait.
    calls: Slab<(Recipient<Stop>, Option<CallName>)>,
    /// Each with the access token that opened it.
    sessions: Slab<(Recipient<SessionEvent>, Option<SecretHash>)>,
    /// By session, the most recently changed last.
    preferences: VecDeque<(String, Preferences)>,
}

/// One call, stream or task, counted until it is dropped.
pub(crate) struct Permit {
    pub(crate) connection_state: Arc<ConnectionState>,
    kind: PermitKind,
    reservation: Option<MemoryReservation>,
}

impl Permit {
    /// Also reserves `bytes` of its user's memory budget.
    pub(crate) fn with_memory(mut self, bytes: usize) -> Result<Self, RpcError> {
        self.reservation = Some(self.connection_state.reserve_memory(bytes)?);
        Ok(self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.connection_state.get_counter(self.kind).fetch_sub(1, Ordering::AcqRel);
    }
}

fn build_limit_error(message: String, wait: Duration) -> RpcError {
    RpcError::new(RpcErrorCode::TOO_MANY, message)
        .with_data(json!({ "retryAfterSeconds": wait.as_secs() + 1 }))
}

impl ConnectionState {
    fn get_counter(&self, kind: PermitKind) -> &AtomicUsize {
        let [calls, streams, tasks] = &self.held;
        match kind {
            PermitKind::Call => calls,
            PermitKind::Stream => streams,
            PermitKind::Task => tasks,
        }
    }

    pub(crate) fn held(&self, kind: PermitKind) -> usize {
        self.get_counter(kind).load(Ordering::Acquire)
    }

    pub(crate) fn check_rate(&self) -> Result<(), RpcError> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.check().map_err(|refusal| {
            build_limit_error(
                "This connection is past its limit of calls a minute.".into(),
                refusal.wait_time_from(rate.clock().now()),
            )
        })
    }

    pub(crate) fn reserve_memory(&self, bytes: usize) -> Result<MemoryReservation, RpcError> {
        self.memory_budget.reserve(bytes).map_err(|error| RpcError::overloaded(&error))
    }

    /// Counts one more of `kind`, whether or not that passes the limit. Also returns the count before.
    pub(crate) fn force_acquire_permit(self: &Arc<Self>, kind: PermitKind) -> (Permit, usize) {
        let previous_count = self.get_counter(kind).fetch_add(1, Ordering::AcqRel);
        (Permit { connection_state: Arc::clone(self), kind, reservation: None }, previous_count)
    }

    pub(crate) fn acquire_permit(self: &Arc<Self>, kind: PermitKind) -> Result<Permit, RpcError> {
        let (limit, label) = match kind {
            PermitKind::Call => (self.limits.calls_in_flight, "calls in flight"),
            PermitKind::Stream => (self.limits.streams, "open streams"),
            PermitKind::Task => (self.limits.tasks, "running tasks"),
        };
        let (permit, previous_count) = self.force_acquire_permit(kind);
        if previous_count >= limit {
            return Err(build_limit_error(
                format!("This connection is at its limit of {limit} {label}."),
                Duration::ZERO,
            ));
        }
        Ok(permit)
    }

    pub(crate) fn record_use(&self, now: Timestamp) {
        self.last_used.store(now.millis(), Ordering::Release);
    }

    pub(crate) fn was_used_since(&self, since: Timestamp) -> bool {
        self.last_used.load(Ordering::Acquire) >= since.millis()
    }

    /// Whether anything of it is running or open.
    pub(crate) fn is_busy(&self) -> bool {
        self.held.iter().any(|count| count.load(Ordering::Acquire) > 0)
            || !self.recipients.lock().sessions.is_empty()
    }

    pub(crate) fn add_call(&self, call: Recipient<Stop>, name: Option<CallName>) -> usize {
        let mut live = self.recipients.lock();
        if self.has_ended.load(Ordering::Acquire) {
            call.do_send(Stop(StopReason::Revoked));
        }
        live.calls.insert((call, name))
    }

    pub(crate) fn remove_call(&self, slot: usize) {
        self.recipients.lock().calls.try_remove(slot);
    }

    /// Cancels the call that has this id in this session.
    pub(crate) fn cancel_call(&self, session: &str, id: &Id) {
        let live = self.recipients.lock();
        let named = live
            .calls
            .iter()
            .filter(|(_, (_, name))| name.as_ref().is_some_and(|name| name.0 == session && name.1 == *id));
        named.for_each(|(_, (call, _))| call.do_send(Stop(StopReason::Cancelled)));
    }

    pub(crate) fn stop_calls(&self, cut: StopReason) {
        self.recipients.lock().calls.iter().for_each(|(_, (call, _))| call.do_send(Stop(cut)));
    }

    pub(crate) fn add_session(&self, session: Recipient<SessionEvent>, token: Option<SecretHash>) -> usize {
        let mut live = self.recipients.lock();
        if self.has_ended.load(Ordering::Acquire) {
            session.do_send(SessionEvent::End);
        }
        live.sessions.insert((session, token))
    }

    pub(crate) fn remove_session(&self, slot: usize) {
        self.recipients.lock().sessions.try_remove(slot);
    }

    pub(crate) fn notify_sessions(&self, event: &SessionEvent) {
        self.recipients.lock().sessions.iter().for_each(|(_, (session, _))| session.do_send(event.clone()));
    }

    /// Its sessions, by the access token that opened them.
    pub(crate) fn group_sessions_by_token(
        &self,
    ) -> HashMap<Option<SecretHash>, Vec<Recipient<SessionEvent>>> {
        let mut groups: HashMap<_, Vec<_>> = HashMap::new();
        for (_, (session, token)) in &self.recipients.lock().sessions {
            groups.entry(*token).or_default().push(session.clone());
        }
        groups
    }

    pub(crate) fn with_preferences<T>(
        &self,
        session: &str,
        read: impl FnOnce(&mut Preferences) -> T,
    ) -> Option<T> {
        self.recipients
            .lock()
            .preferences
            .iter_mut()
            .find(|(name, _)| name == session)
            .map(|(_, preferences)| read(preferences))
    }

    /// Sessions are never closed reliably, so only the most recent keep their preferences.
    pub(crate) fn update_preferences<T>(
        &self,
        session: &str,
        change: impl FnOnce(&mut Preferences) -> T,
    ) -> T {
        let all = &mut self.recipients.lock().preferences;
        let known = all.iter().position(|(name, _)| name == session).and_then(|index| all.remove(index));
        let mut entry = known.unwrap_or_else(|| (session.to_owned(), Preferences::default()));
        let value = change(&mut entry.1);
        all.push_back(entry);
        if all.len() > self.limits.streams {
            all.pop_front();
        }
        value
    }
}

/// The state of every recently active connection.
pub(crate) struct ConnectionStates {
    quota: Option<Quota>,
    limits: Limits,
    all: RwLock<HashMap<RateLimitKey, Arc<ConnectionState>>>,
}

impl ConnectionStates {
    pub(crate) fn new(calls_per_minute: u32, limits: Limits) -> Self {
        Self {
            quota: NonZeroU32::new(calls_per_minute).map(Quota::per_minute),
            limits,
            all: RwLock::default(),
        }
    }

    pub(super) fn get_or_create(
        &self,
        key: RateLimitKey,
        get_memory_budget: impl FnOnce(&RateLimitKey) -> MemoryBudget,
    ) -> Arc<ConnectionState> {
        if let Some(known) = self.all.read().get(&key) {
            return Arc::clone(known);
        }
        let create_state = |key: &RateLimitKey| ConnectionState {
            key: key.clone(),
            memory_budget: get_memory_budget(key),
            limits: self.limits.clone(),
            rate: self.quota.map(RateLimiter::direct),
            held: Default::default(),
            last_used: AtomicI64::new(0),
            last_recorded: AtomicI64::new(0),
            has_ended: AtomicBool::new(false),
            replies: Replies::default(),
            recipients: Mutex::default(),
        };
        Arc::clone(self.all.write().entry(key).or_insert_with_key(|key| Arc::new(create_state(key))))
    }

    pub(crate) fn all(&self) -> Vec<Arc<ConnectionState>> {
        self.all.read().values().cloned().collect()
    }

    /// Evicts the entries that are unreferenced and idle.
    pub(crate) fn evict_idle(&self, now: Timestamp) {
        self.all.write().retain(|_, connection_state| {
            let has_preferences = !connection_state.recipients.lock().preferences.is_empty();
            let retention = if has_preferences { PREFERENCES_RETENTION } else { IDLE_TIMEOUT };
            Arc::strong_count(connection_state) > 1 || connection_state.was_used_since(now - retention)
        });
    }
}
