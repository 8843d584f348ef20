//! The request actor owns one message's unit of work: its scope, its deadline and its transactions.
//!
//! - **State:** the call, and its permit.
//! - **Handles:** [`Stop`], and `Suspended` from its own future.
//! - **Sends:** nothing.
//!
//! It is not spawned. Its transport polls it as an [`RequestFuture`], so a call that never waits starts
//! and ends within one poll on the worker that received it, and a client that goes away drops it.

use std::{
    cell::Cell,
    panic::AssertUnwindSafe,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    task::{self, Poll},
    time::{Duration, Instant},
};

use actix::{dev::ContextFut, prelude::*};
use futures_util::{FutureExt, future::LocalBoxFuture};
use tracing::Instrument;

use crate::{
    dispatch::{self, DispatchError, FinishedRequest, HandlerOutcome},
    error::{Error, log},
    handler::{Call, CallOrigin, Interruption, StopReason},
    state::{Permit, ServerState, Stop},
};

pub(crate) struct RequestActor {
    server_state: Arc<ServerState>,
    call: Call,
    /// The session of an older revision that the message came in.
    session: Option<String>,
    permit: Rc<Permit>,
    /// Its index among its connection's waiting calls.
    slot: Option<usize>,
    finished: Rc<Cell<Option<FinishedRequest>>>,
}

impl Actor for RequestActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let server_state = Arc::clone(&self.server_state);
        let call = self.call.clone();
        let permit = Rc::clone(&self.permit);
        let session = self.session.clone();
        let work = async move {
            let started = Instant::now();
            let context = dispatch::Context {
                server_state: &server_state,
                call: &call,
                connection_state: &permit.connection_state,
                session: session.as_deref(),
                stats: Default::default(),
                run_request,
            };
            let outcome = run_unit_of_work(&context).await;
            let result = dispatch::finalize_outcome(&context, outcome, started).await;
            FinishedRequest { scope: call.take_scope(), call, result }
        };
        context.spawn(work.into_actor(self).map(|finished, this, context| {
            this.finished.set(Some(finished));
            context.stop();
        }));
    }
}

/// Runs the handler until it returns, panics or is stopped, and rolls back what it left open.
async fn run_unit_of_work(context: &dispatch::Context<'_>) -> HandlerOutcome {
    let call = context.call;
    if context.server_state.settings().log_json {
        call.open_span();
    }
    let run = async {
        let mut handler = pin!(dispatch::dispatch_request(context));
        let interruption = tokio::select! {
            biased;
            result = &mut handler => return HandlerOutcome::Returned(result),
            interruption = call.wait_for_interruption() => interruption,
        };
        // A commit that has begun cannot be undone. If it is the handler's last step, its result is the response.
        if let Interruption::Stopped(StopReason::Deadline | StopReason::Revoked | StopReason::Shutdown) =
            interruption
            && let Some(committed) = call.close_commits()
        {
            tokio::select! {
                biased;
                Ok(answer) = handler => return HandlerOutcome::Returned(Ok(answer)),
                () = Box::pin(committed) => {}
            }
        }
        HandlerOutcome::Interrupted(interruption)
    };
    let outcome = AssertUnwindSafe(run.instrument(call.span())).catch_unwind().await;
    let lost_write = call.end();
    if let Some(rolled_back) = call.wait_for_rollbacks() {
        Box::pin(rolled_back).await;
    }
    let failed = |error| HandlerOutcome::Returned(Err(DispatchError::Handler(error)));
    match outcome {
        Err(panic) => failed(Error::from_panic(panic)),
        Ok(HandlerOutcome::Returned(Ok(_))) if lost_write => failed(Error::internal(
            "it succeeded with a transaction open, which was rolled back; call `commit` or `rollback`",
        )),
        Ok(outcome) => outcome,
    }
}

/// The call did not finish at once, so it needs a deadline and a way to be cancelled.
#[derive(Message)]
#[rtype("()")]
struct Suspended;

impl Handler<Suspended> for RequestActor {
    type Result = ();

    fn handle(&mut self, _: Suspended, context: &mut Context<Self>) {
        let name = self.session.clone().map(|session| (session, self.call.request().id.clone()));
        self.slot = Some(self.permit.connection_state.add_call(context.address().recipient(), name));
        self.schedule_deadline(Duration::ZERO, context);
    }
}

impl RequestActor {
    /// Sets the deadline. While a person is being asked it is put off, up to a task's time.
    fn schedule_deadline(&self, used: Duration, context: &mut Context<Self>) {
        let limits = &self.server_state.settings().limits;
        let max_duration = limits.task_time;
        let is_task = self.call.origin() == CallOrigin::Task;
        let allowed = if is_task { max_duration } else { limits.call_time };
        context.run_later(allowed, move |this, context| {
            if (this.call.take_input_wait_flag() || this.call.has_task_timeout())
                && used + allowed < max_duration
            {
                this.schedule_deadline(used + allowed, context);
            } else {
                this.call.stop_handler(StopReason::Deadline);
            }
        });
    }
}

impl Handler<Stop> for RequestActor {
    type Result = ();

    fn handle(&mut self, Stop(cut): Stop, _: &mut Context<Self>) {
        log!(debug, ?cut, method = self.call.request().method.as_str(), "a call is being stopped");
        self.call.stop_handler(cut);
    }
}

/// Here and not in `stopped`, which does not run when the client has gone.
impl Drop for RequestActor {
    fn drop(&mut self) {
        self.call.end();
        drop(self.call.take_scope());
        if let Some(slot) = self.slot {
            self.permit.connection_state.remove_call(slot);
        }
    }
}

/// A request actor, as the future of its end. Dropping it cancels the call.
pub(crate) struct RequestFuture {
    actor: ContextFut<RequestActor, Context<RequestActor>>,
    finished: Rc<Cell<Option<FinishedRequest>>>,
    has_waited: bool,
}

impl RequestFuture {
    pub(super) fn start(
        server_state: &Arc<ServerState>,
        call: Call,
        session: Option<String>,
        permit: Rc<Permit>,
    ) -> Self {
        let finished = Rc::default();
        let actor = RequestActor {
            server_state: Arc::clone(server_state),
            call,
            session,
            permit,
            slot: None,
            finished: Rc::clone(&finished),
        };
        Self { actor: Context::new().into_future(actor), finished, has_waited: false }
    }

    pub(super) fn address(&self) -> Addr<RequestActor> {
        self.actor.address()
    }
}

/// [`RequestFuture::start`], as a [`dispatch::RunRequest`].
pub(super) fn run_request(
    server_state: &Arc<ServerState>,
    call: Call,
    session: Option<String>,
    permit: Rc<Permit>,
) -> LocalBoxFuture<'static, FinishedRequest> {
    RequestFuture::start(server_state, call, session, permit).boxed_local()
}

impl Future for RequestFuture {
    type Output = FinishedRequest;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<FinishedRequest> {
        if Pin::new(&mut self.actor).poll(context).is_ready() {
            return Poll::Ready(
                self.finished.take().expect("a request actor stops only when it has finished"),
            );
        }
        if !std::mem::replace(&mut self.has_waited, true) {
            self.address().do_send(Suspended);
        }
        Poll::Pending
    }
}
