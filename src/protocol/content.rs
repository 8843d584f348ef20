//! What tools, resources and prompts return.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;

use super::{
    Revision,
    write::{Members, push_json},
};

/// One block of a tool's result or of a prompt's message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Content(Block);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
    Audio { data: String, mime_type: String },
    ResourceLink { uri: String, name: String },
    Resource { resource: ResourceContents },
}

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Block::Text { text: text.into() })
    }

    /// An image, from its file's bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self(Block::Image { data: STANDARD.encode(bytes), mime_type: mime_type.into() })
    }

    /// Sound, from its file's bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self(Block::Audio { data: STANDARD.encode(bytes), mime_type: mime_type.into() })
    }

    /// A link to a resource that the client can read.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self(Block::ResourceLink { uri: uri.into(), name: name.into() })
    }

    /// A resource, with its contents.
    pub fn resource(uri: impl Into<String>, contents: ResourceContents) -> Self {
        Self(Block::Resource { resource: contents.at(uri) })
    }

    /// Turns a block that `revision` does not have into text, as its clients refuse the whole result.
    pub(crate) fn adapt(&mut self, revision: Revision) {
        let text = match &self.0 {
            Block::Audio { mime_type, .. } if revision < Revision::V2025_03_26 => {
                format!("[Sound ({mime_type}) that this client cannot receive]")
            }
            Block::ResourceLink { uri, name } if revision < Revision::V2025_06_18 => format!("{name}: {uri}"),
            _ => return,
        };
        *self = Self::text(text);
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// The contents of a resource. Its URI and media type are the resource's own unless set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceContents {
    pub(crate) uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mime_type: Option<String>,
    #[serde(flatten)]
    body: ResourceBody,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum ResourceBody {
    Text(String),
    Blob(String),
}

impl ResourceContents {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { uri: None, mime_type: None, body: ResourceBody::Text(text.into()) }
    }

    /// Bytes.
    pub fn bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self { uri: None, mime_type: None, body: ResourceBody::Blob(STANDARD.encode(bytes)) }
    }

    /// Sets the media type.
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// Sets the URI.
    pub fn at(self, uri: impl Into<String>) -> Self {
        Self { uri: Some(uri.into()), ..self }
    }
}

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PromptMessage {
    role: &'static str,
    pub(crate) content: Content,
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: "user", content: content.into() }
    }

    /// A message from the assistant.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: "assistant", content: content.into() }
    }
}

/// A tool's whole result, for a tool that returns several kinds of content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolResult {
    content: Vec<Content>,
    /// Whether the first block is JSON text that is also the structured result.
    structured: bool,
    is_error: bool,
}

impl ToolResult {
    /// A result with these blocks.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self { content: content.into_iter().collect(), ..Self::default() }
    }

    /// `value` as structured content and as text, so that each is complete alone.
    pub fn json(value: &impl Serialize) -> serde_json::Result<Self> {
        let mut text = serde_json::to_string(value)?;
        // Line breaks come only from a `RawValue`, between tokens, and would end a stdio line.
        if text.contains('\n') || text.contains('\r') {
            text = text.replace(['\n', '\r'], " ");
        }
        Ok(Self { structured: true, ..Self::new([Content::text(text)]) })
    }

    /// Adds a block.
    pub fn with(mut self, content: Content) -> Self {
        self.content.push(content);
        self
    }

    pub(crate) fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new([Content::text(text)]) }
    }

    /// With `wrapped`, the structured result goes under the key `result`: before 2026-07-28 it had
    /// to be an object.
    pub(crate) fn into_members(mut self, revision: Revision, wrapped: bool) -> Members {
        let mut out = Vec::with_capacity(512);
        out.extend_from_slice(br#""content":["#);
        for (index, content) in self.content.iter_mut().enumerate() {
            out.extend_from_slice(if index > 0 { b"," } else { b"" });
            content.adapt(revision);
            match &content.0 {
                // Most of what is sent is text, and escaping it is most of the work.
                Block::Text { text } => {
                    out.extend_from_slice(br#"{"type":"text","text":"#);
                    json_escape_simd::escape_into(text, &mut out);
                    out.push(b'}');
                }
                other => push_json(&mut out, other),
            }
        }
        out.push(b']');
        if let (true, Some(Content(Block::Text { text }))) = (self.structured, self.content.first()) {
            let (open, close) =
                if wrapped || !text.starts_with('{') { (r#"{"result":"#, "}") } else { ("", "") };
            for part in [r#","structuredContent":"#, open, text, close] {
                out.extend_from_slice(part.as_bytes());
            }
        }
        if self.is_error {
            out.extend_from_slice(br#","isError":true"#);
        }
        Members::new(out)
    }
}
