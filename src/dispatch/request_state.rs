//! `requestState`: the answers of earlier rounds, which the client carries to the next.
//!
//! It is signed, expires, and is valid only for the same caller making the same call.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    clock::Timestamp,
    handler::{Answers, Call},
    protocol::RpcError,
    state::ServerState,
};

const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct RequestState {
    until: Timestamp,
    answers: Answers,
}

fn with_binding<T>(call: &Call, operation: impl FnOnce(&[&str]) -> T) -> T {
    let request = call.request();
    let caller = call.caller();
    // A client may write the same arguments in another order when it calls again.
    let mut arguments: Value = serde_json::from_str(request.arguments.text()).unwrap_or_default();
    arguments.sort_all_objects();
    let target = request.target.as_deref().unwrap_or_default();
    operation(&[
        "request state",
        caller.id().as_str(),
        request.method.as_str(),
        target,
        &arguments.to_string(),
    ])
}

/// The state to send with a round of questions.
pub(super) fn sign_request_state(server_state: &ServerState, call: &Call) -> Result<String, RpcError> {
    let state = RequestState { until: server_state.config.clock.now() + LIFETIME, answers: call.answers() };
    with_binding(call, |binding| server_state.state_signer.sign(binding, &state))
        .map_err(|_| RpcError::internal())
}

/// Gives the handler the answers that the request brings.
pub(super) fn restore_answers(server_state: &ServerState, call: &Call) -> Result<(), RpcError> {
    let request = call.request();
    let mut answers = match &request.request_state {
        None if request.input_responses.is_none() => return Ok(()),
        None => Answers::default(),
        Some(signed) => {
            with_binding(call, |binding| server_state.state_signer.verify::<RequestState>(binding, signed))
                .filter(|state| server_state.config.clock.now() < state.until)
                .ok_or_else(|| {
                    RpcError::invalid_params(
                        "The requestState is not from this call, or has run out. Start the call again.",
                    )
                })?
                .answers
        }
    };
    for (key, answer) in request.input_responses.as_deref().into_iter().flatten() {
        answers.record_answer(key, answer.clone());
    }
    call.set_answers(answers);
    Ok(())
}
