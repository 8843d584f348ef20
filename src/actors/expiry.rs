//! The expiry actor records that connections are in use, and deletes what has expired. No rule
//! depends on it: every deadline is also checked when its subject is presented.
//!
//! - **State:** the time of the next sweep.
//! - **Handles:** [`ConnectionUsed`].
//! - **Sends:** `AccessChanged` to the revocation actor, after each sweep.

use std::{sync::Arc, time::Duration};

use actix::prelude::*;

use super::supervisor::SupervisedActor;
use crate::{
    clock::Timestamp,
    error::{Result, log},
    state::{ActorHandle, ConnectionUsed, ServerState},
};

const CLOCK_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// On the server's clock, which a test can advance.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct ExpiryActor {
    server_state: Arc<ServerState>,
    next_sweep: Timestamp,
}

impl SupervisedActor for ExpiryActor {
    const NAME: &'static str = "expiry";
    type Message = ConnectionUsed;

    fn new(server_state: Arc<ServerState>) -> Self {
        Self { next_sweep: server_state.config.clock.now() + SWEEP_INTERVAL, server_state }
    }

    fn post(server_state: &ServerState) -> &ActorHandle<ConnectionUsed> {
        &server_state.expiry
    }
}

impl Actor for ExpiryActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(CLOCK_POLL_INTERVAL, |this, context| {
            let now = this.server_state.config.clock.now();
            // If the clock was set back, the sweep would otherwise wait for it to catch up.
            let is_too_far = this.next_sweep != Timestamp::NEVER && this.next_sweep > now + SWEEP_INTERVAL;
            if now < this.next_sweep && !is_too_far {
                return;
            }
            this.next_sweep = Timestamp::NEVER;
            context.spawn(delete_expired(Arc::clone(&this.server_state), now).into_actor(this).map(
                move |result, this, _| {
                    this.next_sweep = now + SWEEP_INTERVAL;
                    if let Err(error) = result {
                        log!(warn, %error, "the sweep failed, and will be tried again");
                    }
                },
            ));
        });
    }
}

async fn delete_expired(server_state: Arc<ServerState>, now: Timestamp) -> Result<()> {
    server_state.connections.evict_idle(now);
    server_state.memory_budgets.evict_unused();
    server_state.config.tasks.sweep(now).await?;
    match &server_state.config.site {
        Some(site) => site.sweep(now).await,
        None => Ok(()),
    }
}

impl Handler<ConnectionUsed> for ExpiryActor {
    type Result = ResponseFuture<()>;

    fn handle(
        &mut self,
        ConnectionUsed { connection, at }: ConnectionUsed,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let server_state = Arc::clone(&self.server_state);
        Box::pin(async move {
            if let Some(site) = &server_state.config.site
                && let Err(error) = site.record_use(connection, at).await
            {
                log!(warn, %error, "a connection's use could not be recorded");
            }
        })
    }
}
