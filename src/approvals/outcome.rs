//! Reports a held call's state: to the polling agent, as a task, and in the Panel.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{DONE, FAILED, HeldCall, REJECTED, RUNNING, WAITING, WITHDRAWN, find_held_call};
use crate::{
    Caller, Db, Error, Result, Site, State, ToolResult,
    tasks::{self, TaskProgress},
    tool,
};

/// Beyond a call's timeout: the time to store a result, or for the next heartbeat of a longer call.
const HEARTBEAT_MARGIN: Duration = Duration::from_secs(60);

/// Get the state of a call that was held for a person's approval, and its result once it has run.
#[tool(manual, read_only, signed_in)]
pub(crate) async fn get_held_call(
    /// The `held_call` that the held tool returned.
    id: String,
    caller: Caller,
    db: Db,
    site: State<Site>,
) -> Result<ToolResult> {
    let own_site = site.clone();
    let found = db.read(move |conn| {
        Ok(Some(find_held_call(conn, &own_site, &caller, &id)?).filter(|held| held.is_visible_to(&caller)))
    });
    let held = found.await?.ok_or_else(|| Error::not_found("There is no such held call."))?;
    Ok(ToolResult::json(&held.build_report(&site))?)
}

impl HeldCall {
    /// Whether its process died between the approval and the result.
    fn is_orphaned(&self, site: &Site) -> bool {
        self.state == RUNNING
            && site.now() > self.updated_at + site.settings().limits.call_time + HEARTBEAT_MARGIN
    }

    /// Its state, as a sentence.
    pub(crate) fn describe_state(&self, site: &Site) -> String {
        let by = self.decided_by.as_deref().unwrap_or_default();
        match self.state.as_str() {
            WAITING => format!(
                "Nothing has happened yet. A person must approve this at {}",
                site.url().join(&self.path())
            ),
            RUNNING if self.is_orphaned(site) => {
                format!(
                    "{by} approved this, but the server stopped while it ran. Check whether it took effect."
                )
            }
            RUNNING => format!("{by} approved this, and it is running."),
            DONE => format!("{by} approved this, and it has run."),
            FAILED => format!("{by} approved this, and it failed."),
            REJECTED => format!("{by} rejected this. It did not run."),
            _ => match (&self.withdrawal_reason, &self.result) {
                (None, _) => format!("{by} withdrew this. It did not run."),
                (Some(reason), None) => format!("This was withdrawn: {reason}. It did not run."),
                (Some(reason), Some(_)) => format!(
                    "{by} approved this, and it was withdrawn while it ran: {reason}. Check whether it took effect."
                ),
            },
        }
    }

    /// The tool's result, once it has run.
    pub(crate) fn result(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(self.result.as_ref()?).ok()
    }

    /// For an agent without tasks.
    pub(crate) fn build_report(&self, site: &Site) -> Value {
        let mut message = self.describe_state(site);
        if self.is_waiting() {
            message += " Call get_held_call later to learn the outcome.";
        }
        json!({
            "held_call": self.id,
            "state": self.state,
            "message": message,
            "review_url": site.url().join(&self.path()),
            "result": self.result().filter(|_| self.state != WITHDRAWN),
        })
    }

    pub(crate) fn as_task(&self, site: &Site) -> TaskProgress {
        let message = self.describe_state(site);
        let refusal = || {
            let content = json!([{ "type": "text", "text": message }]);
            Map::from_iter([("content".into(), content), ("isError".into(), true.into())])
        };
        let state = match self.state.as_str() {
            WAITING | RUNNING if !self.is_orphaned(site) => tasks::TaskState::Working,
            DONE | FAILED | REJECTED | RUNNING => {
                tasks::TaskState::Completed(self.result().unwrap_or_else(refusal))
            }
            _ => tasks::TaskState::Cancelled,
        };
        let created = self.created_at;
        let updated = self.updated_at;
        TaskProgress { id: self.id.clone(), state, message: Some(message), created, updated, expires: None }
    }
}
