//! Staging changes in a change set, and validating them.

pub(super) mod action_check;
pub(super) mod authorize;
mod block_validator;
pub(super) mod build_checks;
mod completion;
pub(super) mod delete;
mod field_validator;
pub(super) mod generator_rules;
pub(super) mod move_page;
pub(super) mod page;
pub(super) mod placement;
pub(super) mod plan;
pub(super) mod planner;
pub(super) mod redirects;
pub(super) mod relink;
mod renumber;
pub(super) mod replace;
pub(super) mod retarget;
pub(super) mod stage;
pub(super) mod validation;
