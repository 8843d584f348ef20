//! Shared test helpers.

pub mod agent;
pub mod authenticator;
pub mod browser;
pub mod costly;
pub mod database;
pub mod host;
pub mod notes;
pub mod process;
pub mod random;
pub mod sources;

/// Every test user's password.
pub const PASSWORD: &str = "correct horse battery";
