//! `/mcp`: the Streamable HTTP transport.
//!
//! A request passes the Origin and Host check, then the identity guard, and only then is its body
//! read. Neither guard can be left out, since they are part of the handler.

mod guard;
mod headers;
mod respond;
mod stream;

use std::{cell::OnceCell, pin::pin, rc::Rc, sync::Arc};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web::{self, Payload, ServiceConfig},
};
use tokio::sync::mpsc;

use self::respond::{HttpRejection, McpResponder};
use super::body;
use crate::{
    actors::{Accepted, SessionActor, TransportContext, accept_batch, accept_message},
    dispatch::{FinishedRequest, Subscription},
    protocol::{self, Incoming, Message, Revision, RpcError, RpcErrorCode},
    server::Mandate,
    state::{Peer, PermitKind, ServerState},
};

/// Messages that may wait for a client that reads slowly.
const OUTBOX_CAPACITY: usize = 32;

impl Mandate {
    /// Adds the route `/mcp`, and nothing else, to an `App` or a `Scope`:
    /// `App::new().configure(mandate.route())`.
    ///
    /// The caller is the [`Caller`](crate::Caller) that the app's middleware put into the request's
    /// extensions, or else the holder of a token of the builder's site.
    pub fn route(&self) -> impl FnOnce(&mut ServiceConfig) + use<> {
        let mandate = self.clone();
        move |config| mandate.route_under("", config)
    }

    pub(super) fn route_under(&self, prefix: &str, config: &mut ServiceConfig) {
        for path in ["/mcp", "/mcp/"].into_iter().filter(|_| self.server_state().settings().agents) {
            // Shared within a worker, so that a call touches no counter which other workers do.
            let mandate = Rc::new(self.clone());
            config.service(web::resource(format!("{prefix}{path}")).to(
                move |request: HttpRequest, payload: Payload| {
                    let mandate = Rc::clone(&mandate);
                    async move { handle_request(mandate.server_state(), &request, payload).await }
                },
            ));
        }
    }
}

async fn handle_request(
    server_state: &Arc<ServerState>,
    request: &HttpRequest,
    payload: Payload,
) -> HttpResponse {
    let responder = McpResponder { server_state, request };
    let origin = match guard::check_origin(server_state, request) {
        Ok(origin) => origin,
        Err(refusal) => return responder.refuse(refusal),
    };
    let response = match *request.method() {
        Method::OPTIONS => Ok(guard::build_preflight_response(request)),
        Method::POST => handle_post(responder, payload).await,
        _ => Box::pin(open_session_stream(responder)).await,
    };
    guard::add_cors_headers(response.unwrap_or_else(|refusal| responder.refuse(refusal)), origin)
}

async fn handle_post(responder: McpResponder<'_>, payload: Payload) -> Result<HttpResponse, HttpRejection> {
    let McpResponder { server_state, request } = responder;
    let (mut peer, incoming) = read_message(responder, payload).await?;
    let rpc_request = if let Incoming::One(Ok(Message::Request(rpc_request))) = &incoming {
        Some(rpc_request)
    } else {
        None
    };
    let refuse = |error| HttpRejection::Rpc(rpc_request.map(|rpc_request| rpc_request.id.clone()), error);
    let announced = headers::validate_headers(server_state, request, rpc_request).map_err(refuse)?;
    let is_modern = announced.is_some_and(Revision::is_modern);
    let opens_session =
        rpc_request.is_some_and(|rpc_request| rpc_request.method == protocol::Method::Initialize);
    if !is_modern && !opens_session {
        peer.handshake = headers::verify_session(server_state, request, &peer.caller)?;
    }

    // Most calls send no notifications before their result, so the channel is created lazily.
    let channel = OnceCell::new();
    let outbox = || {
        headers::accepts_stream(request)
            .then(|| channel.get_or_init(|| mpsc::channel(OUTBOX_CAPACITY)).0.clone())
    };
    let replies = peer.connection_state.replies.clone();
    let route = TransportContext { announced_revision: announced, replies: &replies, outbox: &outbox };
    let exchange = match incoming {
        Incoming::One(message) => match accept_message(server_state, &mut peer, message, route) {
            Accepted::Started(exchange) => exchange,
            Accepted::Refused(reply) => return Ok(responder.reply(reply)),
            Accepted::NoReply => return Ok(HttpResponse::Accepted().finish()),
        },
        Incoming::Batch(_) if is_modern => {
            return Err(HttpRejection::Rpc(
                None,
                RpcError::new(RpcErrorCode::INVALID_REQUEST, "This revision has no batches."),
            ));
        }
        Incoming::Batch(messages) => {
            let work = Box::pin(accept_batch(server_state, &mut peer, messages, route));
            return Ok(
                match stream::await_result_or_stream(
                    server_state,
                    work,
                    channel.into_inner(),
                    |replies, _| replies,
                )
                .await
                {
                    Ok(Some(replies)) => respond::build_json_response(StatusCode::OK, replies),
                    Ok(None) => HttpResponse::Accepted().finish(),
                    Err(stream) => stream,
                },
            );
        }
    };
    let build_final_message = |finished: FinishedRequest, server_state: &ServerState| {
        finished.into_reply(server_state).map(Into::into)
    };
    let finished = match channel.into_inner() {
        None => exchange.await,
        channel => match Box::pin(stream::await_result_or_stream(
            server_state,
            exchange,
            channel,
            build_final_message,
        ))
        .await
        {
            Ok(finished) => finished,
            Err(stream) => return Ok(stream),
        },
    };

    if let Some(subscription) = finished.subscription() {
        return open_stream(server_state, peer, subscription.clone())
            .map_err(|error| HttpRejection::Rpc(Some(finished.id().clone()), error));
    }
    // A call that was cancelled gets no response, which only a stream can express.
    let mut response = finished
        .into_reply(server_state)
        .map_or_else(|| stream::build_event_stream(None, mpsc::channel(1).1), |reply| responder.reply(reply));
    if let Some((name, value)) =
        opens_session.then(|| headers::build_session_header(server_state, &peer)).flatten()
    {
        response.headers_mut().insert(name, value);
    }
    Ok(response)
}

/// Authenticates the request, then reads and parses its body.
async fn read_message(
    McpResponder { server_state, request }: McpResponder<'_>,
    payload: Payload,
) -> Result<(Peer, Incoming), HttpRejection> {
    let limits = &server_state.settings().limits;
    let mut peer = guard::authenticate_request(server_state, request).await?;
    body::expect_json(request)?;
    let mut reading = pin!(body::collect_body(request, payload.into_inner(), limits.message_bytes));
    let bytes = match body::try_read_buffered_body(request, &mut reading).await {
        Some(bytes) => bytes?,
        None => {
            let refuse = |error| HttpRejection::Rpc(None, error);
            let _permit = peer.connection_state.acquire_permit(PermitKind::Call).map_err(refuse)?;
            // The buffer grows by doubling.
            let buffer_bytes = 2 * body::get_declared_length(request).unwrap_or(limits.message_bytes);
            let _reservation = peer.connection_state.reserve_memory(buffer_bytes).map_err(refuse)?;
            let bytes = Box::pin(body::collect_with_timeout(reading, limits.body_time)).await?;
            // The connection may have been revoked while the body was being read.
            peer = guard::authenticate_request(server_state, request).await?;
            bytes
        }
    };
    Ok((peer, Incoming::parse(bytes, limits.batch)))
}

/// Opens the notification stream for a session of an older revision.
async fn open_session_stream(
    McpResponder { server_state, request }: McpResponder<'_>,
) -> Result<HttpResponse, HttpRejection> {
    let mut peer = guard::authenticate_request(server_state, request).await?;
    if request.method() == Method::GET {
        peer.handshake = headers::verify_session(server_state, request, &peer.caller)?;
    }
    if peer.handshake.is_none() {
        // This includes `DELETE`: sessions are stateless, so there is nothing to delete.
        return Ok(HttpResponse::MethodNotAllowed().insert_header((header::ALLOW, "POST")).finish());
    }
    open_stream(server_state, peer, Subscription::of_session())
        .map_err(|error| HttpRejection::Rpc(None, error))
}

fn open_stream(
    server_state: &Arc<ServerState>,
    peer: Peer,
    subscription: Subscription,
) -> Result<HttpResponse, RpcError> {
    let (outbox, messages) = mpsc::channel(OUTBOX_CAPACITY);
    SessionActor::stream(server_state, peer, outbox, subscription)
        .map(|()| stream::build_event_stream(None, messages))
}
