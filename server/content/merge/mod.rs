//! Merging pending changes with what was published meanwhile.

pub(super) mod rebase;
pub(super) mod three_way;
