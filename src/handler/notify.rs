//! Notifications from a running handler. They are dropped if the client's outbox is full, so a
//! slow client never blocks the handler.

use serde_json::{Map, Value, json};

use super::{Call, FromCall};
use crate::{
    error::Result,
    protocol::{LogLevel, write},
};

fn send_notification(call: &Call, method: &str, params: Value) {
    if let (false, Some(channel)) = (call.has_ended(), &call.0.channel) {
        let _ = channel.outbox.try_send(write::encode_notification(method, params).into());
    }
}

/// Reports a call's progress, to a client that asked. For others it does nothing.
#[derive(Clone)]
pub struct Progress(Call);

impl Progress {
    /// `done` out of `total`, if that is known. A report that is no further than the last is left out.
    pub fn report(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let Some(token) = &self.0.request().meta.progress_token else { return };
        let mut state = self.0.0.state.lock();
        if !done.is_finite() || state.progress.is_some_and(|last| done <= last) {
            return;
        }
        state.progress = Some(done);
        let members = [
            ("progressToken", json!(token)),
            ("progress", json!(done)),
            ("total", json!(total)),
            ("message", json!(message)),
        ];
        let given = members.into_iter().filter(|(_, value)| !value.is_null());
        send_notification(
            &self.0,
            "notifications/progress",
            given.map(|(key, value)| (key.into(), value)).collect::<Map<_, _>>().into(),
        );
    }
}

impl FromCall for Progress {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}

/// The client's log. The server's own is `tracing`.
#[derive(Clone)]
pub struct Log(Call);

impl Log {
    /// Sends `message`, if the client wants messages of this level.
    pub fn send(&self, level: LogLevel, message: impl Into<Value>) {
        let min_level = self.0.0.channel.as_ref().and_then(|channel| channel.log_level);
        if min_level.is_some_and(|min_level| level >= min_level) {
            send_notification(
                &self.0,
                "notifications/message",
                json!({ "level": level, "data": message.into() }),
            );
        }
    }
}

impl FromCall for Log {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}
