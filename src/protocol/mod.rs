//! JSON-RPC and MCP as types, with no I/O.

mod arguments;
mod capabilities;
mod content;
mod error;
mod message;
mod method;
mod parse;
mod revision;
mod size;
mod uri_template;
pub(crate) mod write;

pub(crate) use arguments::Arguments;
pub use capabilities::LogLevel;
pub(crate) use capabilities::{Capabilities, TASKS_EXTENSION};
pub use content::{Content, PromptMessage, ResourceContents, ToolResult};
pub(crate) use error::{RpcError, RpcErrorCode};
pub use message::Trace;
pub(crate) use message::{Id, Incoming, Message, Rejected, Request};
pub(crate) use method::Method;
pub(crate) use revision::{Handshake, NegotiatedProtocol, Revision};
pub(crate) use size::{check_size, estimate_call_memory};
pub(crate) use uri_template::UriTemplate;
