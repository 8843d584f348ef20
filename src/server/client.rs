//! [`Client`]: calls a server in the same process, for tests.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Mandate;
use crate::{
    access::Caller,
    actors::{Accepted, TransportContext, accept_message},
    error::{Error, Result},
    handler::Replies,
    protocol::{Incoming, Revision},
    state::RateLimitKey,
};

/// A client in the server's own process. Its calls take the same path as any other, less the network.
///
/// ```
/// use mandate::{Caller, Mandate, tool};
/// use serde_json::json;
///
/// /// Add two numbers.
/// #[tool]
/// async fn add(a: i64, b: i64) -> String {
///     (a + b).to_string()
/// }
///
/// # #[tokio::main] async fn main() -> mandate::Result<()> {
/// let mandate = Mandate::builder("sums", "1").discover([module_path!()]).build()?;
/// let client = mandate.client(Caller::new("1", "tester", ["sums:use"]));
/// let answer = client.call("add", json!({ "a": 2, "b": 3 })).await?;
/// assert_eq!(answer.text(), "5");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    mandate: Mandate,
    caller: Caller,
}

/// A tool's result, as a client gets it.
#[derive(Clone, Debug)]
pub struct Answer(pub Value);

impl Answer {
    /// The text of its first block.
    pub fn text(&self) -> &str {
        self.0.pointer("/content/0/text").and_then(Value::as_str).unwrap_or_default()
    }

    /// Its structured content, or `null`.
    pub fn structured(&self) -> &Value {
        self.0.get("structuredContent").unwrap_or(&Value::Null)
    }

    /// Whether the tool reported an error.
    pub fn is_error(&self) -> bool {
        self.0.get("isError") == Some(&Value::Bool(true))
    }
}

impl Mandate {
    /// A client that calls as `caller`.
    pub fn client(&self, caller: Caller) -> Client {
        Client { mandate: self.clone(), caller }
    }
}

impl Client {
    /// Calls a tool.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Answer> {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await.map(Answer)
    }

    /// The result of any request of the newest revision. A JSON-RPC error becomes an [`Error`] with
    /// that error's JSON as its message. Capabilities can be declared in `_meta`, as on the wire.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value> {
        let meta = params
            .as_object_mut()
            .and_then(|params| params.entry("_meta").or_insert(json!({})).as_object_mut());
        let meta = meta.ok_or_else(|| Error::invalid("The parameters and their `_meta` must be objects."))?;
        meta.entry("io.modelcontextprotocol/protocolVersion")
            .or_insert(Revision::V2026_07_28.as_str().into());
        meta.entry("io.modelcontextprotocol/clientCapabilities").or_insert(json!({}));
        let line = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();

        let server_state = Arc::clone(self.mandate.server_state());
        let caller = self.caller.clone();
        let (mut reply_sender, reply) = oneshot::channel();
        self.mandate.server_state().spawn(move || async move {
            let Incoming::One(message) = Incoming::parse(line.into(), 0) else { return };
            let route =
                TransportContext { announced_revision: None, replies: &Replies::default(), outbox: &|| None };
            let reply = match accept_message(
                &server_state,
                &mut server_state.create_peer(RateLimitKey::of(&caller), caller),
                message,
                route,
            ) {
                Accepted::Started(request_future) => tokio::select! {
                    finished = request_future => finished.into_reply(&server_state),
                    () = reply_sender.closed() => None,
                },
                Accepted::Refused(reply) => Some(reply),
                Accepted::NoReply => None,
            };
            if let Some(reply) = reply {
                let _ = reply_sender.send(reply);
            }
        })?;

        let reply = reply.await.map_err(|_| Error::unavailable("The request got no reply."))?;
        let response: Value = serde_json::from_slice(&reply.message.line.joined())?;
        match response.get("result") {
            Some(result) => Ok(result.clone()),
            None => Err(Error::invalid(response.get("error").unwrap_or(&response).to_string())),
        }
    }
}
