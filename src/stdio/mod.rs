//! MCP on standard input and output, a message a line.
//!
//! One thread reads, one writes, and between them a session actor runs the calls concurrently.
mod blocking;
mod intake;
mod lines;

use std::{
    io::{BufWriter, Write},
    sync::Arc,
};

use actix::{AsyncContext, Context, System};
use tokio::sync::{Semaphore, mpsc, oneshot};

use self::{
    blocking::{BlockingStream, Pollable},
    intake::Intake,
};
use crate::{
    access::Caller,
    actors::{InputClosed, SessionActor},
    error::{Error, Result},
    handler::Outgoing,
    server::Mandate,
    state::{RateLimitKey, ServerState},
};

/// Outbox capacity beyond one reply for each call, for notifications and the server's own requests.
const EXTRA_OUTBOX_CAPACITY: usize = 64;

impl Mandate {
    /// Serves one client on standard input and output, as `caller`. Returns at the end of the
    /// input, when every request that was read has been answered.
    ///
    /// On Unix, whatever else the process prints from here on goes to standard error, so that a
    /// stray `println!` cannot disturb the protocol.
    pub async fn serve_stdio(&self, caller: Caller) -> Result<()> {
        let server_state = Arc::clone(self.server_state());
        let output = BlockingStream(take_stdout()?);
        let (batches, batch_receiver) = mpsc::channel(2);
        let (outcome_sender, outcome) = oneshot::channel();
        std::thread::Builder::new()
            .name("mandate-stdout".into())
            .spawn(|| outcome_sender.send(write_batches(batch_receiver, output)))?;
        std::thread::Builder::new()
            .name("mandate-stdio".into())
            .spawn(|| System::new().block_on(serve_session(server_state, caller, batches)))?;
        match outcome.await? {
            // The client closed the pipe, which is a normal shutdown.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            other => other.map_err(|cause| {
                Error::unavailable(format!("Standard output did not take a reply: {cause}."))
            }),
        }
    }
}

#[cfg(unix)]
fn take_stdout() -> Result<impl Write + Pollable + Send + 'static> {
    use std::os::fd::AsFd;

    let original_stdout = std::io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(std::io::stderr())?;
    Ok(std::fs::File::from(original_stdout))
}

#[cfg(not(unix))]
fn take_stdout() -> Result<impl Write + Pollable + Send + 'static> {
    Ok(std::io::stdout())
}

/// Writes `batches` to `output` until the end marker, with one flush for each batch.
fn write_batches(mut batches: mpsc::Receiver<Vec<Outgoing>>, output: impl Write) -> std::io::Result<()> {
    let mut output = BufWriter::with_capacity(64 << 10, output);
    while let Some(batch) = batches.blocking_recv() {
        for message in &batch {
            if message.is_end() {
                return output.flush();
            }
            for piece in [&*message.line.start, &message.line.rest, b"\n"] {
                output.write_all(piece)?;
            }
        }
        output.flush()?;
    }
    Ok(())
}

/// Gathers messages on the session's thread, so that the writer is not woken for each.
async fn batch_messages(mut outgoing: mpsc::Receiver<Outgoing>, batches: mpsc::Sender<Vec<Outgoing>>) {
    let mut batch = Vec::new();
    while outgoing.recv_many(&mut batch, usize::MAX).await > 0 {
        let is_last = batch.iter().any(Outgoing::is_end);
        if batches.send(std::mem::take(&mut batch)).await.is_err() || is_last {
            return;
        }
    }
}

async fn serve_session(server_state: Arc<ServerState>, caller: Caller, batches: mpsc::Sender<Vec<Outgoing>>) {
    let limits = &server_state.settings().limits;
    let (outbox, outgoing) = mpsc::channel(limits.calls_in_flight + EXTRA_OUTBOX_CAPACITY);
    let batching_task = actix::spawn(batch_messages(outgoing, batches));
    let peer = server_state.create_peer(RateLimitKey::of(&caller), caller.clone());
    let memory_budget = peer.connection_state.memory_budget.clone();
    let session = SessionActor::open(&server_state, peer, outbox.clone());
    let context = Context::<SessionActor>::new();
    let intake = Intake {
        server_state: Arc::clone(&server_state),
        caller,
        memory_budget,
        session: context.address(),
        replies: session.replies.clone(),
        outbox,
        call_permits: Arc::new(Semaphore::new(limits.calls_in_flight)),
    };
    let session_task = actix::spawn(context.into_future(session));
    intake.run(lines::spawn_line_reader(BlockingStream(std::io::stdin()), limits.message_bytes)).await;
    intake.session.do_send(InputClosed);
    let _ = session_task.await;
    let _ = intake.outbox.send(Outgoing::end()).await;
    let _ = batching_task.await;
}
