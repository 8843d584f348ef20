//! Derives from a change's diff which actions it takes, and checks them against the caller's role and the blueprints.

use std::collections::HashSet;

use mandate::{Error, Result};
use serde_json::Value;

use crate::content::{Blueprints, Entry, Kind, PagePath, Status, is_same_field_name};

/// The check of changes that are made, or published, together.
pub(in crate::content) struct ActionCheck<'a> {
    pub(in crate::content) blueprints: &'a Blueprints,
    /// The old and the new path of each item among them.
    pub(in crate::content) path_pairs: HashSet<(&'a PagePath, &'a PagePath)>,
}

impl ActionCheck<'_> {
    /// Fails unless the caller may change an item from `before` to `after`. `None` is an item that does not exist.
    pub(in crate::content) fn authorize(&self, before: Option<&Entry>, after: Option<&Entry>) -> Result<()> {
        let Some(entry) = before.or(after) else { return Ok(()) };
        let actions = match (before, after) {
            (Some(before), Some(after)) => self.list_edit_actions(before, after),
            (Some(_), None) => vec!["delete"],
            _ if entry.kind == Kind::Page && entry.status != Status::Draft => vec!["create", "changeStatus"],
            _ if entry.kind == Kind::Site => vec!["update"],
            _ => vec!["create"],
        };
        let is_denied = |action: &&str| !self.blueprints.allows_action(entry.kind, &entry.template, action);
        let Some(action) = actions.into_iter().find(is_denied) else { return Ok(()) };
        let Entry { kind, path, template, .. } = entry;
        let advice = if before.is_none() && action == "changeStatus" {
            " Create it with the status draft."
        } else {
            ""
        };
        Err(Error::forbidden(format!(
            "Nothing was done: your role, or the blueprint {template}, does not allow `{action}` on the {kind} {path}.{advice}"
        )))
    }

    fn list_edit_actions(&self, before: &Entry, after: &Entry) -> Vec<&'static str> {
        let parents = before.path.parent().zip(after.path.parent());
        // What is below a page moves with it.
        let has_new_parent =
            parents.is_some_and(|(old, new)| old != new && !self.path_pairs.contains(&(&old, &new)));
        let is_sorted_manually =
            self.blueprints.get_template(after).is_none_or(|template| template.numbering.is_none());
        let properties = [
            ("changeSlug", before.path.name() != after.path.name()),
            ("move", has_new_parent),
            ("changeStatus", before.status != after.status),
            ("changeTemplate", before.template != after.template),
            ("sort", before.order != after.order && before.status == after.status && is_sorted_manually),
            ("replace", before.blob != after.blob),
        ];
        let mut actions: Vec<_> = properties
            .into_iter()
            .filter(|(_, has_changed)| *has_changed)
            .map(|(action, _)| action)
            .collect();
        for (language, fields) in before.languages().chain(after.languages()) {
            let get_value = |entry: &'_ Entry, name: &str| {
                entry.own_fields(language)?.get(name).cloned().filter(|value| *value != Value::Null)
            };
            let changed_names =
                fields.keys().filter(|name| get_value(before, name) != get_value(after, name));
            actions.extend(changed_names.map(|name| self.blueprints.get_field_action(after.kind, name)));
        }
        actions
    }
}

impl Blueprints {
    /// The action that a change of the top-level field `name` is.
    pub(in crate::content) fn get_field_action(&self, kind: Kind, name: &str) -> &'static str {
        match kind {
            Kind::Page | Kind::Site if is_same_field_name(name, "title") => "changeTitle",
            Kind::Page if is_same_field_name(name, "slug") => "changeSlug",
            Kind::File if is_same_field_name(name, "sort") => "sort",
            _ => "update",
        }
    }
}
