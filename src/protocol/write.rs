//! Writes what the server sends. Each message is one line of JSON.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Id, RpcError};

/// Appends `value`, which is of a type that always serialises.
pub(crate) fn push_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("protocol types have string keys and no failing serialisers");
}

/// From this many bytes on, a result is sent from where it is, and not copied into its response.
pub(crate) const ZERO_COPY_MIN_BYTES: usize = 16 << 10;

/// The members of a result: a JSON object without its braces, so that the members which depend on
/// the revision can be put before them with no second serialisation. They are kept with the
/// [`END`] of their response, so that one write sends all of it.
#[derive(Clone, Debug)]
pub(crate) struct Members(Bytes);

const END: &[u8] = b"}}";

impl Members {
    pub(crate) fn new(mut text: Vec<u8>) -> Self {
        text.extend_from_slice(END);
        if text.len() >= ZERO_COPY_MIN_BYTES {
            // actix-web would copy a body that has capacity to spare.
            text.shrink_to_fit();
        }
        Self(text.into())
    }

    pub(crate) fn from_object(object: &impl Serialize) -> Self {
        let mut out = Vec::new();
        push_json(&mut out, object);
        out.push(b'}');
        Self(Bytes::from(out).slice(1..))
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.0.strip_suffix(END).unwrap_or_default()
    }

    pub(crate) fn to_object(&self) -> serde_json::Result<serde_json::Map<String, Value>> {
        serde_json::from_slice(&[b"{", self.text(), b"}"].concat())
    }
}

impl Default for Members {
    fn default() -> Self {
        Self(Bytes::from_static(END))
    }
}

/// A message. Only one with a large result has a `rest`.
pub(crate) struct Line {
    pub(crate) start: Bytes,
    pub(crate) rest: Bytes,
}

impl Line {
    pub(crate) fn len(&self) -> usize {
        self.start.len() + self.rest.len()
    }

    pub(crate) fn joined(&self) -> Bytes {
        if self.rest.is_empty() { self.start.clone() } else { [&*self.start, &self.rest].concat().into() }
    }
}

impl From<Bytes> for Line {
    fn from(start: Bytes) -> Self {
        Self { start, rest: Bytes::new() }
    }
}

/// A response whose result has the members `first`, those in `meta` under `_meta`, and `members`.
pub(crate) fn encode_result(id: &Id, first: &[u8], meta: [&[u8]; 2], members: Members) -> Line {
    let is_large = members.0.len() >= ZERO_COPY_MIN_BYTES;
    let mut out = Vec::with_capacity(256 + if is_large { 0 } else { members.0.len() });
    out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    push_json(&mut out, id);
    out.extend_from_slice(br#","result":{"#);
    out.extend_from_slice(first);
    let separate = |out: &mut Vec<u8>| out.extend((out.last() != Some(&b'{')).then_some(b','));
    if meta.iter().any(|part| !part.is_empty()) {
        separate(&mut out);
        out.extend_from_slice(br#""_meta":{"#);
        push_list(&mut out, meta.into_iter().filter(|part| !part.is_empty()));
        out.push(b'}');
    }
    if !members.text().is_empty() {
        separate(&mut out);
    }
    if is_large {
        return Line { start: out.into(), rest: members.0 };
    }
    out.extend_from_slice(&members.0);
    Bytes::from(out).into()
}

/// Appends pieces of JSON with commas between.
pub(crate) fn push_list(out: &mut Vec<u8>, items: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        out.extend_from_slice(item.as_ref());
    }
}

pub(crate) fn encode_error(id: Option<&Id>, error: &RpcError) -> Bytes {
    encode_message(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
}

pub(crate) fn encode_notification(method: &str, params: Value) -> Bytes {
    encode_message(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
}

pub(crate) fn encode_request(id: &Id, method: &str, params: &Value) -> Bytes {
    encode_message(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
}

pub(crate) fn encode_batch(responses: Vec<Line>) -> Bytes {
    let mut out = Vec::with_capacity(1 + responses.iter().map(|line| line.len() + 1).sum::<usize>());
    out.push(b'[');
    push_list(&mut out, responses.into_iter().map(|line| line.joined()));
    out.push(b']');
    out.into()
}

fn encode_message(message: Value) -> Bytes {
    message.to_string().into()
}
