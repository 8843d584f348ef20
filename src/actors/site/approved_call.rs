//! Runs a held call once it is approved.

use std::{
    convert::Infallible,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::get_site_state;
use crate::{
    access::{Caller, Principal},
    actors::RequestFuture,
    approvals::HeldCall,
    db::shared::LEASE,
    dispatch::MethodResult,
    error::{Error, ErrorKind, Result},
    handler::{Call, CallOrigin, StopReason},
    oauth::held_calls::{self, Authorization},
    protocol::{Capabilities, NegotiatedProtocol, Request, Revision, ToolResult},
    site::Site,
    state::{PermitKind, RateLimitKey, ServerState},
};

/// Short enough that a running call is stopped before the revocation that withdrew it returns.
const WITHDRAWAL_POLL_INTERVAL: Duration = Duration::from_millis(LEASE.as_millis() as u64 * 2 / 5);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
/// How long an approval waits for the outcome. The call goes on after that.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(15);

/// Approves a held call as `by`, runs it, and keeps its result.
///
/// All of it happens on the server's own thread, so that a browser which goes away cannot leave a
/// call approved and not run.
pub(crate) async fn run_approved(server_state: &Arc<ServerState>, by: Caller, id: String) -> Result<()> {
    let server = Arc::clone(server_state);
    let (done, outcome) = oneshot::channel();
    server_state.spawn(move || async move { drop(done.send(approve_and_run(&server, by, id).await)) })?;
    match tokio::time::timeout(OUTCOME_TIMEOUT, outcome).await {
        Ok(outcome) => outcome.map_err(|_| Error::shutting_down())?,
        Err(_still_running) => Ok(()),
    }
}

async fn approve_and_run(server_state: &Arc<ServerState>, by: Caller, id: String) -> Result<()> {
    if server_state.is_draining() {
        return Err(Error::shutting_down());
    }
    let site = get_site_state(server_state).site.clone();
    let permit = server_state
        .create_peer(RateLimitKey::of(&by), by.clone())
        .connection_state
        .acquire_permit(PermitKind::Call);
    let permit = Rc::new(permit.map_err(|refusal| Error::new(ErrorKind::TooMany, refusal.message))?);
    let (held, caller) =
        match site.write(move |conn, site| held_calls::approve_call(conn, site, &by, &id)).await? {
            (held, Authorization::Granted(caller)) => (held, caller),
            (_, Authorization::Lost(reason)) => {
                return Err(Error::conflict(format!("This call cannot run, and was withdrawn: {reason}.")));
            }
        };

    let terms = NegotiatedProtocol { revision: Revision::V2026_07_28, capabilities: Capabilities::default() };
    let request = Request::tool_call(&held.id, &held.tool, &held.arguments);
    let call = Call::new(
        Arc::clone(&server_state.environment),
        caller.clone(),
        server_state.memory_budgets.get_or_create(Principal::User(caller.id().clone())),
        request,
        terms,
        CallOrigin::Approval,
        None,
    );
    let finished = tokio::select! {
        finished = RequestFuture::start(server_state, call.clone(), None, Rc::clone(&permit)) => finished,
        never = supervise_run(&site, &held.id, &call) => match never {},
    };
    let members = match &finished.result {
        Ok(MethodResult::Complete(members)) => members.clone(),
        Err(error) => ToolResult::error(&error.message).into_members(terms.revision, false),
        Ok(_) => ToolResult::error("The call was stopped.").into_members(terms.revision, false),
    };
    let result = members.to_object()?;
    let now = site.now();
    site.db().write(move |conn| held.store_result(conn, &caller, now, &result)).await
}

/// Stops `call` when any process withdraws the held call `id`, and records heartbeats meanwhile.
async fn supervise_run(site: &Site, id: &str, call: &Call) -> Infallible {
    let mut last_heartbeat = Instant::now();
    loop {
        tokio::time::sleep(WITHDRAWAL_POLL_INTERVAL).await;
        let call_id = id.to_owned();
        if let Ok(Some(_)) =
            site.db().probe(move |conn| HeldCall::load_withdrawal_reason(conn, &call_id)).await
        {
            call.stop_handler(StopReason::Revoked);
        }
        if last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL {
            last_heartbeat = Instant::now();
            let site = site.clone();
            let call_id = id.to_owned();
            // On a task of its own, so that a busy writer does not delay the next poll.
            actix::spawn(async move {
                site.write(move |conn, site| HeldCall::record_heartbeat(conn, &call_id, site.now())).await
            });
        }
    }
}
