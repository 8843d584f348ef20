//! Continuing a call as a task.

use super::{Call, CallOrigin, FromCall, Interruption};
use crate::error::Result;

/// Lets a tool decide for itself when to continue as a task. `#[tool(task)]` does so at the start.
#[derive(Clone)]
pub struct Task(Call);

impl Task {
    /// Answers the client with a task, in which the tool runs again from its start and passes this
    /// point. For a client without the tasks extension the tool continues in the same call.
    pub async fn start(&self) {
        match self.0.origin() {
            CallOrigin::Client if self.0.terms().capabilities.tasks => {
                self.0.interrupt(Interruption::Task).await
            }
            CallOrigin::Approval => self.0.use_task_timeout(),
            CallOrigin::Client | CallOrigin::Task => {}
        }
    }
}

impl FromCall for Task {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}
