//! Replaces `site.rs` without the feature `oauth`. No value of its type can exist.

use std::time::Duration;

use super::{ActorHandle, ActorStats, ConnectionUsed, Peer};
use crate::{
    access::{ConnectionId, Credential, Permissions},
    clock::Timestamp,
    error::Result,
    handler::Item,
    secret::Signer,
};

pub(crate) enum SiteState {}

impl SiteState {
    pub(crate) fn get_signer(&self) -> &Signer {
        match *self {}
    }

    pub(crate) fn build_held_call_tool(&self) -> Item {
        match *self {}
    }

    pub(crate) async fn authenticate(
        &self,
        _: &Credential,
        _: &ActorHandle<ConnectionUsed>,
    ) -> Result<Option<Peer>> {
        match *self {}
    }

    pub(crate) fn require_database(&self) -> Result<()> {
        match *self {}
    }

    pub(crate) fn get_database_backlog(&self) -> ([(&'static str, usize); 3], Duration) {
        match *self {}
    }

    pub(crate) fn measure_write_stall(&self) -> Duration {
        match *self {}
    }

    pub(crate) fn get_default_scope(&self) -> Permissions {
        match *self {}
    }

    pub(crate) fn list_actors(&self) -> [(&'static str, &ActorStats); 2] {
        match *self {}
    }

    pub(crate) async fn announce_updates(&self, _: Vec<String>) -> Result<()> {
        match *self {}
    }

    pub(crate) async fn record_use(&self, _: ConnectionId, _: Timestamp) -> Result<()> {
        match *self {}
    }

    pub(crate) async fn sweep(&self, _: Timestamp) -> Result<()> {
        match *self {}
    }
}
