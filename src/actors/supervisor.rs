//! The supervisor starts the long-lived actors, restarts one that stops or panics, and drains the server.
//!
//! - **State:** its children. All that a child needs after a restart is in the [`ServerState`] or the database.
//! - **Handles:** [`Drain`].
//! - **Sends:** [`Drain`] to the job actors, [`SessionEvent::End`] to sessions, and `Stop` to request actors.
//!
//! It runs on a thread and `System` of its own, whatever runtime the host has. `actix::Supervisor`
//! does not survive a panic, so it is not used.

use std::{
    rc::Rc,
    sync::{Arc, atomic::Ordering, mpsc},
    time::{Duration, Instant},
};

use actix::{dev::ToEnvelope, prelude::*};
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, join, join_all},
};

use crate::{
    error::{Result, log},
    handler::StopReason,
    state::{ActorHandle, ActorStats, Drain, PermitKind, ServerState, SessionEvent},
};

const RESTART_DELAY: Duration = Duration::from_millis(50);
/// How long calls and jobs in progress get to finish at shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the calls that were then stopped get to roll back.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

struct Supervisor {
    server_state: Arc<ServerState>,
}

impl Actor for Supervisor {
    type Context = Context<Self>;
}

/// A started actor: its counters, and a future that resolves when it has stopped.
pub(super) type StartedActor = (Arc<ActorStats>, LocalBoxFuture<'static, ()>);

/// How to start one supervised actor.
pub(crate) struct ChildSpec {
    pub(crate) name: &'static str,
    pub(super) start: Box<StartFunction>,
}

type StartFunction = dyn Fn(&Arc<ServerState>) -> StartedActor + Send;

/// An actor that runs on the supervisor's thread for as long as the server does.
pub(crate) trait SupervisedActor: Actor<Context = Context<Self>> {
    const NAME: &'static str;
    type Message: Message<Result: Send> + Send;

    fn new(server_state: Arc<ServerState>) -> Self;
    fn post(server_state: &ServerState) -> &ActorHandle<Self::Message>;
}

impl ChildSpec {
    pub(crate) fn of<A>() -> Self
    where
        A: SupervisedActor + Handler<A::Message, Context: ToEnvelope<A, A::Message>>,
    {
        let start = |server_state: &Arc<ServerState>| {
            let context = Context::<A>::new();
            let handle = A::post(server_state);
            handle.set_recipient(context.address().recipient());
            #[cfg(test)]
            handle.stats.address.write().replace(Box::new(context.address()));
            let task = actix::spawn(context.into_future(A::new(Arc::clone(server_state))));
            (Arc::clone(&handle.stats), task.map(drop).boxed_local())
        };
        Self { name: A::NAME, start: Box::new(start) }
    }
}

/// Starts the supervisor with its `children`, and returns when they can be sent messages.
pub(crate) fn start_supervisor(server_state: &Arc<ServerState>, children: Vec<ChildSpec>) -> Result<()> {
    let server_state = Arc::clone(server_state);
    let (ready_sender, ready_receiver) = mpsc::channel();
    std::thread::Builder::new().name("mandate".to_owned()).spawn(move || {
        let system = System::new();
        system.block_on(async move {
            server_state.background_arbiter.get_or_init(|| Arbiter::new().handle());
            Supervisor::create(|context| {
                server_state.supervisor.set_recipient(context.address().recipient());
                let supervisor = Supervisor { server_state };
                for child in children {
                    supervisor.start_child(Rc::new(child), context);
                }
                supervisor
            });
        });
        let _ = ready_sender.send(());
        system.run()
    })?;
    Ok(ready_receiver.recv()?)
}

impl Supervisor {
    fn start_child(&self, child: Rc<ChildSpec>, context: &mut Context<Self>) {
        let (health, stopped) = (child.start)(&self.server_state);
        context.spawn(stopped.into_actor(self).map(move |(), this, context| {
            if this.server_state.is_draining() {
                return;
            }
            log!(error, actor = child.name, "an actor stopped, and is being restarted");
            health.restart_count.fetch_add(1, Ordering::Relaxed);
            context.run_later(RESTART_DELAY, move |this, context| this.start_child(child, context));
        }));
    }
}

impl Handler<Drain> for Supervisor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, _: Drain, _: &mut Context<Self>) -> Self::Result {
        let server_state = Arc::clone(&self.server_state);
        server_state.draining.store(true, Ordering::Release);
        server_state.broadcast(&SessionEvent::End);
        Box::pin(async move {
            let jobs = join_all(
                server_state.config.jobs.iter().map(|job| job.actor.ask_within(DRAIN_TIMEOUT, Drain)),
            );
            join(jobs, wait_until_released(&server_state, &[PermitKind::Call], DRAIN_TIMEOUT)).await;
            server_state
                .connections
                .all()
                .iter()
                .for_each(|connection_state| connection_state.stop_calls(StopReason::Shutdown));
            wait_until_released(
                &server_state,
                &[PermitKind::Call, PermitKind::Task, PermitKind::Stream],
                STOP_TIMEOUT,
            )
            .await;
            System::current().stop();
        })
    }
}

/// Waits until no connection holds a permit of these `kinds`, or until `timeout`.
async fn wait_until_released(server_state: &ServerState, kinds: &[PermitKind], timeout: Duration) {
    let deadline = Instant::now() + timeout;
    let is_any_held = || {
        server_state
            .connections
            .all()
            .iter()
            .any(|connection_state| kinds.iter().any(|&kind| connection_state.held(kind) > 0))
    };
    while is_any_held() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
