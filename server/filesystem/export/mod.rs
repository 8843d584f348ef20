//! From the database to disk: `mandate export`, and the writes of sync.

pub(super) mod command;
pub(super) mod disk;
pub(super) mod file_change;
pub(super) mod front_matter;
pub(super) mod naming;
pub(super) mod output;
pub(super) mod relocation;
pub(super) mod write_back;
