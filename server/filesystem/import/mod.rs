//! From disk to the database: `mandate import`, and the reads of sync.

pub(super) mod command;
pub(super) mod infer;
pub(super) mod ingest;
pub(super) mod pairing;
pub(super) mod unsaved;
