//! An MCP server for actix-web apps. Write tools, resources and prompts as plain functions, and
//! mount them as one route, which is closed until your app says who is calling.
//!
//! ```no_run
//! use actix_web::{App, HttpServer};
//! use mandate::{Caller, Mandate, Result, tool};
//!
//! /// Say who is calling.
//! #[tool(read_only)]
//! async fn whoami(caller: Caller) -> String {
//!     caller.name().to_owned()
//! }
//!
//! #[actix_web::main]
//! async fn main() -> Result<()> {
//!     let mandate = Mandate::builder("shop", "1.0").build()?;
//!     let server = HttpServer::new(move || App::new().configure(mandate.route()));
//!     Ok(server.bind("127.0.0.1:8080")?.run().await?)
//! }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Declare something | [`#[tool]`](macro@tool), [`#[resource]`](macro@resource), [`#[prompt]`](macro@prompt) |
//! | Validate, fail, and return JSON | [`Valid`], [`Error`], [`Json`] |
//! | Set a server up and mount it | [`Builder`], [`Mandate::route`], [`Caller`] |
//! | Test it | [`Client`] |
//!
//! The package's `docs/tools.md` and `docs/embedding.md` are the guides.

// The lower layers have parts that only the optional features use. The full build finds what is unused.
#![cfg_attr(not(feature = "oauth"), allow(dead_code, unused_imports))]

// The macros' code says `::mandate`, in here too.
extern crate self as mandate;

mod clock;
mod error;
mod secret;
pub mod settings;

mod protocol;

mod access;

#[cfg(feature = "oauth")]
mod audit;
#[cfg(feature = "db")]
mod db;
mod memory;
#[cfg(feature = "oauth")]
mod site;

#[cfg(feature = "oauth")]
mod approvals;
#[cfg(feature = "oauth")]
mod events;
mod handler;
#[cfg(feature = "oauth")]
mod oauth;
mod tasks;

mod actors;
mod dispatch;
mod server;
mod state;

mod http;
mod stdio;

#[cfg(feature = "oauth")]
pub use self::{
    audit::{AuditEntry, AuditQuery, AuditScope},
    events::{EventConsumer, SiteEvent},
    http::panel,
    oauth::{ClientInfo, ConnectionInfo, SiteBuilder, Throttle},
    site::{Directory, Site},
};
pub use access::{
    Account, Agent, AgentPolicy, Caller, ConnectionId, Consent, Operation, Permission, PermissionInfo,
    Permissions, Provenance, Role, UserId,
};
pub use actors::Job;
pub use clock::{Clock, Timestamp};
#[cfg(feature = "db")]
pub use db::{Conn, Db, DbConnection, Dialect, IfMissing, Migration, Schema, Tx, check_cancellation};
pub use error::{Error, ErrorKind, FieldErrors, Result};
#[doc(hidden)]
pub use handler::expansion;
pub use handler::{
    Call, Cancellation, Completion, FromCall, Input, IntoOutput, Item, Json, Log, Progress, Prompt, Question,
    Resource, Scope, State, Task, Tool, Valid,
};
pub use mandate_macros::{prompt, resource, tool};
pub use memory::{MemoryBudget, MemoryReservation};
pub use protocol::{Content, LogLevel, PromptMessage, ResourceContents, ToolResult, Trace};
pub use secret::{Secret, SecretHash, Signer, generate_id};
pub use server::{Answer, Builder, Client, Mandate};
pub use settings::Settings;

/// The code in the manual is compiled and run with the tests.
#[cfg(all(doctest, feature = "oauth"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/tools.md")]
    struct Tools;
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;
}
