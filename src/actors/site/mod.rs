//! What runs only on a server that has a site.

mod approved_call;
mod permission;
mod revocation;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    approved_call::run_approved, permission::PermissionActor, revocation::RevocationActor,
};
use crate::state::{ServerState, SiteState};

fn get_site_state(server_state: &ServerState) -> &SiteState {
    server_state.config.site.as_ref().expect("only a server with a site starts this")
}
