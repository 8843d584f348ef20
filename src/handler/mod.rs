//! Tools, resources and prompts: how they are declared, what they can ask for, and the catalog
//! that holds them.

mod arguments;
mod call;
mod catalog;
mod conform;
mod discovery;
mod extract;
mod input;
mod item;
mod mirror;
mod names;
mod notify;
mod output;
mod params;
mod prompt;
mod replies;
mod resource;
mod schema;
mod stats;
mod task;
mod tool;
#[cfg_attr(not(feature = "db"), path = "no_transactions.rs")]
pub(crate) mod transactions;

pub(crate) use arguments::read_valid;
pub use call::Call;
pub(crate) use call::{
    CallOrigin, Channel, Environment, Interruption, Outbox, Outgoing, ScopeGuard, StopReason,
};
pub(crate) use catalog::{Catalog, CatalogItemKind};
pub(crate) use discovery::discover_items;
pub use extract::{Cancellation, FromCall, Scope, State};
pub(crate) use input::{Answers, WireQuestion};
pub use input::{Input, Question};
pub use item::{Completion, Item};
pub use notify::{Log, Progress};
pub use output::{IntoOutput, Json};
pub use params::Valid;
pub use prompt::Prompt;
pub(crate) use replies::Replies;
pub use resource::Resource;
pub(crate) use stats::Stats;
pub use task::Task;
pub use tool::Tool;

/// What the macros' code refers to. Not part of the API.
#[doc(hidden)]
pub mod expansion {
    pub use inventory;

    pub use super::{
        discovery::Declaration,
        item::{Body, blocking},
        params::{End, Link, Param, check_parameters},
    };
}
