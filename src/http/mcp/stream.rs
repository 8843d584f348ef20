//! Responses that are event streams.

use std::{convert::Infallible, sync::Arc};

use actix_web::{HttpResponse, http::header};
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::mpsc::Receiver;

use crate::{
    handler::{Outbox, Outgoing},
    state::ServerState,
};

/// Waits for `work`. If it sends anything before it ends, the result is instead a stream of what it
/// sends, closed by what `last` makes of its output.
pub(super) async fn await_result_or_stream<T: 'static>(
    server_state: &Arc<ServerState>,
    mut work: impl Future<Output = T> + Unpin + 'static,
    channel: Option<(Outbox, Receiver<Outgoing>)>,
    last: fn(T, &ServerState) -> Option<Outgoing>,
) -> Result<T, HttpResponse> {
    let Some((outbox, mut messages)) = channel else { return Ok(work.await) };
    let (output, first) = tokio::select! {
        biased;
        output = &mut work => match messages.try_recv() {
            Ok(first) => (Some(output), Some(first)),
            Err(_) => return Ok(output),
        },
        first = messages.recv() => (None, first),
    };
    let server_state = Arc::clone(server_state);
    // On a task of its own, the call's deadline holds even if the client never reads.
    actix::spawn(async move {
        let output = match output {
            Some(output) => output,
            None => tokio::select! { output = work => output, () = outbox.closed() => return },
        };
        let last = last(output, &server_state).into_iter().chain([Outgoing::end()]);
        for message in last {
            let _ = outbox.send_timeout(message, server_state.settings().limits.body_time).await;
        }
    });
    Err(build_event_stream(first, messages))
}

/// A stream of `first` and then `messages`. An empty message is a keep-alive.
pub(super) fn build_event_stream(first: Option<Outgoing>, messages: Receiver<Outgoing>) -> HttpResponse {
    // The message that was sent last stays in the state, and its scopes with it, until it is written.
    let events =
        stream::unfold((first, messages, None::<Outgoing>), |(first, mut messages, sent)| async move {
            drop(sent);
            let message = match first {
                Some(first) => first,
                None => messages.recv().await?,
            };
            let event = match &*message.line.start {
                _ if message.is_end() => return None,
                b"" => Bytes::from_static(b":\n\n"),
                start => [b"data: ", start, &message.line.rest, b"\n\n"].concat().into(),
            };
            Some((Ok::<_, Infallible>(event), (None, messages, Some(message))))
        });
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header(("x-accel-buffering", "no"))
        // Keeps a host's compression from holding events back.
        .insert_header((header::CONTENT_ENCODING, "identity"))
        .streaming(events)
}
