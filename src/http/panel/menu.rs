//! The Panel's menu.

use crate::{access::Account, site::Site};

/// A link in the Panel's menu. Its page must check the permission itself.
#[must_use]
pub struct MenuEntry {
    pub(super) label: &'static str,
    pub(super) path: &'static str,
    next_path: Option<&'static str>,
    is_visible: Box<dyn Fn(&Account) -> bool>,
}

impl MenuEntry {
    /// A link to `path`, at the end of the menu, for everyone who is signed in.
    pub fn new(label: &'static str, path: &'static str) -> Self {
        Self { label, path, next_path: None, is_visible: Box::new(|_| true) }
    }

    /// Shows it only to the accounts that `predicate` accepts.
    pub fn visible_if(self, predicate: impl Fn(&Account) -> bool + 'static) -> Self {
        Self { is_visible: Box::new(predicate), ..self }
    }

    /// Puts it before the entry for `path`, such as the library's `/panel/changes` or `/panel/agents`.
    pub fn before_entry(self, path: &'static str) -> Self {
        Self { next_path: Some(path), ..self }
    }
}

pub(super) struct Menu(Vec<MenuEntry>);

impl Menu {
    pub(super) fn new(site: &Site, host_entries: Vec<MenuEntry>) -> Self {
        let allows_agents = site.settings().agents;
        let mut entries = vec![
            MenuEntry::new("Changes", "/panel/changes"),
            MenuEntry::new("Agents", "/panel/agents")
                .visible_if(move |account| allows_agents && account.role.agents.connect),
        ];
        for entry in host_entries {
            let index = entries.iter().position(|other| Some(other.path) == entry.next_path);
            entries.insert(index.unwrap_or(entries.len()), entry);
        }
        Self(entries)
    }

    pub(super) fn list_visible_entries(&self, account: &Account) -> impl Iterator<Item = &MenuEntry> {
        self.0.iter().filter(move |entry| (entry.is_visible)(account))
    }
}
