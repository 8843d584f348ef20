//! The library through its public API, and the program as a process. Each test has a database of its own: a SQLite
//! file, or a schema in the PostgreSQL database that `MANDATE_TEST_POSTGRES` names.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

#[allow(dead_code, reason = "the server's tests use the rest")]
mod support;

#[cfg(all(feature = "postgres", target_os = "linux"))]
mod faults;
mod layers;
mod library;
