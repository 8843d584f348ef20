//! The registry actor changes the catalog.
//!
//! - **State:** the catalog, which it publishes in the [`ServerState`] as a snapshot.
//! - **Handles:** [`ChangeCatalog`].
//! - **Sends:** [`SessionEvent::ListChanged`] to every session.

use std::sync::Arc;

use actix::prelude::*;

use super::supervisor::SupervisedActor;
use crate::{
    error::{Error, Result},
    handler::{Catalog, Item},
    state::{ActorHandle, ChangeCatalog, ServerState, SessionEvent, SiteState},
};

pub(crate) struct RegistryActor {
    server_state: Arc<ServerState>,
}

impl Actor for RegistryActor {
    type Context = Context<Self>;
}

impl SupervisedActor for RegistryActor {
    const NAME: &'static str = "registry";
    type Message = ChangeCatalog;

    fn new(server_state: Arc<ServerState>) -> Self {
        Self { server_state }
    }

    fn post(server_state: &ServerState) -> &ActorHandle<ChangeCatalog> {
        &server_state.registry
    }
}

impl Handler<ChangeCatalog> for RegistryActor {
    type Result = Result<bool>;

    fn handle(&mut self, change: ChangeCatalog, _: &mut Context<Self>) -> Self::Result {
        let mut catalog = Catalog::clone(&self.server_state.catalog());
        let changed_kind = match change {
            ChangeCatalog::Add(item) => Some(catalog.add(*item)?),
            ChangeCatalog::Remove { kind, key } => catalog.remove(kind, &key).then_some(kind),
        };
        let Some(kind) = changed_kind else { return Ok(false) };
        let catalog = add_held_call_tool(catalog, self.server_state.config.site.as_ref())?;
        *self.server_state.catalog.write() = Arc::new(catalog);
        self.server_state.broadcast(&SessionEvent::ListChanged(kind));
        Ok(true)
    }
}

/// Builds a server's first catalog, or names the declaration that is wrong.
pub(crate) fn build_catalog(items: impl Iterator<Item = Item>, site: Option<&SiteState>) -> Result<Catalog> {
    add_held_call_tool(Catalog::build(items, site.is_some())?, site)
}

/// Adds `get_held_call`, if a tool in `catalog` holds calls for review.
fn add_held_call_tool(mut catalog: Catalog, site: Option<&SiteState>) -> Result<Catalog> {
    let Some(tool) = catalog.tools().find(|tool| tool.approver().is_some()) else { return Ok(catalog) };
    let Some(site) = site else {
        let name = &tool.about.name;
        return Err(Error::invalid(format!(
            "The tool `{name}` holds calls for review, which needs `Builder::site`."
        )));
    };
    if catalog.tool("get_held_call").is_none() {
        catalog.add(site.build_held_call_tool())?;
    }
    Ok(catalog)
}
