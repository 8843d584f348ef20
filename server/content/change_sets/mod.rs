//! Change sets, with their titles, comments and selections.

pub(super) mod change_set;
pub(super) mod changes;
pub(super) mod comments;
pub(super) mod directory_moves;
pub(super) mod listing;
pub(super) mod quota;
pub(super) mod selection;
pub(super) mod title;
