//! Asking the client for input.
//!
//! Since 2026-07-28 a server does not wait for an answer. It replies with its questions, and the
//! client calls again with the answers; so the handler is stopped at the question and later run
//! again from its start. Tasks work in the same way. Under the older revisions the question is a
//! request to the client, and the handler waits.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    Call, FromCall, Interruption, Replies,
    replies::ClientResponse,
    schema::{Direction, schema_of, to_object_schema},
};
use crate::{
    error::{Error, Result},
    protocol::{Capabilities, Id, write},
    secret::{SecretHash, generate_id},
};

/// Something to ask the client. [`Input`] has shortcuts for the usual ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Question {
    /// A form for the user: a message, and the flat JSON Schema of its fields.
    Form(String, Value),
    /// A page for the user to visit: a message, and its URL.
    Link(String, String),
    /// A completion from the client's model: the parameters of `sampling/createMessage`.
    Sample(Value),
    /// The client's roots.
    Roots,
}

impl Question {
    /// The `ClientCapabilities` that it needs, if `capabilities` lacks them.
    fn find_missing_capability(&self, capabilities: Capabilities) -> Option<Value> {
        let (capable, required) = match self {
            Self::Form(..) => (capabilities.forms, json!({ "elicitation": {} })),
            Self::Link(..) => (capabilities.links, json!({ "elicitation": { "url": {} } })),
            Self::Sample(_) => (capabilities.sampling, json!({ "sampling": {} })),
            Self::Roots => (capabilities.roots, json!({ "roots": {} })),
        };
        (!capable).then_some(required)
    }

    fn to_wire(&self) -> WireQuestion {
        let (method, params) = match self {
            Self::Form(message, schema) => {
                ("elicitation/create", json!({ "message": message, "requestedSchema": schema }))
            }
            Self::Link(message, url) => {
                ("elicitation/create", json!({ "mode": "url", "message": message, "url": url }))
            }
            Self::Sample(params) => ("sampling/createMessage", params.clone()),
            Self::Roots => ("roots/list", json!({})),
        };
        WireQuestion { method: method.to_owned(), params }
    }

    fn is_answered_by(&self, answer: &Value) -> bool {
        match self {
            Self::Form(..) | Self::Link(..) => {
                matches!(answer.get("action").and_then(Value::as_str), Some("accept" | "decline" | "cancel"))
            }
            Self::Sample(_) => answer.get("content").is_some(),
            Self::Roots => answer.get("roots").is_some_and(Value::is_array),
        }
    }
}

/// A question as it is on the wire.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WireQuestion {
    method: String,
    params: Value,
}

impl WireQuestion {
    fn digest(&self) -> String {
        URL_SAFE_NO_PAD.encode(SecretHash::of(format!("{}{}", self.method, self.params)).as_bytes())
    }
}

/// A call's questions and answers, over all its rounds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Answers {
    /// The digest of each question, so that an answer is not applied to a different question.
    asked: BTreeMap<String, String>,
    given: Map<String, Value>,
}

impl Answers {
    pub(crate) fn record_question(&mut self, key: &str, question: &WireQuestion) {
        self.asked.insert(key.to_owned(), question.digest());
        self.given.shift_remove(key);
    }

    /// Adds an answer. An existing answer for `key` is kept.
    pub(crate) fn record_answer(&mut self, key: &str, answer: Value) {
        self.given.entry(key).or_insert(answer);
    }

    fn find_answer(&self, key: &str, question: &WireQuestion) -> Option<&Value> {
        self.given.get(key).filter(|_| self.asked.get(key).is_none_or(|digest| *digest == question.digest()))
    }
}

/// Asks the client, or its user, for something in the middle of a call.
///
/// **The code before a question may run again**, once for each round of questions, with the answers
/// so far available. Ask first and write afterwards. Each question has a key that is unique in the
/// handler. Questions that are awaited together, as with `try_join!`, go out in one round. If a
/// question reads differently when the handler runs again, it is asked again.
///
/// ```
/// use mandate::{Input, Result, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Confirmation {
///     sure: bool,
/// }
///
/// /// Empty the basket.
/// #[tool]
/// async fn empty_basket(input: Input) -> Result<&'static str> {
///     match input.form::<Confirmation>("confirm", "Empty the basket?").await? {
///         Some(Confirmation { sure: true }) => Ok("Emptied."),
///         _ => Ok("Kept."),
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Input(Call);

impl Input {
    /// Whether this client can be asked `question`. To ask one that cannot fails the call.
    pub fn can_ask(&self, question: &Question) -> bool {
        question.find_missing_capability(self.0.terms().capabilities).is_none()
    }

    /// Has the user fill in a `T`, whose fields are plain values. `None` if they decline.
    pub async fn form<T: DeserializeOwned + JsonSchema>(
        &self,
        key: &str,
        message: impl Into<String>,
    ) -> Result<Option<T>> {
        let schema = to_object_schema(schema_of::<T>(Direction::In));
        let answer = self.ask(key, Question::Form(message.into(), schema)).await?;
        if answer.get("action").is_none_or(|action| action != "accept") {
            return Ok(None);
        }
        serde_path_to_error::deserialize(answer.get("content").unwrap_or(&json!({})))
            .map_err(|error| Error::invalid(format!("The answer to `{key}` does not fit its form: {error}.")))
    }

    /// The text that the client's model answers `prompt` with.
    pub async fn sample(&self, key: &str, prompt: impl Into<String>, max_tokens: u32) -> Result<String> {
        let message = json!({ "role": "user", "content": { "type": "text", "text": prompt.into() } });
        let answer = self
            .ask(key, Question::Sample(json!({ "messages": [message], "maxTokens": max_tokens })))
            .await?;
        let blocks = answer
            .get("content")
            .map(|content| content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice));
        Ok(blocks.into_iter().flatten().filter_map(|block| block.get("text")?.as_str()).collect())
    }

    /// The client's result for `question`, as it is on the wire.
    pub async fn ask(&self, key: &str, question: Question) -> Result<Value> {
        let call = &self.0;
        let asked = question.to_wire();
        let known = call.0.state.lock().answers.find_answer(key, &asked).cloned();
        if let Some(answer) = known.filter(|answer| question.is_answered_by(answer)) {
            return Ok(answer);
        }
        if let Some(required) = question.find_missing_capability(call.terms().capabilities) {
            return call.interrupt(Interruption::Capability(required)).await;
        }
        if call.terms().revision.is_modern() {
            return call.interrupt(Interruption::Input(vec![(key.to_owned(), asked)])).await;
        }
        match self.send_request(asked).await? {
            Ok(answer) if question.is_answered_by(&answer) => Ok(answer),
            _ => Err(Error::invalid(format!("The client did not answer the question `{key}`."))),
        }
    }

    async fn send_request(&self, mut asked: WireQuestion) -> Result<ClientResponse> {
        /// Decrements the pending count and unregisters the waiter on drop.
        struct WaitGuard<'a>(&'a Call, &'a Replies, Id);

        impl Drop for WaitGuard<'_> {
            fn drop(&mut self) {
                let mut state = self.0.0.state.lock();
                state.pending_question_count -= 1;
                state.has_waited = true;
                self.1.unregister_waiter(&self.2);
            }
        }

        let unreachable_error =
            || Error::invalid("The client cannot be asked: it does not accept an event stream, or has gone.");
        let channel = self.0.0.channel.as_ref().ok_or_else(unreachable_error)?;
        let id = Id::Text(generate_id());
        if let Some(params) = asked.params.as_object_mut().filter(|params| params.contains_key("url")) {
            // 2025-11-25 requires this of a link, and its successor has no such member.
            params.insert("elicitationId".into(), json!(id));
        }
        self.0.0.state.lock().pending_question_count += 1;
        let reply = channel.replies.register_waiter(id.clone());
        let waiting = WaitGuard(&self.0, &channel.replies, id);
        channel
            .outbox
            .send(write::encode_request(&waiting.2, &asked.method, &asked.params).into())
            .await
            .map_err(|_| unreachable_error())?;
        reply.await.map_err(|_| unreachable_error())
    }
}

impl FromCall for Input {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}
