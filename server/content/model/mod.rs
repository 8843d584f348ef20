//! The content data model and its field rules.

pub(super) mod accept;
pub(super) mod actions;
pub(super) mod blocks;
pub(super) mod blueprints;
pub(super) mod entry;
pub(super) mod fields;
pub(super) mod front_matter;
pub(super) mod id;
pub(super) mod media_type;
pub(super) mod path;
pub(super) mod references;
pub(super) mod translations;
