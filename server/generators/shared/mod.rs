//! What several generators have in common.

pub(super) mod braces;
pub(super) mod config;
pub(super) mod dates;
pub(super) mod fields;
pub(super) mod javascript;
pub(super) mod links;
pub(super) mod loose_markdown;
pub(super) mod mdx;
pub(super) mod references;
pub(super) mod slugs;
pub(super) mod templates;
