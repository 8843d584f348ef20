//! The four permissions of the content store, and the actions that they cover.

use mandate::{Consent, Permission, PermissionInfo};

pub(crate) const NAMES: [&str; 4] = ["content:read", "content:prepare", "content:publish", "content:delete"];

pub(crate) const READ: Permission = Permission::new(NAMES[0]);
pub(crate) const PREPARE: Permission = Permission::new(NAMES[1]);
pub(crate) const PUBLISH: Permission = Permission::new(NAMES[2]);
pub(crate) const DELETE: Permission = Permission::new(NAMES[3]);

/// In the order of the consent view.
pub(crate) const ALL: [PermissionInfo; 4] = [
    PermissionInfo::new(NAMES[0], "Read content", Consent::Always),
    PermissionInfo::new(NAMES[1], "Prepare changes", Consent::Ticked),
    PermissionInfo::new(NAMES[2], "Publish changes", Consent::Unticked),
    PermissionInfo::new(NAMES[3], "Delete content", Consent::Unticked),
];

/// Kirby's permissions, which divide the four above further. A role and a blueprint's `options` name them.
pub(crate) const ACTIONS_BY_CATEGORY: [(&str, &[&str]); 3] = [
    (
        "pages",
        &[
            "access",
            "list",
            "read",
            "create",
            "update",
            "changeTitle",
            "changeSlug",
            "move",
            "changeStatus",
            "changeTemplate",
            "sort",
            "delete",
        ],
    ),
    ("files", &["access", "list", "read", "create", "update", "replace", "changeTemplate", "sort", "delete"]),
    ("site", &["access", "update", "changeTitle"]),
];

/// An item is readable only with all of these actions.
pub(crate) const READ_ACTIONS: [&str; 3] = ["access", "list", "read"];

/// Each category with each of its actions.
pub(crate) fn list_actions() -> impl Iterator<Item = (&'static str, &'static str)> {
    ACTIONS_BY_CATEGORY
        .into_iter()
        .flat_map(|(category, actions)| actions.iter().map(move |action| (category, *action)))
}

/// The name of an action in a role's `deny`.
pub(crate) fn format_action(category: &str, action: &str) -> String {
    format!("{category}.{action}")
}
