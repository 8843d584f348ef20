//! The builder, and the handle on a running server.

mod builder;
mod client;
#[cfg(feature = "db")]
mod database;
mod manual;
#[cfg(feature = "oauth")]
mod site;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use crate::{
    access::{Principal, UserId},
    error::{Error, Result, log},
    handler::{Call, CatalogItemKind, FromCall, Item, State},
    memory::MemoryBudget,
    state::{ChangeCatalog, Drain, ServerState, SessionEvent},
};

pub use builder::Builder;
pub use client::{Answer, Client};

/// Longer than the supervisor takes to drain.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// An MCP server. Clones are cheap, can be sent to any thread or actor, and are the same server. It
/// stops when the last one is dropped.
///
/// ```no_run
/// use actix_web::{App, HttpServer};
/// use mandate::{Mandate, Settings};
///
/// # #[actix_web::main] async fn main() -> mandate::Result<()> {
/// let mandate = Mandate::builder("shop", "1.0").settings(Settings::from_env()?).build()?;
/// HttpServer::new(move || App::new().configure(mandate.route())).bind("127.0.0.1:8080")?.run().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Mandate(Arc<MandateHandle>);

/// Held only by the host, so dropping it drains the server. The actors hold the [`ServerState`] directly.
struct MandateHandle(Arc<ServerState>);

impl Drop for MandateHandle {
    fn drop(&mut self) {
        self.0.supervisor.tell(Drain);
    }
}

impl Mandate {
    /// The value for `HttpServer::h1_write_buffer_size` at which large responses are sent without a copy.
    pub const WRITE_BUFFER_BYTES: usize = crate::protocol::write::ZERO_COPY_MIN_BYTES;
    /// Starts on a server that gives clients this name and version.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> Builder {
        Builder::new(name.into(), version.into())
    }

    pub(crate) fn server_state(&self) -> &Arc<ServerState> {
        &self.0.0
    }

    /// The memory budget of `user`, for work that a route does on their behalf.
    pub fn get_memory_budget(&self, user: &UserId) -> MemoryBudget {
        self.server_state().memory_budgets.get_or_create(Principal::User(user.clone()))
    }

    /// Adds a tool, resource or prompt, and tells listening clients. Fails if its name is taken.
    pub async fn add(&self, item: impl Into<Item>) -> Result<()> {
        self.server_state().registry.ask(ChangeCatalog::Add(Box::new(item.into()))).await?.map(drop)
    }

    /// Removes a tool, and tells whether there was one. Calls in flight finish.
    pub async fn remove_tool(&self, name: &str) -> Result<bool> {
        self.remove(CatalogItemKind::Tool, name).await
    }

    /// Removes the resource with this URI or template, and tells whether there was one.
    pub async fn remove_resource(&self, uri: &str) -> Result<bool> {
        self.remove(CatalogItemKind::Resource, uri).await
    }

    /// Removes a prompt, and tells whether there was one.
    pub async fn remove_prompt(&self, name: &str) -> Result<bool> {
        self.remove(CatalogItemKind::Prompt, name).await
    }

    async fn remove(&self, kind: CatalogItemKind, key: &str) -> Result<bool> {
        self.server_state().registry.ask(ChangeCatalog::Remove { kind, key: key.to_owned() }).await?
    }

    /// Tells the clients that subscribed to `uri` that it has changed. With a site, it reaches
    /// those of every process of that site. It does not wait, so an actor's handler can call it.
    pub fn resource_updated(&self, uri: impl Into<String>) {
        let uris = vec![uri.into()];
        if !self.server_state().has_oauth() {
            return self.server_state().broadcast(&SessionEvent::ResourcesUpdated(uris.into()));
        }
        let server_state = Arc::clone(self.server_state());
        let _ = self.server_state().spawn(|| async move {
            if let Some(site) = &server_state.config.site
                && let Err(error) = site.announce_updates(uris).await
            {
                log!(warn, %error, "a resource's update could not be announced");
            }
        });
    }

    /// Refuses new calls, ends the streams, gives the calls in flight five seconds, and stops the
    /// actors. Call it before stopping the HTTP server, which would wait for open streams.
    pub async fn shutdown(&self) {
        // An error means that it has stopped already.
        let _ = self.server_state().supervisor.ask_within(SHUTDOWN_TIMEOUT, Drain).await;
    }
}

impl FromCall for Mandate {
    fn from_call(call: &Call) -> Result<Self> {
        let handle = call.get::<State<Weak<MandateHandle>>>()?.upgrade();
        handle.map(Self).ok_or_else(Error::shutting_down)
    }
}
