//! Response bodies that keep their scopes and their memory reserved until they are written.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use bytes::Bytes;

use crate::{handler::Outgoing, memory::MemoryReservation};

/// actix-web polls for the next chunk only after writing the previous one, so a chunked body
/// is not dropped until the client has read nearly all of it.
pub(super) const CHUNK_BYTES: usize = 128 << 10;

pub(super) fn build_body(message: Outgoing) -> BoxBody {
    if message.scopes.is_empty() && message.line.rest.is_empty() && message.reservations.is_empty() {
        return BoxBody::new(message.line.start);
    }
    BoxBody::new(ChunkedBody { message })
}

/// A streamed body, with the reservation for its buffers.
pub(super) struct ReservedBody {
    pub(super) body: BoxBody,
    pub(super) _reservation: MemoryReservation,
}

impl MessageBody for ReservedBody {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        self.body.as_pin_mut().poll_next(context)
    }
}

struct ChunkedBody {
    message: Outgoing,
}

impl MessageBody for ChunkedBody {
    type Error = Infallible;

    fn size(&self) -> BodySize {
        BodySize::Sized(self.message.line.len() as u64)
    }

    fn poll_next(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Bytes, Infallible>>> {
        let line = &mut self.message.line;
        let next = [&mut line.start, &mut line.rest].into_iter().find(|part| !part.is_empty());
        Poll::Ready(next.map(|part| Ok(part.split_to(part.len().min(CHUNK_BYTES)))))
    }
}

/// actix-web drops a body before it flushes the last of it. A task runs only after that flush.
impl Drop for ChunkedBody {
    fn drop(&mut self) {
        let scopes = std::mem::take(&mut self.message.scopes);
        if !scopes.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async { drop(scopes) });
        }
    }
}
