//! The library, as a host app uses it.

mod arguments;
mod catalog;
mod database;
mod deadlines;
mod declarations;
mod examples;
mod extensions;
mod failures;
mod guards;
mod held_calls;
mod input;
mod limits;
mod older_revisions;
mod resources;
pub mod shop;
mod sites;
mod stdio;
mod streams;
mod tasks;
mod unit_of_work;
mod wire;
