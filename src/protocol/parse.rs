//! Reads what a client sends.
//!
//! One pass takes what every call needs, and leaves the arguments for the tool's own types. Rarer
//! methods read their parameters in a second pass.

use std::borrow::Cow;

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value, value::RawValue};

use super::{
    Arguments, Id, Incoming, LogLevel, Message, Method, Rejected, Request, Revision, RpcErrorCode, Trace,
    capabilities::WireCapabilities,
    check_size,
    message::{Meta, parse_params},
};

impl Incoming {
    pub(crate) fn parse(bytes: Bytes, max_batch_size: usize) -> Self {
        let reject = |code, cause: String| Self::One(Err(Rejected::new(None, code, cause)));
        let text = match ByteString::try_from(bytes) {
            Ok(text) => text,
            Err(error) => return reject(RpcErrorCode::PARSE, format!("Parse error: {error}")),
        };
        let json = text.trim_start_matches('\u{feff}').trim_matches([' ', '\t', '\r', '\n']);
        if let Err(cause) = check_size(json) {
            return Self::One(Err(Rejected::new(extract_id(json), RpcErrorCode::INVALID_REQUEST, cause)));
        }
        if !json.starts_with('[') {
            return Self::One(Message::parse(text.slice_ref(json)));
        }
        match serde_json::from_str::<Vec<&RawValue>>(json) {
            Err(error) => reject(RpcErrorCode::PARSE, format!("Parse error: {error}")),
            Ok(batch) if batch.is_empty() || batch.len() > max_batch_size => {
                reject(RpcErrorCode::INVALID_REQUEST, format!("A batch has 1 to {max_batch_size} messages."))
            }
            Ok(batch) => Self::Batch(
                batch.iter().map(|element| Message::parse(text.slice_ref(element.get()))).collect(),
            ),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON-RPC message")]
struct WireMessage<'a, A> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(default, deserialize_with = "deserialize_present")]
    id: Option<Option<Id>>,
    #[serde(borrow, default)]
    method: Cow<'a, str>,
    #[serde(borrow)]
    params: Option<WireParams<'a, A>>,
    result: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

impl<A> Default for WireParams<'_, A> {
    fn default() -> Self {
        Self {
            name: None,
            uri: None,
            task_id: None,
            arguments: None,
            cursor: None,
            input_responses: None,
            request_state: None,
            meta: None,
        }
    }
}

/// Distinguishes `null` from absent.
fn deserialize_present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Id>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct WireParams<'a, A> {
    name: Option<String>,
    uri: Option<String>,
    task_id: Option<String>,
    arguments: Option<A>,
    cursor: Option<String>,
    input_responses: Option<Box<Map<String, Value>>>,
    request_state: Option<String>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<WireMeta<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct WireMeta<'a> {
    #[serde(borrow, default, rename = "io.modelcontextprotocol/protocolVersion")]
    revision: Cow<'a, str>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<WireCapabilities>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    log_level: Option<LogLevel>,
    #[serde(rename = "progressToken")]
    progress_token: Option<Id>,
    traceparent: Option<String>,
    tracestate: Option<String>,
    baggage: Option<String>,
}

/// From this many bytes on, a message's [`Arguments`] are large.
const LARGE_MESSAGE_BYTES: usize = 1024;
/// For the names and trace headers of a request, which are copied into errors and into the log.
const MAX_NAME_BYTES: usize = 8192;

impl Message {
    fn parse(text: ByteString) -> Result<Self, Rejected> {
        if text.len() > LARGE_MESSAGE_BYTES
            && let Ok(wire) = serde_json::from_str(&text)
        {
            return Self::from_wire(wire, &text, |tree| Arguments::large(tree, text.clone()));
        }
        match serde_json::from_str(&text) {
            Ok(wire) => Self::from_wire(wire, &text, |raw: &RawValue| text.slice_ref(raw.get()).into()),
            Err(_) => diagnose_parse_failure(&text),
        }
    }

    fn from_wire<A>(
        wire: WireMessage<A>,
        text: &ByteString,
        to_arguments: impl FnOnce(A) -> Arguments,
    ) -> Result<Self, Rejected> {
        let invalid = |id, cause| Err(Rejected::new(id, RpcErrorCode::INVALID_REQUEST, cause));
        if wire.jsonrpc != "2.0" {
            return invalid(wire.id.flatten(), "jsonrpc must be \"2.0\".");
        }
        if wire.method.is_empty() {
            return match (wire.id.flatten(), wire.result, wire.error) {
                (Some(id), Some(result), None) => Ok(Self::Response(id, Ok(*result))),
                (Some(id), None, Some(error)) => Ok(Self::Response(id, Err(*error))),
                // To answer an error with an error could loop indefinitely.
                (None, None, Some(_)) => Ok(Self::Notification),
                (id, ..) => invalid(id, "A message has a method, a result or an error."),
            };
        }
        let id = match wire.id {
            Some(Some(id)) => id,
            Some(None) => return invalid(None, "id must be a string or a number."),
            None => return Ok(parse_notification(&wire.method, text)),
        };
        let method = Method::parse(&wire.method);
        let params = wire.params.unwrap_or_default();
        let target = match method {
            Method::CallTool | Method::GetPrompt => params.name,
            Method::ReadResource | Method::Subscribe | Method::Unsubscribe => params.uri,
            Method::GetTask | Method::UpdateTask | Method::CancelTask => params.task_id,
            _ => None,
        };
        let meta = params.meta.unwrap_or_default();
        let names = [
            ("method", Some(&*wire.method)),
            ("params.name, uri or taskId", target.as_deref()),
            ("protocolVersion", Some(&*meta.revision)),
            ("traceparent", meta.traceparent.as_deref()),
            ("tracestate", meta.tracestate.as_deref()),
            ("baggage", meta.baggage.as_deref()),
        ];
        if let Some((name, _)) =
            names.iter().find(|(_, text)| text.is_some_and(|text| text.len() > MAX_NAME_BYTES))
        {
            let cause = format!("{name} has at most {MAX_NAME_BYTES} bytes.");
            return Err(Rejected::new(Some(id), RpcErrorCode::INVALID_REQUEST, cause));
        }
        let meta = Meta {
            revision: (!meta.revision.is_empty()).then(|| Revision::parse(&meta.revision)),
            capabilities: meta.capabilities.map(Into::into),
            progress_token: meta.progress_token,
            log_level: meta.log_level,
            trace: Trace { parent: meta.traceparent, state: meta.tracestate, baggage: meta.baggage },
        };
        let arguments = params.arguments.map(to_arguments).unwrap_or_default();
        let WireParams { cursor, input_responses, request_state, .. } = params;
        let text = text.clone();
        Ok(Self::Request(Request {
            id,
            method,
            target,
            arguments,
            cursor,
            input_responses,
            request_state,
            meta,
            text,
        }))
    }
}

fn parse_notification(method: &str, text: &str) -> Message {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cancelled {
        request_id: Id,
    }
    let cancelled =
        (method == "notifications/cancelled").then(|| parse_params::<Cancelled>(text).ok()).flatten();
    cancelled.map_or(Message::Notification, |params| Message::Cancelled(params.request_id))
}

fn extract_id(text: &str) -> Option<Id> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
    }
    let id = serde_json::from_str::<Outline>(text).ok()?.id.get();
    (!id.starts_with(['[', '{'])).then(|| serde_json::from_str(id).ok())?
}

/// Says what is wrong with a message that did not parse.
fn diagnose_parse_failure(text: &str) -> Result<Message, Rejected> {
    if let Err(error) = serde_json::from_str::<de::IgnoredAny>(text) {
        return Err(Rejected::new(None, RpcErrorCode::PARSE, format!("Parse error: {error}")));
    }
    let id = extract_id(text);
    let cause = serde_path_to_error::deserialize::<_, WireMessage<de::IgnoredAny>>(
        &mut serde_json::Deserializer::from_str(text),
    )
    .err();
    let cause = cause.map(|cause| cause.to_string()).unwrap_or_default();
    match (cause.starts_with("params"), &id) {
        // A notification is never answered.
        (true, None) => Ok(Message::Notification),
        (true, Some(_)) => {
            Err(Rejected::new(id, RpcErrorCode::INVALID_PARAMS, format!("Invalid params: {cause}")))
        }
        (false, _) => {
            Err(Rejected::new(id, RpcErrorCode::INVALID_REQUEST, format!("Invalid request: {cause}")))
        }
    }
}
