//! What a generator can look up while it completes an edit.

use mandate::{Result, Timestamp};

use super::Address;
use crate::content::{Blueprints, Entry, PagePath};

/// The site as the change set shows it before the edit.
pub(crate) trait SiteLookup {
    /// The item at `address`, if the caller may read it.
    fn find_entry(&mut self, address: &Address) -> Result<Option<Entry>>;

    fn list_child_pages(&mut self, parent: &PagePath) -> Result<Vec<Entry>>;
}

pub(crate) struct EditContext<'a> {
    /// `None` for a new item.
    pub(crate) before: Option<&'a Entry>,
    pub(crate) blueprints: &'a Blueprints,
    pub(crate) now: Timestamp,
    pub(crate) site: &'a mut dyn SiteLookup,
}
