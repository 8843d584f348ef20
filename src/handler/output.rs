//! What a handler may return.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::schema::{Direction, schema_of};
use crate::{
    error::{Error, Result},
    protocol::{Content, PromptMessage, ResourceContents, ToolResult},
};

/// A value that is returned as JSON. For a tool it is structured content and text, and its type
/// gives the output schema. A value that is no object is put under the key `result`.
#[derive(Clone, Debug)]
pub struct Json<T>(pub T);

/// A type that a handler can return. `O` is what its kind produces: a [`ToolResult`], or a list of
/// [`ResourceContents`] or of [`PromptMessage`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be returned here",
    note = "a tool returns `String`, `Json<T>`, `Content`, `Vec<Content>`, `ToolResult` or `()`",
    note = "a resource returns `String`, `Vec<u8>`, `Json<T>` or `ResourceContents`",
    note = "a prompt returns `String`, `PromptMessage` or `Vec<PromptMessage>`",
    note = "any of them can be inside a `Result`; `Json<T>` needs `T: serde::Serialize + schemars::JsonSchema`"
)]
pub trait IntoOutput<O> {
    /// The schema of the structured result, if there is one.
    fn schema() -> Option<Value> {
        None
    }

    /// Converts the value.
    fn into_output(self) -> Result<O>;
}

impl<O, T: IntoOutput<O>, E: Into<Error>> IntoOutput<O> for Result<T, E> {
    fn schema() -> Option<Value> {
        T::schema()
    }

    fn into_output(self) -> Result<O> {
        self.map_err(Into::into)?.into_output()
    }
}

impl<T: Serialize + JsonSchema> IntoOutput<ToolResult> for Json<T> {
    fn schema() -> Option<Value> {
        Some(schema_of::<T>(Direction::Out))
    }

    fn into_output(self) -> Result<ToolResult> {
        Ok(ToolResult::json(&self.0)?)
    }
}

impl<T: Serialize> IntoOutput<Vec<ResourceContents>> for Json<T> {
    fn into_output(self) -> Result<Vec<ResourceContents>> {
        Ok(vec![ResourceContents::text(serde_json::to_string(&self.0)?).mime_type("application/json")])
    }
}

macro_rules! outputs {
    ($output:ty: $($value:ident: $type:ty => $convert:expr;)*) => {$(
        impl IntoOutput<$output> for $type {
            fn into_output(self) -> Result<$output> {
                let $value = self;
                Ok($convert)
            }
        }
    )*};
}

outputs! { ToolResult:
    result: ToolResult => result;
    blocks: Vec<Content> => ToolResult::new(blocks);
    block: Content => ToolResult::new([block]);
    text: String => ToolResult::new([text.into()]);
    text: &'static str => ToolResult::new([text.into()]);
    _nothing: () => ToolResult::new(["Done.".into()]);
}

outputs! { Vec<ResourceContents>:
    all: Vec<ResourceContents> => all;
    one: ResourceContents => vec![one];
    text: String => vec![ResourceContents::text(text)];
    text: &'static str => vec![ResourceContents::text(text)];
    bytes: Vec<u8> => vec![ResourceContents::bytes(bytes)];
}

outputs! { Vec<PromptMessage>:
    all: Vec<PromptMessage> => all;
    one: PromptMessage => vec![one];
    text: String => vec![PromptMessage::user(text)];
    text: &'static str => vec![PromptMessage::user(text)];
}

// The summary of a held call.
outputs! { String:
    text: String => text;
}
