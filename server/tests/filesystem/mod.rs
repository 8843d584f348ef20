//! Content directories, the published site, and webhooks.

mod blueprints;
mod convergence;
mod export;
mod fuzz;
mod generators;
mod hiding;
mod import;
mod private_files;
mod projects;
mod reimport;
mod site;
pub mod support;
mod sync;
mod sync_model;
mod syntax;
mod webhooks;
mod withheld;
