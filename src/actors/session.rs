//! The session actor owns one live channel: a stdio client, or an open stream.
//!
//! - **State:** its calls in flight, its subscriptions, and the bounded outbox to the client.
//! - **Handles:** [`Receive`] and [`InputClosed`] from the stdio transport, and [`SessionEvent`].
//! - **Sends:** [`Stop`] to its request actors.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use actix::prelude::*;
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::{
    OwnedSemaphorePermit,
    mpsc::{OwnedPermit, error::TrySendError},
};

use super::{
    Accepted, TransportContext, accept_batch, accept_message,
    request::{RequestActor, run_request},
};
use crate::{
    access::Caller,
    dispatch::{FinishedRequest, Reply, Subscription, check_readability},
    handler::{CatalogItemKind, Outbox, Outgoing, Replies, StopReason},
    protocol::{self, Id, Incoming, RpcError, RpcErrorCode},
    state::{Peer, Permit, PermitKind, ServerState, SessionEvent, Stop},
};

/// Keeps proxies from closing a quiet stream, and shows up a client that has gone.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// An open stream's actor, outbox and HTTP buffers.
const STREAM_MEMORY_BYTES: usize = 24 << 10;
const FLUSH_RETRY_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct SessionActor {
    server_state: Arc<ServerState>,
    peer: Peer,
    outbox: Outbox,
    pub(crate) replies: Replies,
    calls: HashMap<Id, Addr<RequestActor>>,
    subscriptions: Vec<Subscription>,
    /// Notifications that did not fit into the outbox, each once. The subscriptions bound their number.
    backlog: Vec<Bytes>,
    /// The updated resources whose readability is still to be checked.
    updated_uris: BTreeSet<String>,
    is_checking_updates: bool,
    /// Only a stream has one. A stream ends with its subscription.
    stream: Option<Permit>,
    slot: Option<usize>,
    /// The calls and batches that have not been answered.
    pending_reply_count: usize,
    is_finishing: bool,
}

impl SessionActor {
    /// The session of a client that sends all its messages through it.
    pub(crate) fn open(server_state: &Arc<ServerState>, peer: Peer, outbox: Outbox) -> Self {
        Self {
            server_state: Arc::clone(server_state),
            peer,
            outbox,
            replies: Replies::default(),
            calls: HashMap::new(),
            subscriptions: Vec::new(),
            backlog: Vec::new(),
            updated_uris: BTreeSet::new(),
            is_checking_updates: false,
            stream: None,
            slot: None,
            pending_reply_count: 0,
            is_finishing: false,
        }
    }

    /// Starts the session of a stream that carries one subscription.
    pub(crate) fn stream(
        server_state: &Arc<ServerState>,
        peer: Peer,
        outbox: Outbox,
        subscription: Subscription,
    ) -> Result<(), RpcError> {
        let mut session = Self::open(server_state, peer, outbox);
        let permit = session.peer.connection_state.acquire_permit(PermitKind::Stream)?;
        session.stream = Some(permit.with_memory(STREAM_MEMORY_BYTES)?);
        // Even with nothing to acknowledge, a first write sends the response's head.
        let _ = session.outbox.try_send(subscription.build_acknowledgement().unwrap_or_default().into());
        session.subscriptions.push(subscription);
        Self::create(|context| {
            // Before the client sees the acknowledgement, so that it misses nothing after it.
            session.register_session(context);
            session
        });
        Ok(())
    }

    fn register_session(&mut self, context: &mut Context<Self>) {
        let token = self.peer.token.as_ref().filter(|_| self.stream.is_some()).map(|token| token.hash);
        self.slot.get_or_insert_with(|| {
            self.peer.connection_state.add_session(context.address().recipient(), token)
        });
        if self.server_state.is_draining() {
            context.notify(SessionEvent::End);
        }
    }

    /// Ends a stream when its access token expires, or if that was revoked before the session joined.
    /// The revocation actor sees to later revocations.
    fn schedule_token_expiry(&self, context: &mut Context<Self>) {
        let Some(token) = &self.peer.token else { return };
        context.notify_later(SessionEvent::End, token.expires_at.since(self.server_state.config.clock.now()));
        let server_state = Arc::clone(&self.server_state);
        let credential = crate::access::Credential::Token(token.hash);
        let is_revoked = async move { matches!(server_state.authenticate(&credential).await, Ok(None)) };
        context.spawn(is_revoked.into_actor(self).map(|is_revoked, _, context| {
            if is_revoked {
                context.notify(SessionEvent::End);
            }
        }));
    }

    /// Notifies the client of the next updated resource, if its handler lets the caller know of it.
    fn check_next_update(&mut self, context: &mut Context<Self>) {
        if self.is_checking_updates {
            return;
        }
        let Some(uri) = self.updated_uris.pop_first() else { return };
        self.is_checking_updates = true;
        let readability = check_readability(
            run_request,
            &self.server_state,
            &self.peer.caller,
            &self.peer.connection_state,
            &uri,
        );
        context.spawn(readability.into_actor(self).map(move |readability, this, context| {
            let subscriptions = this.subscriptions.iter_mut();
            let lines =
                subscriptions.filter_map(|one| one.report_update(&this.peer, &uri, readability)).collect();
            this.queue_notifications(lines, context);
            this.is_checking_updates = false;
            this.check_next_update(context);
        }));
    }

    fn queue_notifications(&mut self, lines: Vec<Bytes>, context: &mut Context<Self>) {
        let was_clear = self.backlog.is_empty();
        for line in lines {
            if was_clear || !self.backlog.contains(&line) {
                self.backlog.push(line);
            }
        }
        if was_clear {
            self.flush_backlog(context);
        }
    }

    fn flush_backlog(&mut self, context: &mut Context<Self>) {
        let sent = self
            .backlog
            .iter()
            .take_while(|line| self.outbox.try_send(Bytes::clone(line).into()).is_ok())
            .count();
        self.backlog.drain(..sent);
        if !self.backlog.is_empty() {
            context.run_later(FLUSH_RETRY_DELAY, Self::flush_backlog);
        }
    }

    /// Ends every subscription with a response that marks the closure as graceful.
    fn close_subscriptions(&mut self, context: &mut Context<Self>) {
        let closing_responses = self
            .subscriptions
            .iter()
            .filter_map(|subscription| subscription.build_closing_response(&self.server_state))
            .collect();
        // A session-level subscription stays: its client cannot renew it, and its role may regain access.
        self.subscriptions.retain(|subscription| subscription.id.is_none());
        self.queue_notifications(closing_responses, context);
    }

    fn send_reply(&mut self, finished: FinishedRequest, room: ReplyPermit) {
        let max_subscriptions = self.server_state.settings().limits.streams;
        let outgoing = match finished.subscription() {
            Some(_) if self.subscriptions.len() >= max_subscriptions => {
                let refusal = RpcError::new(
                    RpcErrorCode::TOO_MANY,
                    format!("A session has at most {max_subscriptions} subscriptions."),
                );
                Some(Reply::refusal(Some(finished.id()), &refusal).into())
            }
            Some(subscription) => {
                self.subscriptions.push(subscription.clone());
                subscription.build_acknowledgement().map(Into::into)
            }
            None => finished.into_reply(&self.server_state).map(Into::into),
        };
        if let Some(outgoing) = outgoing {
            room.send(outgoing);
        }
    }

    fn stop_if_done(&mut self, context: &mut Context<Self>) {
        if self.is_finishing && self.pending_reply_count == 0 {
            self.close_subscriptions(context);
            context.stop();
        }
    }
}

impl Actor for SessionActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.register_session(context);
        let outbox = self.outbox.clone();
        context.spawn(
            async move { outbox.closed().await }.into_actor(self).map(|(), _, context| context.stop()),
        );
        if self.stream.is_some() {
            self.schedule_token_expiry(context);
            context.run_interval(KEEP_ALIVE_INTERVAL, |this, context| {
                // The socket's buffers and then the outbox have filled up: the client does not read.
                if let Err(TrySendError::Full(_)) = this.outbox.try_send(Bytes::new().into()) {
                    context.stop();
                }
            });
        }
    }
}

impl Drop for SessionActor {
    fn drop(&mut self) {
        self.calls.values().for_each(|call| call.do_send(Stop(StopReason::Cancelled)));
        if let Some(slot) = self.slot {
            self.peer.connection_state.remove_session(slot);
        }
    }
}

impl Handler<SessionEvent> for SessionActor {
    type Result = ();

    fn handle(&mut self, event: SessionEvent, context: &mut Context<Self>) {
        let subscriptions = self.subscriptions.iter();
        let lines = match event {
            SessionEvent::ListChanged(kind) => {
                subscriptions.filter_map(|one| one.build_list_changed_notification(kind)).collect()
            }
            SessionEvent::ResourcesUpdated(uris) => {
                for subscription in &mut self.subscriptions {
                    self.updated_uris.extend(subscription.select_subscribed(&self.peer, &uris));
                }
                return self.check_next_update(context);
            }
            SessionEvent::CallerChanged(caller) => {
                let before = std::mem::replace(&mut self.peer.caller, caller);
                let kinds = [CatalogItemKind::Tool, CatalogItemKind::Resource, CatalogItemKind::Prompt];
                let changed =
                    subscriptions.filter(|_| before.permissions() != self.peer.caller.permissions());
                changed
                    .flat_map(|one| kinds.map(|kind| one.build_list_changed_notification(kind)))
                    .flatten()
                    .collect()
            }
            SessionEvent::End => {
                self.close_subscriptions(context);
                return self.stream.iter().for_each(|_| context.stop());
            }
        };
        self.queue_notifications(lines, context);
    }
}

/// Reserved outbox capacity for one reply, and its permit among the calls in flight.
pub(crate) struct ReplyPermit(pub(crate) OwnedPermit<Outgoing>, pub(crate) Option<OwnedSemaphorePermit>);

impl ReplyPermit {
    fn send(self, reply: Outgoing) {
        let Self(outbox_permit, _call_permit) = self;
        outbox_permit.send(reply);
    }
}

/// A line from the client, who it is from now, and room in the outbox for the reply.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Receive {
    pub(crate) caller: Caller,
    pub(crate) incoming: Incoming,
    pub(crate) room: ReplyPermit,
}

impl Handler<Receive> for SessionActor {
    type Result = ();

    fn handle(&mut self, Receive { caller, incoming, room }: Receive, context: &mut Context<Self>) {
        if caller != self.peer.caller {
            Handler::handle(self, SessionEvent::CallerChanged(caller), context);
        }
        let outbox = &self.outbox;
        let route = TransportContext {
            announced_revision: None,
            replies: &self.replies,
            outbox: &|| Some(outbox.clone()),
        };
        let message = match incoming {
            Incoming::One(message) => message,
            Incoming::Batch(messages) => {
                let replies = accept_batch(&self.server_state, &mut self.peer, messages, route);
                let session = context.address();
                self.pending_reply_count += 1;
                actix::spawn(replies.map(move |replies| {
                    if let Some(replies) = replies {
                        room.send(replies);
                    }
                    session.do_send(CallFinished(None));
                }));
                return;
            }
        };
        let id = match &message {
            Ok(protocol::Message::Cancelled(id)) => {
                self.calls.get(id).into_iter().for_each(|call| call.do_send(Stop(StopReason::Cancelled)));
                self.subscriptions.retain(|subscription| subscription.id.as_ref() != Some(id));
                None
            }
            Ok(protocol::Message::Request(request)) => Some(request.id.clone()),
            _ => None,
        };
        let had_handshake = self.peer.handshake.is_some();
        match accept_message(&self.server_state, &mut self.peer, message, route) {
            Accepted::NoReply => {}
            Accepted::Refused(reply) => room.send(reply.into()),
            Accepted::Started(mut exchange) => match (&mut exchange).now_or_never() {
                Some(finished) => self.send_reply(finished, room),
                None => {
                    self.calls.extend(id.map(|id| (id, exchange.address())));
                    self.pending_reply_count += 1;
                    let session = context.address();
                    // A task of its own, as an actor polls all of its futures whenever one is woken.
                    actix::spawn(
                        exchange.map(move |finished| session.do_send(CallFinished(Some((finished, room))))),
                    );
                }
            },
        }
        if !had_handshake && self.peer.handshake.is_some() {
            self.subscriptions.push(Subscription::of_session());
        }
    }
}

/// A call, or else a batch, that had to wait has ended.
#[derive(Message)]
#[rtype("()")]
struct CallFinished(Option<(FinishedRequest, ReplyPermit)>);

impl Handler<CallFinished> for SessionActor {
    type Result = ();

    fn handle(&mut self, CallFinished(call): CallFinished, context: &mut Context<Self>) {
        if let Some((finished, room)) = call {
            self.calls.remove(finished.id());
            self.send_reply(finished, room);
        }
        self.pending_reply_count -= 1;
        self.stop_if_done(context);
    }
}

/// The client has sent its last line. Answer what it asked, and stop.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct InputClosed;

impl Handler<InputClosed> for SessionActor {
    type Result = ();

    fn handle(&mut self, _: InputClosed, context: &mut Context<Self>) {
        self.is_finishing = true;
        self.replies.close();
        self.stop_if_done(context);
    }
}
