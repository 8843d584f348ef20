//! [`Resource`]: something that an agent can read by its URI.

use garde::Validate;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    Call, Completion, IntoOutput,
    item::{Body, Completer, ItemMetadata, about_setters},
};
use crate::{
    error::{Error, Result},
    protocol::{ResourceContents, UriTemplate, write::Members},
};

/// Something that an agent can read by its URI. [`#[resource]`](macro@crate::resource) makes one
/// from a function.
///
/// The URI may be a template, whose variables are the arguments: `{name}` within a path segment,
/// one `{+name}` across segments, and a last `{?a,b}`.
#[derive(Clone)]
pub struct Resource {
    pub(crate) about: ItemMetadata,
    pub(crate) uri: String,
    template: Result<UriTemplate, &'static str>,
    mime_type: Option<String>,
    cache_seconds: u32,
    body: Body<Vec<ResourceContents>>,
    completer: Completer,
}

impl Resource {
    /// A resource whose variables are read into an `A`.
    #[track_caller]
    pub fn new<A, R, F>(
        uri: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Validate<Context: Default> + 'static,
        R: IntoOutput<Vec<ResourceContents>> + 'static,
        F: Future<Output = R> + 'static,
    {
        Self::declared(uri, name, description, Body::from_handler(handler))
    }

    /// A resource whose text never changes.
    #[track_caller]
    pub fn text(
        uri: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        text: &'static str,
    ) -> Self {
        Self::declared(
            uri,
            name,
            description,
            Body::new(|| super::params::End, move |()| async move { Ok(text) }),
        )
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn declared(
        uri: impl Into<String>,
        name: impl Into<String>,
        description: impl Into<String>,
        body: Body<Vec<ResourceContents>>,
    ) -> Self {
        let uri = uri.into();
        let about = ItemMetadata::new(name.into(), description.into());
        let template = UriTemplate::parse(&uri);
        Self {
            about,
            uri,
            template,
            mime_type: None,
            cache_seconds: 0,
            body,
            completer: Completer::default(),
        }
    }

    about_setters!();

    /// Sets the media type of its contents.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// Lets the client that read it keep it for this long. Shared caches never may.
    pub fn cache_seconds(self, cache_seconds: u32) -> Self {
        Self { cache_seconds, ..self }
    }

    /// Suggests values for its variables.
    pub fn complete<F>(self, suggest: impl Fn(Completion, Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<String>>> + 'static,
    {
        Self { completer: Completer::new(suggest), ..self }
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.template.as_ref().is_ok_and(UriTemplate::is_fixed)
    }

    pub(super) fn match_variables(&self, uri: &str) -> Option<Map<String, Value>> {
        self.template.as_ref().ok()?.matches(uri)
    }

    pub(super) fn validate_declaration(&self) -> Result<()> {
        self.template.as_ref().map(drop).map_err(|fault| Error::invalid(format!("in its URI, {fault}")))
    }

    pub(crate) async fn read(&self, uri: &str, call: &Call) -> Result<Members> {
        self.about.authorize_call(call)?;
        let variables = Value::from(self.match_variables(uri).unwrap_or_default());
        let mut contents = self.body.start(call, &variables.to_string().into())?.await?;
        if contents.is_empty() {
            return Err(Error::not_found("Resource not found"));
        }
        for part in &mut contents {
            part.uri.get_or_insert_with(|| uri.to_owned());
            part.mime_type = part.mime_type.take().or_else(|| self.mime_type.clone());
        }
        Ok(Members::from_object(&if call.terms().revision.is_modern() {
            json!({ "contents": contents, "ttlMs": u64::from(self.cache_seconds) * 1000, "cacheScope": "private" })
        } else {
            json!({ "contents": contents })
        }))
    }

    pub(crate) async fn suggest(&self, completion: Completion, call: &Call) -> Result<Vec<String>> {
        self.about.authorize_call(call)?;
        self.completer.suggest(self.body.schema(), completion, call).await
    }

    pub(super) fn build_listing(&self) -> Map<String, Value> {
        let mut listing = self.about.build_listing();
        listing.insert(if self.is_fixed() { "uri" } else { "uriTemplate" }.into(), self.uri.as_str().into());
        listing.extend(self.mime_type.as_deref().map(|mime_type| ("mimeType".into(), mime_type.into())));
        listing
    }
}
