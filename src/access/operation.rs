//! [`Operation`]: who changes a site, and when.

use super::Caller;
use crate::clock::Timestamp;

/// The key of a site that was opened without one.
pub(crate) const DEFAULT_SITE_KEY: &str = "";

/// One act by one caller, inside a transaction on the site's database. Its audit entries, events and
/// notifications are committed with that transaction, or not at all.
///
/// Get one from `Site::begin_operation`.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub(crate) site_key: &'a str,
    /// Who acts.
    pub by: &'a Caller,
    /// When the act began.
    pub at: Timestamp,
}

impl<'a> Operation<'a> {
    /// The same operation, for a step that `caller` takes.
    #[must_use]
    pub fn with_caller(self, caller: &'a Caller) -> Self {
        Self { by: caller, ..self }
    }
}
