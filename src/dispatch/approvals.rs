//! Holding a call for review, and answering for it as a task.

use super::{Context, DispatchError, MethodResult};
use crate::{
    approvals,
    error::{Error, ErrorKind, Result},
    handler::Call,
    protocol::{Method, ToolResult, write::Members},
    site::Site,
    state::ServerState,
};

fn require_site(server_state: &ServerState) -> Result<Site> {
    server_state
        .config
        .site
        .as_ref()
        .map(|state| state.site.clone())
        .ok_or_else(|| Error::internal("held calls need a site"))
}

pub(super) async fn hold_for_review(
    Context { server_state, call, .. }: &Context<'_>,
    summary: String,
) -> Result<MethodResult, DispatchError> {
    let site = require_site(server_state)?;
    let owned_call = Call::clone(call);
    let tool = server_state.catalog().tool(call.request().target()?).cloned();
    let tool = tool.ok_or_else(|| Error::conflict("The tool was removed meanwhile."))?;
    let db = site.get_caller_db(call.caller());
    let held_site = site.clone();
    let held = db.write(move |conn| {
        let arguments = owned_call.request().arguments.text();
        approvals::hold_call(conn, &held_site, owned_call.caller(), &tool, arguments, summary)
    });
    let held = held.await?;
    Ok(if call.terms().capabilities.tasks {
        MethodResult::Task(held.as_task(&site).to_members())
    } else {
        MethodResult::Complete(
            ToolResult::json(&held.build_report(&site))
                .map_err(Error::from)?
                .into_members(call.terms().revision, false),
        )
    })
}

/// Answers a `tasks/…` request, if its id is one of the caller's held calls.
pub(super) async fn as_task(
    Context { server_state, call, .. }: &Context<'_>,
) -> Result<Option<Members>, DispatchError> {
    let Some(site) = server_state.config.site.as_ref().map(|state| state.site.clone()) else {
        return Ok(None);
    };
    let caller = call.caller().clone();
    let id = call.request().target()?.to_owned();
    let held = match site.read(move |conn, site| approvals::find_held_call(conn, site, &caller, &id)).await {
        Ok(held) if held.is_visible_to(call.caller()) => held,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => return Ok(None),
    };
    match call.request().method {
        Method::GetTask => return Ok(Some(held.as_task(&site).to_members())),
        Method::CancelTask if held.is_waiting() => {
            let caller = call.caller().clone();
            site.write(move |conn, site| held.discard(conn, site, &caller)).await?;
        }
        _ => {}
    }
    Ok(Some(Members::default()))
}
