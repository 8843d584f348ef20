//! The methods of the tasks extension, and the running of a task.

use std::{rc::Rc, sync::Arc, time::Duration};

use serde_json::json;

use super::{Context, DispatchError, FinishedRequest, MethodResult};
use crate::{
    error::{Result, log},
    handler::{Call, CallOrigin},
    protocol::{Id, Request, RpcError, RpcErrorCode, TASKS_EXTENSION, write::Members},
    state::{Permit, PermitKind, ServerState},
    tasks::{Record, TaskState},
};

/// How often a run checks whether it was cancelled on another node.
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The number of polls between two heartbeats.
const POLLS_PER_HEARTBEAT: u32 = 8;
/// A placeholder session id, so that a task's run can be cancelled by its id like any call.
const SESSION: &str = "tasks";

pub(super) async fn create_task(context: &Context<'_>) -> Result<MethodResult, DispatchError> {
    let Context { server_state, call, connection_state, .. } = *context;
    let request = call.request();
    let permit = connection_state.acquire_permit(PermitKind::Task)?.with_memory(request.estimate_memory())?;
    let owner = call.caller().id().clone();
    let now = server_state.config.clock.now();
    let record =
        Record::new(owner, request.target()?, request.arguments.text(), call.terms(), call.answers(), now);
    server_state.config.tasks.insert(call.get_memory_budget().get_principal(), record.clone()).await?;
    let members = record.progress.to_members();
    spawn_task_run(context, record, permit)?;
    Ok(MethodResult::Task(members))
}

/// The caller's task that the request names. Another's is not found, nor one whose tool this
/// connection may not use.
async fn find_task(
    Context { server_state, call, .. }: &Context<'_>,
) -> Result<Option<Record>, DispatchError> {
    if !call.terms().capabilities.tasks {
        return Err(RpcError::missing_capability(json!({ "extensions": { TASKS_EXTENSION: {} } })).into());
    }
    let record = server_state.config.tasks.get(call.request().target()?).await?;
    let catalog = server_state.catalog();
    let may_use = |tool: &str| catalog.tool(tool).is_none_or(|tool| tool.about.allows(call.caller()));
    Ok(record.filter(|record| record.owner == *call.caller().id() && may_use(&record.tool)))
}

/// For an id that is no ordinary task's, and may be a held call's.
async fn find_held_call_task(context: &Context<'_>) -> Result<Members, DispatchError> {
    if let Some(members) = super::approvals::as_task(context).await? {
        return Ok(members);
    }
    Err(RpcError::invalid_params(format!("Unknown task: {}", context.call.request().target()?)).into())
}

pub(super) async fn get_task(context: &Context<'_>) -> Result<Members, DispatchError> {
    let Some(record) = find_task(context).await? else { return find_held_call_task(context).await };
    let now = context.server_state.config.clock.now();
    if !record.is_orphaned(now) {
        return Ok(record.progress.to_members());
    }
    let can_rerun = context.server_state.catalog().tool(&record.tool).is_some_and(|tool| tool.can_rerun());
    let adopt = move |record: &mut Record| {
        let is_orphaned = record.is_orphaned(now);
        if is_orphaned && !can_rerun {
            let cause = "The server stopped while this task ran. It may have taken effect in part.";
            record.set_state(TaskState::Failed(RpcError::new(RpcErrorCode::INTERNAL, cause)), now);
        }
        is_orphaned && can_rerun
    };
    Ok(modify_task(context, &record, adopt).await?.progress.to_members())
}

pub(super) async fn update_task(context: &Context<'_>) -> Result<Members, DispatchError> {
    let Some(record) = find_task(context).await? else { return find_held_call_task(context).await };
    let responses = context.call.request().input_responses.clone();
    let responses = responses.ok_or_else(|| RpcError::invalid_params("params.inputResponses is missing."))?;
    let answer = move |record: &mut Record| {
        let TaskState::InputRequired(open) = &mut record.progress.state else { return false };
        for (key, answer) in *responses {
            if open.remove(&key).is_some() {
                record.answers.record_answer(&key, answer);
            }
        }
        open.is_empty()
    };
    modify_task(context, &record, answer).await?;
    Ok(Members::default())
}

pub(super) async fn cancel_task(context: &Context<'_>) -> Result<Members, DispatchError> {
    let Some(record) = find_task(context).await? else { return find_held_call_task(context).await };
    let server_state = context.server_state;
    let id = &record.progress.id;
    let now = server_state.config.clock.now();
    server_state
        .config
        .tasks
        .update(id, move |record| {
            (!record.is_finished()).then(|| record.set_state(TaskState::Cancelled, now))
        })
        .await?;
    context.connection_state.cancel_call(SESSION, &Id::Text(id.clone()));
    Ok(Members::default())
}

/// Changes a task, and runs it here, as the present caller, if `change` says that it is due to run.
async fn modify_task(
    context: &Context<'_>,
    record: &Record,
    change: impl FnOnce(&mut Record) -> bool + Send + 'static,
) -> Result<Record, DispatchError> {
    let permit = context.connection_state.acquire_permit(PermitKind::Task)?;
    let now = context.server_state.config.clock.now();
    let changed = context.server_state.config.tasks.update(&record.progress.id, move |record| {
        let is_due = change(record);
        if is_due {
            record.start_run(now);
        }
        (is_due, record.clone())
    });
    let (is_due, record) = changed.await?.unwrap_or_else(|| (false, record.clone()));
    if is_due {
        spawn_task_run(context, record.clone(), permit)?;
    }
    Ok(record)
}

fn spawn_task_run(
    &Context { server_state, call, run_request, .. }: &Context<'_>,
    record: Record,
    permit: Permit,
) -> Result<()> {
    let mut request = Request::tool_call(&record.progress.id, &record.tool, &record.arguments);
    request.meta.trace = call.request().meta.trace.clone();
    let call = Call::new(
        Arc::clone(&server_state.environment),
        call.caller().clone(),
        call.get_memory_budget().clone(),
        request,
        record.terms,
        CallOrigin::Task,
        None,
    );
    call.set_answers(record.answers);
    let server = Arc::clone(server_state);
    let id = record.progress.id;
    let run = record.run;
    server_state.spawn(move || async move {
        // Held until the end is stored, which a shutdown waits for.
        let permit = Rc::new(permit);
        tokio::select! {
            finished = run_request(&server, call, Some(SESSION.to_owned()), Rc::clone(&permit)) => {
                if let Err(error) = store_task_result(&server, &id, run.clone(), finished).await {
                    log!(error, task = id, %error, "a task's end could not be stored");
                }
            }
            () = send_heartbeats(&server, &id, &run) => {}
        }
    })
}

/// Keeps the run alive, until the task is cancelled or another run has taken it over.
async fn send_heartbeats(server_state: &ServerState, id: &str, run: &str) {
    for poll_count in 1.. {
        tokio::time::sleep(CANCELLATION_POLL_INTERVAL).await;
        let store = &server_state.config.tasks;
        let now = server_state.config.clock.now();
        let run_id = run.to_owned();
        let is_current = if poll_count % POLLS_PER_HEARTBEAT == 0 {
            store
                .update(id, move |record| {
                    record.is_current_run(&run_id).then(|| record.keep_alive(now)).is_some()
                })
                .await
        } else {
            store.get(id).await.map(|record| record.map(|record| record.is_current_run(run)))
        };
        if let Ok(None | Some(false)) = is_current {
            return;
        }
    }
}

async fn store_task_result(
    server_state: &ServerState,
    id: &str,
    run: String,
    FinishedRequest { call, result, scope: _scope }: FinishedRequest,
) -> Result<()> {
    let state = match result {
        Ok(MethodResult::Complete(members)) => Some(TaskState::Completed(members.to_object()?)),
        Ok(MethodResult::Input(questions)) => Some(TaskState::InputRequired(questions)),
        // The next request for the task recovers it as an orphan.
        Err(_) if server_state.is_draining() => None,
        Err(error) if error.code != RpcErrorCode::UNAUTHORIZED => Some(TaskState::Failed(error)),
        _ => Some(TaskState::Cancelled),
    };
    let answers = call.answers();
    let now = server_state.config.clock.now();
    let end = move |record: &mut Record| match state {
        _ if !record.is_current_run(&run) => {}
        Some(state) => {
            record.answers = answers;
            record.set_state(state, now);
        }
        None => record.alive_until = now,
    };
    server_state.config.tasks.update(id, end).await.map(drop)
}
