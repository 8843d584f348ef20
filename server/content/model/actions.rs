//! Which actions a user may take on an item: its blueprint's `options` decide, or else their role.

use std::collections::BTreeSet;

use crate::{
    content::{Blueprints, Kind, Template},
    permissions::{READ_ACTIONS, format_action, list_actions},
};

/// In a blueprint's `options`, each role that is not named.
pub(crate) const ANY_ROLE: &str = "*";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallerRole {
    pub(in crate::content) name: String,
    pub(in crate::content) deny: BTreeSet<String>,
}

impl Kind {
    /// Its category among a role's actions.
    fn get_category(self) -> &'static str {
        match self {
            Self::Page => "pages",
            Self::File => "files",
            Self::Site => "site",
        }
    }
}

impl Template {
    fn find_option(&self, role: &str, action: &str) -> Option<bool> {
        let flags = self.options.get(action)?;
        flags.get(role).or(flags.get(ANY_ROLE)).copied()
    }
}

/// The kind and the name of the template with this `key` in [`Blueprints::templates`].
pub(in crate::content) fn split_template_key(key: &str) -> (Kind, &str) {
    match key.strip_prefix("files/") {
        Some(name) => (Kind::File, name),
        None if key == "site" => (Kind::Site, key),
        None => (Kind::Page, key),
    }
}

impl Blueprints {
    /// Whether the caller may take `action` on an item of this `kind` and `template`. Each action needs reading too.
    pub(in crate::content) fn allows_action(&self, kind: Kind, template: &str, action: &str) -> bool {
        let Some(role) = &self.role else { return true };
        let template = self.find_template(kind, template).map(|(_, template)| template);
        READ_ACTIONS.iter().chain([&action]).all(|action| {
            let option = template.and_then(|template| template.find_option(&role.name, action));
            option.unwrap_or_else(|| {
                role.deny.is_empty() || !role.deny.contains(&format_action(kind.get_category(), action))
            })
        })
    }

    pub(in crate::content) fn can_read(&self, kind: Kind, template: &str) -> bool {
        self.allows_action(kind, template, "read")
    }

    /// Whether the caller's role or any blueprint might deny an action.
    pub(in crate::content) fn has_action_limits(&self) -> bool {
        self.role.as_ref().is_some_and(|role| {
            !role.deny.is_empty() || self.templates.values().any(|template| !template.options.is_empty())
        })
    }

    pub(in crate::content) fn list_denied_actions(&self, kind: Kind, template: &str) -> Vec<String> {
        let actions = list_actions().filter(|(category, _)| *category == kind.get_category());
        actions
            .filter(|(_, action)| !self.allows_action(kind, template, action))
            .map(|(_, action)| action.to_owned())
            .collect()
    }

    /// Whether some blueprint of `category` allows `action` to `role`.
    pub(crate) fn grants_action(&self, role: &str, category: &str, action: &str) -> bool {
        let mut templates =
            self.templates.iter().filter(|(key, _)| split_template_key(key).0.get_category() == category);
        templates.any(|(_, template)| template.find_option(role, action) == Some(true))
    }

    /// Replaces the options with the actions that they deny the caller, and removes the templates that they hide.
    pub(in crate::content) fn resolve_options(&mut self) {
        let resolve = |(key, template): (&String, &Template)| {
            let (kind, name) = split_template_key(key);
            let resolved = Template {
                options: Default::default(),
                denied: self.list_denied_actions(kind, name),
                ..template.clone()
            };
            self.can_read(kind, name).then(|| (key.clone(), resolved))
        };
        self.templates = self.templates.iter().filter_map(resolve).collect();
    }
}
