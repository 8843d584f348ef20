//! The project around a content directory: which generator builds it, and what its configuration says.

pub(super) mod exclusion;
pub(super) mod locate;
pub(super) mod reader;
