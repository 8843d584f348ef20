//! Reads a request's body within limits of size and time, which actix-web does not set.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use actix_web::{
    HttpRequest,
    dev::Payload,
    http::{StatusCode, Version, header},
};
use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until, timeout};

/// Why a body was not read.
pub(super) struct BodyError(pub(super) StatusCode, pub(super) String);

/// A page on another site can send `text/plain` with no preflight, but not JSON.
pub(super) fn expect_json(request: &HttpRequest) -> Result<(), BodyError> {
    let media_type = request
        .headers()
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|&byte| byte == b';').next());
    match media_type {
        Some(media_type) if media_type.trim_ascii().eq_ignore_ascii_case(b"application/json") => Ok(()),
        _ => Err(BodyError(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "The Content-Type must be application/json.".to_owned(),
        )),
    }
}

pub(super) async fn read_with_limits(
    request: &HttpRequest,
    payload: Payload,
    max_bytes: usize,
    time_limit: Duration,
) -> Result<Bytes, BodyError> {
    collect_with_timeout(collect_body(request, payload, max_bytes), time_limit).await
}

pub(super) async fn collect_with_timeout(
    body_future: impl Future<Output = Result<Bytes, BodyError>>,
    time_limit: Duration,
) -> Result<Bytes, BodyError> {
    let to_timeout_error =
        |_| BodyError(StatusCode::REQUEST_TIMEOUT, format!("The body did not arrive within {time_limit:?}."));
    timeout(time_limit, body_future).await.map_err(to_timeout_error)?
}

pub(super) fn get_declared_length(request: &HttpRequest) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Returns the output of `body_future` if the whole body arrived with the request head.
///
/// Over HTTP/1, actix-web polls a handler once, passes on the bytes that it has, and polls again in
/// the same task iteration. A waker registered at the first poll would cost every call one more idle
/// wakeup of the connection's task. So none is registered, and a timer is the fallback for the second poll.
pub(super) async fn try_read_buffered_body<F: Future + Unpin>(
    request: &HttpRequest,
    body_future: &mut F,
) -> Option<F::Output> {
    let output = body_future.now_or_never();
    if output.is_some() || request.version() > Version::HTTP_11 {
        return output;
    }
    let started = Instant::now();
    let mut is_first = true;
    let mut timer = pin!(sleep_until(started + Duration::from_secs(1)));
    poll_fn(
        |context| if std::mem::take(&mut is_first) { timer.as_mut().poll(context) } else { Poll::Ready(()) },
    )
    .await;
    (started.elapsed() < Duration::from_millis(10)).then(|| body_future.now_or_never())?
}

pub(super) async fn collect_body(
    request: &HttpRequest,
    mut payload: Payload,
    max_bytes: usize,
) -> Result<Bytes, BodyError> {
    let declared = get_declared_length(request).unwrap_or(0);
    let too_large =
        || BodyError(StatusCode::PAYLOAD_TOO_LARGE, format!("A body has at most {max_bytes} bytes."));
    if declared > max_bytes {
        return Err(too_large());
    }
    let mut body = BytesMut::new();
    while let Some(chunk) = payload.next().await {
        let chunk = chunk.map_err(|error| {
            BodyError(StatusCode::BAD_REQUEST, format!("The body could not be read: {error}."))
        })?;
        if body.is_empty() && chunk.len() == declared {
            return Ok(chunk);
        }
        if body.len() + chunk.len() > max_bytes {
            return Err(too_large());
        }
        // `Content-Length` is untrusted, so preallocate at most 128 KiB.
        body.reserve(declared.min(128 << 10).saturating_sub(body.len()));
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}
