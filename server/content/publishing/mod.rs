//! The one path to publication, and what follows a publication.

pub(super) mod assessment;
pub(super) mod build_blockers;
pub(super) mod build_gate;
pub(super) mod builds;
pub(super) mod catch_up;
pub(super) mod discard;
pub(super) mod preconditions;
pub(super) mod publication;
pub(super) mod publish;
pub(super) mod purge;
pub(super) mod refresh;
pub(super) mod revert;
pub(super) mod samples;
pub(super) mod schedule;
