//! [`Prompt`]: messages that a user can start a conversation with.

use garde::Validate;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    Call, Completion, IntoOutput,
    item::{Body, Completer, ItemMetadata, about_setters},
};
use crate::{
    error::Result,
    protocol::{PromptMessage, write::Members},
};

/// Messages that a user can start a conversation with. [`#[prompt]`](macro@crate::prompt) makes one
/// from a function. Clients send each argument as a string, which is converted to its type.
#[derive(Clone)]
pub struct Prompt {
    pub(crate) about: ItemMetadata,
    body: Body<Vec<PromptMessage>>,
    completer: Completer,
}

impl Prompt {
    /// A prompt whose arguments are read into an `A`.
    #[track_caller]
    pub fn new<A, R, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Validate<Context: Default> + 'static,
        R: IntoOutput<Vec<PromptMessage>> + 'static,
        F: Future<Output = R> + 'static,
    {
        Self::declared(name, description, Body::from_handler(handler))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn declared(
        name: impl Into<String>,
        description: impl Into<String>,
        body: Body<Vec<PromptMessage>>,
    ) -> Self {
        Self {
            about: ItemMetadata::new(name.into(), description.into()),
            body,
            completer: Completer::default(),
        }
    }

    about_setters!();

    /// Suggests values for its arguments. Without this, an enum's values are suggested.
    pub fn complete<F>(self, suggest: impl Fn(Completion, Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<String>>> + 'static,
    {
        Self { completer: Completer::new(suggest), ..self }
    }

    pub(crate) async fn get(&self, call: &Call) -> Result<Members> {
        self.about.authorize_call(call)?;
        let mut messages = self.body.start(call, &call.request().arguments)?.await?;
        messages.iter_mut().for_each(|message| message.content.adapt(call.terms().revision));
        Ok(Members::from_object(&json!({ "description": self.about.description, "messages": messages })))
    }

    pub(crate) async fn suggest(&self, completion: Completion, call: &Call) -> Result<Vec<String>> {
        self.about.authorize_call(call)?;
        self.completer.suggest(self.body.schema(), completion, call).await
    }

    pub(super) fn build_listing(&self) -> Map<String, Value> {
        let schema = self.body.schema();
        let required = schema.get("required").and_then(Value::as_array);
        let argument = |(name, property): (&String, &Value)| {
            let is_required = required.is_some_and(|required| required.iter().any(|one| one == name));
            let mut argument =
                Map::from_iter([("name".into(), json!(name)), ("required".into(), json!(is_required))]);
            argument.extend(property.get("description").map(|text| ("description".into(), text.clone())));
            argument
        };
        let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let mut listing = self.about.build_listing();
        listing.insert("arguments".into(), properties.map(argument).collect());
        listing
    }
}
