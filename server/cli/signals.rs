//! SIGINT and SIGTERM.

use std::time::Duration;

use mandate::{Error, Result, Site};

/// How long cancelled work gets to remove what it has written.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

#[cfg(unix)]
pub(super) fn listen_for_stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
pub(super) fn listen_for_stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Runs `work`, which writes files, on a snapshot of the database. A signal cancels it, and this then waits until it has
/// returned, so that it leaves nothing behind.
pub(super) async fn read_until_stopped<T: Send + 'static>(
    site: &Site,
    work: impl FnOnce(&mut mandate::Conn) -> Result<T> + Send + 'static,
) -> Result<T> {
    let stop = listen_for_stop_signal()?;
    let (outcome_sender, outcome) = tokio::sync::oneshot::channel();
    let read = site.db().read(move |conn| {
        let _ = outcome_sender.send(work(conn));
        Ok(())
    });
    let is_stopped = tokio::select! {
        result = read => result.map(|()| false)?,
        () = stop => true,
    };
    match tokio::time::timeout(CLEANUP_TIMEOUT, outcome).await {
        Ok(Ok(outcome)) if outcome.is_ok() || !is_stopped => outcome,
        _ => Err(Error::unavailable("The command was interrupted, and wrote nothing.")),
    }
}
