//! Accepts a message from either transport: negotiates the protocol, counts it against its limits, and
//! starts its request actor.

use std::{rc::Rc, sync::Arc};

use bytes::Bytes;
use futures_util::future::join_all;

use super::RequestFuture;
use crate::{
    dispatch::Reply,
    error::Error,
    handler::{Call, CallOrigin, Channel, Outbox, Outgoing, Replies},
    protocol::{
        Handshake, Id, LogLevel, Message, Method, NegotiatedProtocol, Rejected, Request, Revision, RpcError,
        RpcErrorCode, write,
    },
    state::{Peer, Permit, PermitKind, ServerState},
};

/// What the transport knows of a message.
#[derive(Clone, Copy)]
pub(crate) struct TransportContext<'a> {
    /// The revision that it names.
    pub(crate) announced_revision: Option<Revision>,
    /// Where the client's responses to the server's requests go.
    pub(crate) replies: &'a Replies,
    /// Returns the outbox to the client, if the call may need one and the client supports it.
    pub(crate) outbox: &'a dyn Fn() -> Option<Outbox>,
}

#[allow(clippy::large_enum_variant, reason = "an exchange is the common case")]
pub(crate) enum Accepted {
    Started(RequestFuture),
    Refused(Reply),
    /// It was a notification or a response.
    NoReply,
}

/// An `initialize` leaves its handshake in `peer`.
pub(crate) fn accept_message(
    server_state: &Arc<ServerState>,
    peer: &mut Peer,
    message: Result<Message, Rejected>,
    route: TransportContext,
) -> Accepted {
    match message {
        Err(Rejected { id, error }) => return Accepted::Refused(Reply::refusal(id.as_ref(), &error)),
        Ok(Message::Request(request)) => {
            return match admit_request(server_state, peer, &request, route.announced_revision) {
                Ok((terms, permit)) => {
                    let channel = build_channel(peer, &request, terms, route);
                    let call = Call::new(
                        Arc::clone(&server_state.environment),
                        peer.caller.clone(),
                        peer.connection_state.memory_budget.clone(),
                        request,
                        terms,
                        CallOrigin::Client,
                        channel,
                    );
                    let session = peer.handshake.as_ref().map(|handshake| handshake.session.clone());
                    Accepted::Started(RequestFuture::start(server_state, call, session, Rc::new(permit)))
                }
                Err(error) => Accepted::Refused(Reply::refusal(Some(&request.id), &error)),
            };
        }
        Ok(Message::Cancelled(id)) => peer
            .handshake
            .iter()
            .for_each(|handshake| peer.connection_state.cancel_call(&handshake.session, &id)),
        Ok(Message::Response(id, reply)) => route.replies.deliver(&id, reply),
        Ok(Message::Notification) => {}
    }
    Accepted::NoReply
}

fn admit_request(
    server_state: &ServerState,
    peer: &mut Peer,
    request: &Request,
    announced: Option<Revision>,
) -> Result<(NegotiatedProtocol, Permit), RpcError> {
    if server_state.is_draining() {
        return Err(RpcError::unavailable(&Error::shutting_down()));
    }
    peer.connection_state.check_rate()?;
    if let Some(handshake) = Handshake::from_request(request)? {
        peer.handshake = Some(handshake);
    }
    // An `initialize` settles its own revision, whatever header a client sends with it.
    let announced = announced.filter(|_| request.method != Method::Initialize);
    Ok((
        NegotiatedProtocol::from_request(request, announced, peer.handshake.as_ref())?,
        peer.connection_state.acquire_permit(PermitKind::Call)?.with_memory(request.estimate_memory())?,
    ))
}

fn build_channel(
    peer: &Peer,
    request: &Request,
    terms: NegotiatedProtocol,
    route: TransportContext,
) -> Option<Channel> {
    let log_level = if terms.revision.is_modern() {
        if request.meta.log_level.is_none() && request.meta.progress_token.is_none() {
            return None;
        }
        request.meta.log_level
    } else {
        let session = peer.handshake.as_ref().map_or("", |handshake| &handshake.session);
        Some(
            peer.connection_state
                .with_preferences(session, |preferences| preferences.log_level)
                .flatten()
                .unwrap_or(LogLevel::Info),
        )
    };
    Some(Channel { outbox: (route.outbox)()?, log_level, replies: route.replies.clone() })
}

/// Runs the messages of a batch together. The result is `None` if none of them gets a reply.
pub(crate) fn accept_batch(
    server_state: &Arc<ServerState>,
    peer: &mut Peer,
    messages: Vec<Result<Message, Rejected>>,
    route: TransportContext,
) -> impl Future<Output = Option<Outgoing>> + use<> {
    let refuse = |id: Id| {
        let cause = "This request cannot be part of a batch. Send it alone.";
        Rejected { id: Some(id), error: RpcError::new(RpcErrorCode::INVALID_REQUEST, cause) }
    };
    let start = |message| {
        // A request with terms of its own is from a revision that has no batches.
        let message = match message {
            Ok(Message::Request(request))
                if request.meta.revision.is_some() || request.method == Method::Initialize =>
            {
                Err(refuse(request.id))
            }
            other => other,
        };
        let accepted = accept_message(server_state, peer, message, route);
        let server_state = Arc::clone(server_state);
        async move {
            match accepted {
                Accepted::Started(exchange) => exchange.await.into_reply(&server_state),
                Accepted::Refused(reply) => Some(reply),
                Accepted::NoReply => None,
            }
        }
    };
    let all = join_all(messages.into_iter().map(start).collect::<Vec<_>>());
    async {
        let mut lines = Vec::new();
        let mut batch = Outgoing::from(Bytes::new());
        for Reply { message, .. } in all.await.into_iter().flatten() {
            lines.push(message.line);
            batch.scopes.extend(message.scopes);
            batch.reservations.extend(message.reservations);
        }
        (!lines.is_empty()).then(|| Outgoing { line: write::encode_batch(lines).into(), ..batch })
    }
}
