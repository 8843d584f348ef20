//! One task, and how it is shown to its client.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    access::UserId,
    clock::Timestamp,
    handler::{Answers, WireQuestion},
    protocol::{NegotiatedProtocol, RpcError, write::Members},
    secret::generate_id,
};

/// How long a task can be queried, from its creation.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A run with no heartbeat for this long is assumed to have ended with its process.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL_MILLIS: u32 = 500;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) owner: UserId,
    pub(crate) tool: String,
    pub(crate) arguments: String,
    pub(crate) terms: NegotiatedProtocol,
    pub(crate) answers: Answers,
    /// The id of the current run, so that a run that timed out can no longer report.
    pub(crate) run: String,
    pub(crate) alive_until: Timestamp,
    pub(crate) progress: TaskProgress,
    /// The approximate serialised size, in bytes.
    pub(super) bytes: i64,
}

/// What a client sees of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskProgress {
    pub(crate) id: String,
    pub(crate) state: TaskState,
    pub(crate) message: Option<String>,
    pub(crate) created: Timestamp,
    pub(crate) updated: Timestamp,
    pub(crate) expires: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskState {
    Working,
    InputRequired(BTreeMap<String, WireQuestion>),
    Completed(Map<String, Value>),
    Failed(RpcError),
    Cancelled,
}

impl Record {
    pub(crate) fn new(
        owner: UserId,
        tool: &str,
        arguments: &str,
        terms: NegotiatedProtocol,
        answers: Answers,
        now: Timestamp,
    ) -> Self {
        let expires = Some(now + LIFETIME);
        let progress = TaskProgress {
            id: generate_id(),
            state: TaskState::Working,
            message: None,
            created: now,
            updated: now,
            expires,
        };
        let tool = tool.to_owned();
        let arguments = arguments.to_owned();
        Self {
            owner,
            tool,
            arguments,
            terms,
            answers,
            run: generate_id(),
            alive_until: now + HEARTBEAT_TIMEOUT,
            progress,
            bytes: 0,
        }
    }

    pub(super) fn update_size(&mut self) {
        self.bytes = serde_json::to_vec(self).map_or(0, |text| text.len() as i64);
    }

    pub(crate) fn set_state(&mut self, state: TaskState, now: Timestamp) {
        self.progress.state = state;
        self.progress.updated = now;
    }

    /// Claims the task for a new run.
    pub(crate) fn start_run(&mut self, now: Timestamp) {
        self.set_state(TaskState::Working, now);
        self.run = generate_id();
        self.keep_alive(now);
    }

    pub(crate) fn keep_alive(&mut self, now: Timestamp) {
        self.alive_until = now + HEARTBEAT_TIMEOUT;
    }

    pub(crate) fn is_current_run(&self, run: &str) -> bool {
        matches!(self.progress.state, TaskState::Working) && self.run == run
    }

    pub(crate) fn is_orphaned(&self, now: Timestamp) -> bool {
        matches!(self.progress.state, TaskState::Working) && self.alive_until <= now
    }

    pub(crate) fn is_finished(&self) -> bool {
        !matches!(self.progress.state, TaskState::Working | TaskState::InputRequired(_))
    }
}

impl TaskProgress {
    /// A `DetailedTask`.
    pub(crate) fn to_members(&self) -> Members {
        let (status, detail) = match &self.state {
            TaskState::Working => ("working", None),
            TaskState::InputRequired(requests) => {
                ("input_required", Some(("inputRequests", json!(requests))))
            }
            TaskState::Completed(result) => {
                let mut result = result.clone();
                result.insert("resultType".into(), "complete".into());
                ("completed", Some(("result", result.into())))
            }
            TaskState::Failed(error) => ("failed", Some(("error", json!(error)))),
            TaskState::Cancelled => ("cancelled", None),
        };
        let always = [
            ("taskId", json!(self.id)),
            ("status", json!(status)),
            ("createdAt", json!(self.created)),
            ("lastUpdatedAt", json!(self.updated)),
            ("ttlMs", json!(self.expires.map(|expires| expires.millis() - self.created.millis()))),
            ("pollIntervalMs", json!(POLL_INTERVAL_MILLIS)),
        ];
        let message = self.message.as_ref().map(|message| ("statusMessage", json!(message)));
        Members::from_object(&always.into_iter().chain(message).chain(detail).collect::<Value>())
    }
}
