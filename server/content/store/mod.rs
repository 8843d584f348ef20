//! The content tables, and the queries that the other parts share.

pub(super) mod blobs;
mod blueprints;
pub(super) mod credits;
pub(super) mod entry_chunks;
pub(super) mod fact;
pub(super) mod garbage;
pub(super) mod history;
pub(super) mod index;
pub(super) mod item_summary;
pub(super) mod layer;
pub(super) mod publications;
pub(super) mod purge;
pub(super) mod read_filter;
pub(super) mod revisions;
pub(super) mod slice;
pub(super) mod sql;
pub(super) mod tables;
pub(super) mod tree;
pub(super) mod unsaved;
pub(super) mod verify;
pub(super) mod visibility;
