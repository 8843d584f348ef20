//! Scenarios that need the server in this process, to advance its clock. They also run the `mandate`
//! program, which `cargo test` builds first and `cargo test --bin mandate` does not.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

mod access;
mod build;
mod filesystem;
mod git;
mod kirby;
mod program;
mod review;
mod site;
