//! Algorithms on text, with no database: diffs, comparison, tokenizing, and the markup check.

pub(super) mod code;
pub(super) mod compare;
pub(super) mod diff;
pub(super) mod html_limits;
pub(super) mod link_targets;
pub(super) mod markdown;
pub(super) mod markup;
pub(super) mod words;
