//! Converts the outcome of a unit of work into a response. Only this module decides whether an
//! error is returned to the client or only logged.

use std::time::Instant;

use serde_json::json;

use super::{Context, DispatchError, HandlerOutcome, MethodResult, tasks};
use crate::{
    error::{Error, ErrorKind, log},
    handler::{Call, CallOrigin, Interruption, StopReason},
    protocol::{Method, RpcError, RpcErrorCode, ToolResult},
};

const TOOL_FAILED: &str = "Tool execution failed.";
const COMMITTED: &str = "It had already committed changes, which stay. Check them before you try again.";

pub(crate) async fn finalize_outcome(
    context: &Context<'_>,
    outcome: HandlerOutcome,
    started: Instant,
) -> Result<MethodResult, RpcError> {
    let result = match outcome {
        HandlerOutcome::Returned(result) => result,
        HandlerOutcome::Interrupted(interruption) => {
            Box::pin(handle_interruption(context, interruption)).await
        }
    };
    record_call_metrics(context, result.is_err(), started);
    result.or_else(|failure| match failure {
        DispatchError::Protocol(error) => Err(error),
        DispatchError::Handler(error) => convert_handler_error(context, &error),
    })
}

async fn handle_interruption(
    context: &Context<'_>,
    interruption: Interruption,
) -> Result<MethodResult, DispatchError> {
    let call = context.call;
    match interruption {
        Interruption::Input(questions) => {
            let mut answers = call.answers();
            questions.iter().for_each(|(key, question)| answers.record_question(key, question));
            call.set_answers(answers);
            Ok(MethodResult::Input(questions.into_iter().collect()))
        }
        Interruption::Task => tasks::create_task(context).await,
        Interruption::Review(summary) => super::approvals::hold_for_review(context, summary).await,
        Interruption::Capability(needed) if call.terms().revision.is_modern() => {
            Err(RpcError::missing_capability(needed).into())
        }
        Interruption::Capability(needed) => {
            Err(Error::invalid(RpcError::missing_capability(needed).message).into())
        }
        Interruption::Stopped(StopReason::Cancelled) => Ok(MethodResult::NoResponse),
        Interruption::Stopped(StopReason::Revoked) => {
            Err(mention_commits(call, RpcError::connection_ended()).into())
        }
        Interruption::Stopped(StopReason::Shutdown) => {
            Err(mention_commits(call, RpcError::unavailable(&Error::shutting_down())).into())
        }
        Interruption::Stopped(StopReason::Deadline) => {
            log!(warn, target = call.request().target, "a call was stopped at its deadline");
            let effect =
                if call.has_committed() { COMMITTED } else { "What it had not committed was rolled back." };
            Err(Error::unavailable(format!("The call took too long and was stopped. {effect}")).into())
        }
    }
}

fn mention_commits(call: &Call, mut error: RpcError) -> RpcError {
    if call.has_committed() {
        error.message = format!("{} {COMMITTED}", error.message);
    }
    error
}

fn record_call_metrics(
    Context { server_state, call, stats, .. }: &Context<'_>,
    failed: bool,
    started: Instant,
) {
    let request = call.request();
    let duration = started.elapsed();
    if let Some(stats) = stats.get() {
        stats.record(duration, failed);
    }
    let method = request.method.as_str();
    let user = call.caller().id().as_str();
    if server_state.settings().log_json {
        log!(info, parent: &call.span(), user, failed, micros = duration.as_micros() as u64, "answered");
    } else {
        log!(debug, method, target = request.target, user, failed, took = ?duration, "answered");
    }
}

fn convert_handler_error(
    Context { server_state, call, .. }: &Context<'_>,
    error: &Error,
) -> Result<MethodResult, RpcError> {
    let request = call.request();
    let caller = call.caller();
    let is_tool = request.method == Method::CallTool;
    let Some(message) = error.public_message() else {
        // As a string, the text is escaped, and cannot pass for further lines of the log.
        let method = request.method.as_str();
        let error = error.to_string();
        log!(error, parent: &call.span(), method, target = request.target, user = caller.id().as_str(), error, "a handler failed");
        return match (is_tool, call.origin()) {
            (true, CallOrigin::Task) => Err(RpcError::new(RpcErrorCode::INTERNAL, TOOL_FAILED)),
            (true, _) => Ok(build_tool_error(call, TOOL_FAILED)),
            (false, _) => Err(RpcError::internal()),
        };
    };
    if let Some(permission) = error.missing_permission()
        && call.origin() == CallOrigin::Client
        && (caller.is_anonymous() || caller.obtainable().contains(permission))
    {
        let mut message = message.to_owned();
        if !caller.is_anonymous() {
            message += &format!(
                " They can connect again, or use Change permissions at {}",
                server_state.url.join("/panel/agents")
            );
        }
        return Ok(MethodResult::Challenge { permission: permission.to_owned(), message });
    }
    let fields = error.fields().map(|fields| json!(fields));
    if is_tool {
        return Ok(build_tool_error(
            call,
            &fields.map_or_else(|| message.to_owned(), |fields| fields.to_string()),
        ));
    }
    let (code, data) = match error.kind() {
        ErrorKind::NotFound if request.method == Method::ReadResource => {
            let code = if call.terms().revision.is_modern() {
                RpcErrorCode::INVALID_PARAMS
            } else {
                RpcErrorCode::RESOURCE_NOT_FOUND
            };
            (code, Some(json!({ "uri": request.target })))
        }
        ErrorKind::Forbidden => (RpcErrorCode::FORBIDDEN, None),
        ErrorKind::TooMany => (RpcErrorCode::TOO_MANY, None),
        ErrorKind::Unavailable => (RpcErrorCode::UNAVAILABLE, None),
        _ => (RpcErrorCode::INVALID_PARAMS, fields),
    };
    Err(RpcError { code, message: message.to_owned(), data: data.map(Box::new) })
}

fn build_tool_error(call: &Call, text: &str) -> MethodResult {
    MethodResult::Complete(ToolResult::error(text).into_members(call.terms().revision, false))
}
