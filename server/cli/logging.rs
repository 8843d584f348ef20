//! The log, on standard error. It has a thread of its own, so that a stream which nobody reads loses lines and stalls
//! nothing.

use std::{
    io::{self, IsTerminal, Write},
    sync::mpsc,
    time::Duration,
};

use mandate::{Error, Result};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

const DEFAULT_FILTER: &str = "warn,mandate=info";
const MAX_BUFFERED_LINES: usize = 4096;
/// How long the exit waits for standard error.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn init_logging(is_json: bool) -> Result<WorkerGuard> {
    let levels = std::env::var("RUST_LOG").ok().filter(|levels| !levels.trim().is_empty());
    let levels = levels.as_deref().unwrap_or(DEFAULT_FILTER);
    let filter = EnvFilter::try_new(levels).map_err(|_| {
        Error::invalid(format!("RUST_LOG is {levels:?}: expected levels such as {DEFAULT_FILTER}."))
    })?;
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES).finish(io::stderr());
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).log_internal_errors(false);
    if is_json {
        log.json().flatten_event(true).with_span_list(false).init();
    } else {
        log.with_target(false).with_ansi(io::stderr().is_terminal()).init();
    }
    // The default hook writes to standard error from the thread that panics.
    std::panic::set_hook(Box::new(|panic| tracing::error!(panic = panic.to_string(), "a thread panicked")));
    Ok(guard)
}

/// Writes the rest of the log, and then the command's `error`, unless standard error is blocked.
pub(super) fn flush_and_report(guard: Option<WorkerGuard>, error: Option<Error>) {
    let (done_sender, done) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        drop(guard);
        if let Some(error) = error {
            let _ = writeln!(io::stderr(), "error: {error}");
        }
        drop(done_sender);
    });
    let _ = done.recv_timeout(FLUSH_TIMEOUT);
}
