//! Passes the client's lines to its session, no faster than the session's limits allow.
//!
//! Requests past a limit wait in a queue, so a client that pipelines is slowed and not refused. Reading goes on
//! meanwhile, so that a cancellation or an answer behind them takes effect at once.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use actix::Addr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::lines::InputLine;
use crate::{
    access::{Caller, Credential},
    actors::{Receive, ReplyPermit, SessionActor},
    handler::{Outbox, Replies},
    memory::MemoryBudget,
    protocol::{Incoming, Message, Rejected, Request, RpcError, RpcErrorCode},
    state::ServerState,
};

/// Reading stops while the waiting requests take this much memory.
const MAX_WAITING_BYTES: usize = 32 << 20;
const LIMIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(super) struct Intake {
    pub(super) server_state: Arc<ServerState>,
    pub(super) caller: Caller,
    pub(super) memory_budget: MemoryBudget,
    pub(super) session: Addr<SessionActor>,
    pub(super) replies: Replies,
    pub(super) outbox: Outbox,
    pub(super) call_permits: Arc<Semaphore>,
}

/// The messages that wait for a permit, each with its estimated memory.
#[derive(Default)]
struct WaitingMessages {
    messages: VecDeque<(Incoming, usize)>,
    total_bytes: usize,
}

impl WaitingMessages {
    fn push(&mut self, incoming: Incoming) {
        let bytes =
            size_of::<Incoming>() + incoming.list_requests().map(Request::estimate_memory).sum::<usize>();
        self.total_bytes += bytes;
        self.messages.push_back((incoming, bytes));
    }

    fn remove(&mut self, index: usize) -> Option<Incoming> {
        let (incoming, bytes) = self.messages.remove(index)?;
        self.total_bytes -= bytes;
        Some(incoming)
    }
}

impl Intake {
    /// Returns when the input has ended and every line has been passed on, or when the output has closed.
    pub(super) async fn run(&self, mut chunks: mpsc::Receiver<Vec<InputLine>>) -> Option<()> {
        let mut waiting = WaitingMessages::default();
        let mut is_input_open = true;
        while is_input_open || !waiting.messages.is_empty() {
            let next_call_count = waiting.messages.front().map(|(incoming, _)| self.count_calls(incoming));
            tokio::select! {
                biased;
                call_permit = self.acquire_call_permit(next_call_count) => {
                    self.pass_waiting_messages(&mut waiting, call_permit).await?;
                }
                chunk = chunks.recv(), if is_input_open && waiting.total_bytes < MAX_WAITING_BYTES => {
                    is_input_open = chunk.is_some();
                    for line in chunk.into_iter().flatten() {
                        self.accept_line(line, &mut waiting).await?;
                    }
                }
            }
        }
        Some(())
    }

    async fn accept_line(&self, line: InputLine, waiting: &mut WaitingMessages) -> Option<()> {
        let limits = &self.server_state.settings().limits;
        let incoming = match line {
            InputLine::Whole(bytes) => Incoming::parse(bytes, limits.batch),
            InputLine::TooLong => {
                let cause = format!("A line has at most {} bytes.", limits.message_bytes);
                let error = RpcError::new(RpcErrorCode::INVALID_REQUEST, cause);
                Incoming::One(Err(Rejected { id: None, error }))
            }
        };
        match &incoming {
            Incoming::One(Ok(Message::Cancelled(id))) => {
                let is_cancelled = |(incoming, _): &(Incoming, usize)| matches!(incoming, Incoming::One(Ok(Message::Request(request))) if request.id == *id);
                if let Some(index) = waiting.messages.iter().position(is_cancelled) {
                    return waiting.remove(index).map(drop);
                }
            }
            Incoming::One(Ok(Message::Response(..))) => {}
            _ => {
                waiting.push(incoming);
                return Some(());
            }
        }
        let room = ReplyPermit(self.outbox.clone().reserve_owned().await.ok()?, None);
        self.pass_message(&self.refresh_caller().await, incoming, room);
        Some(())
    }

    fn count_calls(&self, incoming: &Incoming) -> u32 {
        incoming.list_requests().count().min(self.server_state.settings().limits.calls_in_flight) as u32
    }

    /// Waits until `call_count` more calls are within the limits, and forever if it is `None`. It gives up, and lets
    /// the message be refused, if the running calls wait for an answer that may be behind it in the input.
    async fn acquire_call_permit(&self, call_count: Option<u32>) -> Option<OwnedSemaphorePermit> {
        let Some(call_count) = call_count else { return std::future::pending().await };
        let is_idle =
            || self.call_permits.available_permits() == self.server_state.settings().limits.calls_in_flight;
        let mut acquire = std::pin::pin!(async {
            // Subscriptions and tasks hold memory too, and waiting would not free theirs.
            while self.memory_budget.is_half_used() && !is_idle() {
                tokio::time::sleep(LIMIT_POLL_INTERVAL).await;
            }
            Arc::clone(&self.call_permits).acquire_many_owned(call_count).await.ok()
        });
        loop {
            tokio::select! {
                biased;
                call_permit = &mut acquire => return call_permit,
                () = async { tokio::time::sleep(LIMIT_POLL_INTERVAL).await } => if self.replies.has_pending() { return None },
            }
        }
    }

    /// Passes on the first message, and the following ones that need not wait. They share one lookup of the caller.
    async fn pass_waiting_messages(
        &self,
        waiting: &mut WaitingMessages,
        call_permit: Option<OwnedSemaphorePermit>,
    ) -> Option<()> {
        let mut next_room = Some(ReplyPermit(self.outbox.clone().reserve_owned().await.ok()?, call_permit));
        let caller = self.refresh_caller().await;
        let bytes_before = waiting.total_bytes;
        while let Some(room) = next_room {
            self.pass_message(&caller, waiting.remove(0)?, room);
            // The session reserves their memory only once this task yields.
            let has_passed_few = bytes_before - waiting.total_bytes < MAX_WAITING_BYTES / 4;
            let next = waiting.messages.front().filter(|_| has_passed_few);
            next_room = next.and_then(|(incoming, _)| {
                let call_permit =
                    Arc::clone(&self.call_permits).try_acquire_many_owned(self.count_calls(incoming));
                Some(ReplyPermit(self.outbox.clone().try_reserve_owned().ok()?, Some(call_permit.ok()?)))
            });
        }
        if !waiting.messages.is_empty() {
            tokio::task::yield_now().await;
        }
        Some(())
    }

    fn pass_message(&self, caller: &Result<Caller, RpcError>, incoming: Incoming, room: ReplyPermit) {
        self.session.do_send(match caller {
            Ok(caller) => Receive { caller: caller.clone(), incoming, room },
            Err(error) => {
                Receive { caller: self.caller.clone(), incoming: incoming.reject_requests(error), room }
            }
        });
    }

    /// The current state of the caller. An agent's connection is re-authenticated against the database.
    async fn refresh_caller(&self) -> Result<Caller, RpcError> {
        let Some(agent) = self.caller.agent().filter(|_| self.server_state.has_oauth()) else {
            return Ok(self.caller.clone());
        };
        let peer = self.server_state.authenticate(&Credential::Connection(agent.connection.clone())).await;
        let peer = peer.map_err(|error| RpcError::unavailable(&error))?;
        peer.map(|peer| peer.caller).ok_or_else(RpcError::connection_ended)
    }
}
