//! [`Tool`]: a function that an agent can call.

use std::sync::Arc;

use garde::Validate;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    Call, CallOrigin, Interruption, IntoOutput, Stats, Task,
    item::{Body, ItemMetadata, about_setters},
    schema::{is_object, to_object_schema, type_of},
};
use crate::{
    access::Permission,
    error::{Error, Result, log},
    protocol::{TASKS_EXTENSION, ToolResult, write::Members},
};

/// A function that an agent can call. [`#[tool]`](macro@crate::tool) makes one from a function, and
/// [`Tool::new`] from a closure.
///
/// ```
/// use mandate::{Call, Tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
/// struct Greeting {
///     #[garde(length(min = 1))]
///     name: String,
/// }
///
/// let greet = Tool::new("greet", "Greet someone.", |Greeting { name }, _: Call| async move {
///     format!("Hello, {name}!")
/// })
/// .read_only();
/// ```
#[derive(Clone)]
pub struct Tool {
    pub(crate) about: ItemMetadata,
    body: Body<ToolResult>,
    written_schema: Option<Value>,
    /// Whether the structured result goes under the key `result`.
    wrapped: bool,
    read_only: bool,
    destructive: bool,
    idempotent: bool,
    /// `Some(true)` if it runs only as a task.
    task: Option<bool>,
    /// If calls are held: the permission of those who approve them, if not the tool's own.
    review: Option<Option<Permission>>,
    summary: Option<Body<String>>,
    pub(crate) stats: Arc<Stats>,
}

impl Tool {
    /// A tool whose arguments are an `A`, as with [`Valid`](crate::Valid).
    #[track_caller]
    pub fn new<A, R, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Validate<Context: Default> + 'static,
        R: IntoOutput<ToolResult> + 'static,
        F: Future<Output = R> + 'static,
    {
        Self::declared(name, description, Body::from_handler(handler))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn declared(name: impl Into<String>, description: impl Into<String>, body: Body<ToolResult>) -> Self {
        Self {
            about: ItemMetadata::new(name.into(), description.into()),
            wrapped: body.output_schema.as_ref().is_some_and(|schema| !is_object(schema)),
            body,
            written_schema: None,
            read_only: false,
            destructive: false,
            idempotent: false,
            task: None,
            review: None,
            summary: None,
            stats: Arc::default(),
        }
    }

    about_setters!();

    /// Lists this schema, as written, in place of the derived one. The arguments' type still
    /// decides what is accepted.
    pub fn input_schema(self, schema: Value) -> Self {
        Self { written_schema: Some(schema), ..self }
    }

    /// Tells clients that it changes nothing.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Tells clients that it may remove or overwrite something.
    pub fn destructive(self) -> Self {
        Self { destructive: true, ..self }
    }

    /// Tells clients that a second call with the same arguments has no further effect.
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Runs it as a task, for clients that have the tasks extension.
    pub fn task(self) -> Self {
        Self { task: Some(false), ..self }
    }

    /// Runs it as a task, and refuses clients that lack the extension.
    pub fn task_only(self) -> Self {
        Self { task: Some(true), ..self }
    }

    /// Holds each call until someone approves it in the Panel: someone with the permission `by`,
    /// or else with the tool's own.
    pub fn review(self, by: Option<Permission>) -> Self {
        Self { review: Some(by), ..self }
    }

    /// For the macro: what tells the approver about a held call, from the same parameters.
    #[doc(hidden)]
    pub fn summary(self, summary: Body<String>) -> Self {
        Self { summary: Some(summary), ..self }
    }

    /// The permission that approves its held calls, if it holds them.
    pub(crate) fn approver(&self) -> Option<&Permission> {
        self.review.as_ref()?.as_ref().or(self.about.permission.as_ref())
    }

    /// Whether an interrupted run can safely be started again.
    pub(crate) fn can_rerun(&self) -> bool {
        self.read_only || self.idempotent
    }

    pub(crate) async fn call(&self, call: &Call) -> Result<Members> {
        self.about.authorize_call(call)?;
        let arguments = &call.request().arguments;
        let pending = self.body.start(call, arguments)?;
        if self.review.is_some() && call.origin() != CallOrigin::Approval {
            let summary = match &self.summary {
                Some(summary) => summary.start(call, arguments)?.await?,
                None => self.about.description.lines().next().unwrap_or(&self.about.name).to_owned(),
            };
            return call.interrupt(Interruption::Review(summary)).await;
        }
        if self.task == Some(true) && call.origin() == CallOrigin::Client && !call.terms().capabilities.tasks
        {
            return call
                .interrupt(Interruption::Capability(json!({ "extensions": { TASKS_EXTENSION: {} } })))
                .await;
        }
        if self.task.is_some() {
            call.get::<Task>()?.start().await;
        }
        Ok(pending.await?.into_members(call.terms().revision, self.wrapped))
    }

    pub(super) fn schema(&self) -> &Value {
        self.written_schema.as_ref().unwrap_or(self.body.schema())
    }

    /// Checks what the compiler could not.
    pub(super) fn validate_declaration(&self) -> Result<()> {
        let name = &self.about.name;
        let is_portable = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if name.len() > 60 || !name.bytes().all(is_portable) {
            log!(
                warn,
                tool = name,
                "some clients drop a tool unless its name is at most 60 letters, digits, `_` and `-`"
            );
        }
        if type_of(self.schema()) != Some("object") {
            return Err(Error::invalid("its input schema must have the type `object`"));
        }
        if self.review.is_some() && self.approver().is_none() {
            return Err(Error::invalid(
                "it holds calls for review, so it must name the permission that approves them",
            ));
        }
        Ok(())
    }

    /// With `oauth`, it declares the scopes that it needs.
    pub(super) fn build_listing(&self, oauth: bool) -> Map<String, Value> {
        let mut listing = self.about.build_listing();
        listing.insert("inputSchema".into(), self.schema().clone());
        if let (Some(schema), None) = (&self.body.output_schema, &self.review) {
            let wrapper =
                || json!({ "type": "object", "properties": { "result": schema }, "required": ["result"] });
            listing.insert(
                "outputSchema".into(),
                if self.wrapped { wrapper() } else { to_object_schema(schema.clone()) },
            );
        }
        let hints = [
            ("readOnlyHint", self.read_only),
            ("destructiveHint", self.destructive),
            ("idempotentHint", self.idempotent),
        ];
        // With no hints a client assumes the worst, which is right for a tool that says nothing.
        if hints.iter().any(|(_, set)| *set) {
            listing.insert("annotations".into(), hints.into_iter().collect());
        }
        if oauth {
            let scopes: Vec<_> = self.about.permission.iter().collect();
            listing.insert("securitySchemes".into(), json!([{ "type": "oauth2", "scopes": scopes }]));
        }
        listing
    }
}
