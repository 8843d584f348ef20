//! Converts Kirby's role blueprints.

use std::{collections::BTreeSet, path::Path};

use mandate::Permissions;
use serde_json::Value;

use crate::{
    accounts::roles::RoleBlueprint,
    content::{Blueprints, Fields, parse_flag},
    filesystem::{extend_blueprint, get_localized_text, parse_blueprint},
    permissions::{
        ACTIONS_BY_CATEGORY, DELETE, PREPARE, PUBLISH, READ, READ_ACTIONS, format_action, list_actions,
    },
};

const COPILOT_CATEGORY: &str = "johannschopplich.copilot";
/// The keys of a role's blueprint, apart from `permissions`.
const OTHER_KEYS: [&str; 13] = [
    "title",
    "name",
    "description",
    "extends",
    "home",
    "icon",
    "image",
    "buttons",
    "options",
    "tabs",
    "columns",
    "sections",
    "fields",
];

/// The role in the file at `path`, which holds `text`. `None` if it is not in Kirby's format.
pub(crate) fn parse_role_file(path: &Path, text: &str) -> Option<Result<RoleBlueprint, String>> {
    let blueprint = parse_blueprint(text.as_bytes()).ok()?;
    let keys = blueprint.as_object()?;
    // Without `permissions`, Kirby allows everything. A misspelled key must not have that effect.
    let is_kirby_format = match keys.get("permissions") {
        Some(permissions) => {
            (permissions.is_object() || permissions.is_boolean()) && !keys.contains_key("agents")
        }
        None => !keys.is_empty() && keys.keys().all(|key| OTHER_KEYS.contains(&key.as_str())),
    };
    let name = path.file_stem()?.to_string_lossy();
    let directory = path.parent().unwrap_or(path).join("..");
    is_kirby_format
        .then(|| convert_role(&name, &extend_blueprint(&directory, &blueprint)?, &Blueprints::default()))
}

/// The role `name`. It has a permission for an action that it denies if one of `blueprints` allows that action.
pub(super) fn convert_role(
    name: &str,
    blueprint: &Fields,
    blueprints: &Blueprints,
) -> Result<RoleBlueprint, String> {
    let is_allowed =
        |category: &str, action: &str| read_permission(blueprint.get("permissions"), category, action);
    let mut deny = BTreeSet::new();
    for (category, action) in list_actions() {
        deny.extend((!is_allowed(category, action)?).then(|| format_action(category, action)));
    }
    let is_possible = |category: &str, action: &str| {
        !deny.contains(&format_action(category, action)) || blueprints.grants_action(name, category, action)
    };
    let has_panel = is_allowed("access", "panel")? && is_allowed("access", "site")?;
    let readable = ACTIONS_BY_CATEGORY
        .into_iter()
        .filter(|(category, _)| has_panel && READ_ACTIONS.iter().all(|action| is_possible(category, action)));
    let mut permissions = Vec::new();
    for (category, actions) in readable {
        for action in actions.iter().filter(|action| is_possible(category, action)) {
            permissions.extend(match *action {
                "delete" => vec![PREPARE, PUBLISH, DELETE],
                action if READ_ACTIONS.contains(&action) => vec![READ],
                // Whoever may change something in Kirby's Panel may also save it.
                _ => vec![PREPARE, PUBLISH],
            });
        }
    }
    let mut withheld = Vec::new();
    for (key, permission) in [("agentsPublish", PUBLISH), ("agentsDelete", DELETE)] {
        withheld.extend((!is_allowed(COPILOT_CATEGORY, key)?).then_some(permission));
    }
    let title = get_localized_text(blueprint.get("title")).unwrap_or_else(|| name.to_owned());
    let mut role = RoleBlueprint::new(&title, Permissions::from_iter(permissions));
    role.agents.connect = has_panel && is_allowed("access", "copilot-agents")?;
    role.agents.withhold = Permissions::from_iter(withheld);
    role.deny = deny;
    Ok(role)
}

/// At each level, a boolean stands for all that is below it, `*` for the keys that are not named, and the default is true.
fn read_permission(permissions: Option<&Value>, category: &str, action: &str) -> Result<bool, String> {
    let mut value = permissions;
    for key in [category, action] {
        value = match value {
            Some(Value::Object(keys)) => keys.get(key).or(keys.get("*")),
            other => other,
        };
    }
    let value = value.filter(|value| !value.is_null());
    value
        .map_or(Some(true), parse_flag)
        .ok_or_else(|| format!("the permission {category}.{action} must be true or false"))
}
