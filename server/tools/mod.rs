//! The content tools. They are declared with the library's public API, and leave every rule to
//! [`content`](crate::content).

mod changes;
mod check;
mod context;
mod edit;
mod excerpt;
mod files;
mod find;
mod read;
mod restructure;
mod site;
