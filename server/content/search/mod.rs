//! Searching pages and files.

pub(super) mod query;
pub(super) mod snippet;
