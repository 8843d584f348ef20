//! What a client sends.

use bytestring::ByteString;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned},
};
use serde_json::{Map, Value, value::RawValue};

use super::{
    Arguments, Capabilities, LogLevel, Method, Revision, RpcError, RpcErrorCode, estimate_call_memory,
};

/// An id is copied into every notification about its request.
const MAX_ID_BYTES: usize = 256;

/// A request id or a progress token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub(crate) enum Id {
    Number(serde_json::Number),
    Text(String),
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Number(number) => Ok(Self::Number(number)),
            Value::String(text) if text.len() > MAX_ID_BYTES => {
                Err(de::Error::custom(format!("expected at most {MAX_ID_BYTES} bytes")))
            }
            Value::String(text) => Ok(Self::Text(text)),
            _ => Err(de::Error::custom("expected a string or a number")),
        }
    }
}

/// The caller's W3C trace context, from the request's `_meta`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// `traceparent`
    pub parent: Option<String>,
    /// `tracestate`
    pub state: Option<String>,
    /// `baggage`
    pub baggage: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Meta {
    pub(crate) revision: Option<Result<Revision, RpcError>>,
    pub(crate) capabilities: Option<Capabilities>,
    pub(crate) progress_token: Option<Id>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) trace: Trace,
}

#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) id: Id,
    pub(crate) method: Method,
    /// What the method is aimed at: a name, a URI or a task id.
    pub(crate) target: Option<String>,
    pub(crate) arguments: Arguments,
    pub(crate) cursor: Option<String>,
    pub(crate) input_responses: Option<Box<Map<String, Value>>>,
    pub(crate) request_state: Option<String>,
    pub(crate) meta: Meta,
    pub(super) text: ByteString,
}

impl Request {
    /// A call that the server makes for a client: a task, or a held call once approved.
    pub(crate) fn tool_call(id: &str, tool: &str, arguments: &str) -> Self {
        Self {
            id: Id::Text(id.to_owned()),
            method: Method::CallTool,
            target: Some(tool.to_owned()),
            arguments: arguments.into(),
            cursor: None,
            input_responses: None,
            request_state: None,
            meta: Meta::default(),
            text: ByteString::from_static("{}"),
        }
    }

    /// A read that the server makes itself.
    pub(crate) fn resource_read(uri: &str) -> Self {
        Self { method: Method::ReadResource, ..Self::tool_call("", uri, "{}") }
    }

    pub(crate) fn estimate_memory(&self) -> usize {
        estimate_call_memory(&self.text)
    }

    pub(crate) fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        parse_params(&self.text)
    }

    pub(crate) fn target(&self) -> Result<&str, RpcError> {
        let key = match self.method {
            Method::CallTool | Method::GetPrompt => "name",
            Method::GetTask | Method::UpdateTask | Method::CancelTask => "taskId",
            _ => "uri",
        };
        self.target.as_deref().ok_or_else(|| RpcError::invalid_params(format!("params.{key} is missing.")))
    }

    /// The revision that the request names, even one that is unknown.
    pub(crate) fn stated_revision(&self) -> Option<&str> {
        match self.meta.revision.as_ref()? {
            Ok(revision) => Some(revision.as_str()),
            Err(unsupported) => unsupported.data.as_ref()?.get("requested")?.as_str(),
        }
    }
}

pub(super) fn parse_params<T: DeserializeOwned>(text: &str) -> Result<T, RpcError> {
    #[derive(Deserialize)]
    struct Outer<'a> {
        #[serde(borrow)]
        params: Option<&'a RawValue>,
    }
    let params = serde_json::from_str::<Outer>(text).ok().and_then(|outer| outer.params);
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(
        params.map_or("{}", RawValue::get),
    ))
    .map_err(|error| RpcError::invalid_params(format!("Invalid params: {error}")))
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "requests are the common case")]
pub(crate) enum Message {
    Request(Request),
    /// `notifications/cancelled`
    Cancelled(Id),
    /// Any other notification. None of them changes anything here.
    Notification,
    /// The client's answer to a request of ours: its result, or its error.
    Response(Id, Result<Value, Value>),
}

/// A message that cannot be served, with its id if that could be read.
#[derive(Debug)]
pub(crate) struct Rejected {
    pub(crate) id: Option<Id>,
    pub(crate) error: RpcError,
}

impl Rejected {
    pub(super) fn new(id: Option<Id>, code: RpcErrorCode, message: impl Into<String>) -> Self {
        Self { id, error: RpcError::new(code, message) }
    }
}

/// One HTTP body or stdio line.
#[allow(clippy::large_enum_variant, reason = "single messages are the common case")]
pub(crate) enum Incoming {
    One(Result<Message, Rejected>),
    /// Only 2025-03-26 has batches.
    Batch(Vec<Result<Message, Rejected>>),
}

impl Incoming {
    pub(crate) fn list_requests(&self) -> impl Iterator<Item = &Request> {
        let messages = match self {
            Self::One(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        };
        messages.iter().filter_map(|message| match message {
            Ok(Message::Request(request)) => Some(request),
            _ => None,
        })
    }

    /// The same, with each request in it refused.
    pub(crate) fn reject_requests(self, error: &RpcError) -> Self {
        let refuse = |message| match message {
            Ok(Message::Request(Request { id, .. })) => Err(Rejected { id: Some(id), error: error.clone() }),
            other => other,
        };
        match self {
            Self::One(message) => Self::One(refuse(message)),
            Self::Batch(messages) => Self::Batch(messages.into_iter().map(refuse).collect()),
        }
    }
}
