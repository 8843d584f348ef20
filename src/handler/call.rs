//! [`Call`]: everything that one message's handler can reach.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::{Answers, FromCall, Replies, WireQuestion, transactions::Transactions};
use crate::{
    access::Caller,
    error::{Result, catch_panic, log},
    memory::{MemoryBudget, MemoryReservation},
    protocol::{LogLevel, NegotiatedProtocol, Request, write::Line},
    secret::generate_id,
};

pub(super) type TypeMap = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// What all the calls of one server share.
#[derive(Default)]
pub(crate) struct Environment {
    state: TypeMap,
}

impl Environment {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: Arc<T>) {
        self.state.insert(TypeId::of::<T>(), value);
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        Arc::clone(self.state.get(&TypeId::of::<T>())?).downcast().ok()
    }
}

/// One message on its way to the client, with the scopes and the memory to release once it is written.
pub(crate) struct Outgoing {
    pub(crate) line: Line,
    pub(crate) scopes: Vec<ScopeGuard>,
    pub(crate) reservations: Vec<MemoryReservation>,
}

impl From<Bytes> for Outgoing {
    fn from(line: Bytes) -> Self {
        Self { line: line.into(), scopes: Vec::new(), reservations: Vec::new() }
    }
}

impl Outgoing {
    const END: &[u8] = b"\0";

    /// Ends a stream, which a handle that a tool has leaked would otherwise keep open.
    pub(crate) fn end() -> Self {
        Bytes::from_static(Self::END).into()
    }

    pub(crate) fn is_end(&self) -> bool {
        self.line.start == Self::END
    }
}

/// The bounded queue of messages to one client.
pub(crate) type Outbox = mpsc::Sender<Outgoing>;

/// The channel to the client while a call runs.
pub(crate) struct Channel {
    pub(crate) outbox: Outbox,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) replies: Replies,
}

/// Who started a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallOrigin {
    /// The client, who waits for the reply.
    Client,
    /// A task.
    Task,
    /// A person who approved it.
    Approval,
}

/// Why a handler is interrupted. It may be run again later, from its start.
pub(crate) enum Interruption {
    /// It needs the answers to these questions, by key.
    Input(Vec<(String, WireQuestion)>),
    /// It continues as a task.
    Task,
    /// It waits for a person's approval, with this summary.
    Review(String),
    /// It needs a client with this capability.
    Capability(serde_json::Value),
    /// It was stopped from outside, and does not run again.
    Stopped(StopReason),
}

/// Why a handler was stopped from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopReason {
    Cancelled,
    Deadline,
    Revoked,
    Shutdown,
}

/// One message being handled. Parameters such as [`Caller`] and [`Progress`](crate::Progress) are
/// taken from it, and so can a host's own types be, through [`FromCall`].
#[derive(Clone)]
pub struct Call(pub(super) Arc<CallInner>);

pub(super) struct CallInner {
    pub(super) environment: Arc<Environment>,
    pub(super) caller: Caller,
    memory_budget: MemoryBudget,
    pub(super) request: Request,
    pub(super) terms: NegotiatedProtocol,
    pub(super) origin: CallOrigin,
    pub(super) channel: Option<Channel>,
    span: OnceLock<tracing::Span>,
    pub(super) state: Mutex<CallState>,
    pub(super) ended: AtomicBool,
    /// Notified when the call ends or is interrupted.
    pub(super) state_changed: Notify,
}

#[derive(Default)]
pub(super) struct CallState {
    pub(super) scope: TypeMap,
    pub(super) answers: Answers,
    pub(super) interruption: Option<Interruption>,
    /// How many questions the client is being asked right now.
    pub(super) pending_question_count: usize,
    pub(super) has_waited: bool,
    has_task_timeout: bool,
    pub(super) progress: Option<f64>,
    pub(super) transactions: Transactions,
}

impl Call {
    pub(crate) fn new(
        environment: Arc<Environment>,
        caller: Caller,
        memory_budget: MemoryBudget,
        request: Request,
        terms: NegotiatedProtocol,
        origin: CallOrigin,
        channel: Option<Channel>,
    ) -> Self {
        Self(Arc::new(CallInner {
            environment,
            caller,
            memory_budget,
            request,
            terms,
            origin,
            channel,
            span: OnceLock::new(),
            state: Mutex::default(),
            ended: AtomicBool::new(false),
            state_changed: Notify::new(),
        }))
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// Anything that could be a context parameter: `call.get::<Db>()?`.
    pub fn get<T: FromCall>(&self) -> Result<T> {
        T::from_call(self)
    }

    pub(crate) fn get_memory_budget(&self) -> &MemoryBudget {
        &self.0.memory_budget
    }

    pub(crate) fn request(&self) -> &Request {
        &self.0.request
    }

    pub(crate) fn terms(&self) -> NegotiatedProtocol {
        self.0.terms
    }

    pub(crate) fn origin(&self) -> CallOrigin {
        self.0.origin
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.0.environment
    }

    /// Gives the call a span, so that whatever is logged for it carries an id of its own and the
    /// caller's trace context.
    pub(crate) fn open_span(&self) {
        let Request { method, target, meta, .. } = self.request();
        let method = method.as_str();
        let traceparent = meta.trace.parent.as_deref();
        let span = catch_panic(|| {
            Ok(tracing::info_span!("request", request_id = generate_id(), method, target, traceparent))
        });
        self.0.span.get_or_init(|| span.unwrap_or_else(|_| tracing::Span::none()));
    }

    pub(crate) fn span(&self) -> tracing::Span {
        self.0.span.get().cloned().unwrap_or_else(tracing::Span::none)
    }

    /// Gives the handler the answers of earlier rounds.
    pub(crate) fn set_answers(&self, answers: Answers) {
        self.0.state.lock().answers = answers;
    }

    pub(crate) fn answers(&self) -> Answers {
        self.0.state.lock().answers.clone()
    }

    /// Whether the call has spent time waiting for the client's answer since the previous check. Resets the flag.
    pub(crate) fn take_input_wait_flag(&self) -> bool {
        let mut state = self.0.state.lock();
        std::mem::take(&mut state.has_waited) || state.pending_question_count > 0
    }

    /// Gives the call a task's timeout, without making it one.
    pub(super) fn use_task_timeout(&self) {
        self.0.state.lock().has_task_timeout = true;
    }

    pub(crate) fn has_task_timeout(&self) -> bool {
        self.0.state.lock().has_task_timeout
    }

    /// Refuses the commits that have not begun. If any is in progress, returns a future that waits for it.
    pub(crate) fn close_commits(&self) -> Option<impl Future<Output = ()> + use<>> {
        self.0.state.lock().transactions.close_commits()
    }

    /// Whether the call has committed a write through a `Db`.
    pub(crate) fn has_committed(&self) -> bool {
        self.0.state.lock().transactions.has_committed()
    }

    /// Stops the handler at its next await.
    pub(crate) fn stop_handler(&self, reason: StopReason) {
        self.0.state.lock().interruption = Some(Interruption::Stopped(reason));
        self.0.state_changed.notify_waiters();
    }

    /// Stops the handler at this point. Questions asked together are collected.
    pub(super) async fn interrupt<T>(&self, interruption: Interruption) -> T {
        match (&mut self.0.state.lock().interruption, interruption) {
            (Some(Interruption::Input(all)), Interruption::Input(more)) => all.extend(more),
            (Some(_), _) => {}
            (none, first) => *none = Some(first),
        }
        self.0.state_changed.notify_waiters();
        std::future::pending().await
    }

    /// Resolves once the handler has asked to be stopped.
    pub(crate) async fn wait_for_interruption(&self) -> Interruption {
        self.wait_until(|| self.0.state.lock().interruption.take()).await
    }

    pub(super) async fn wait_until<T>(&self, ready: impl Fn() -> Option<T>) -> T {
        loop {
            let notified = self.0.state_changed.notified();
            if let Some(value) = ready() {
                return value;
            }
            notified.await;
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.0.ended.load(Ordering::Acquire)
    }

    /// Ends the unit of work: nothing more is written or sent for it, and the rollback of what is
    /// open starts. Tells whether a transaction was left without a commit or a rollback.
    pub(crate) fn end(&self) -> bool {
        if !self.0.ended.swap(true, Ordering::AcqRel) {
            self.0.state_changed.notify_waiters();
        }
        self.0.state.lock().transactions.abandon()
    }

    /// After [`end`](Self::end): a future that waits for the rollbacks, if there may be any.
    pub(crate) fn wait_for_rollbacks(&self) -> Option<impl Future<Output = ()> + use<>> {
        self.0.state.lock().transactions.wait_for_rollbacks()
    }

    /// Takes what the scope holds, if anything.
    pub(crate) fn take_scope(&self) -> Option<ScopeGuard> {
        Some(std::mem::take(&mut self.0.state.lock().scope)).filter(|scope| !scope.is_empty()).map(ScopeGuard)
    }
}

/// The values of a scope, which are disposed of when this is dropped.
pub(crate) struct ScopeGuard(TypeMap);

impl Drop for ScopeGuard {
    fn drop(&mut self) {
        for (_, value) in self.0.drain() {
            let disposed = catch_panic(|| {
                drop(value);
                Ok(())
            });
            if let Err(error) = disposed {
                log!(error, %error, "a value in a call's scope failed as it was dropped");
            }
        }
    }
}
