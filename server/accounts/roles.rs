//! Roles, kept as their blueprints.

use std::collections::BTreeSet;

use diesel::prelude::*;
use mandate::{AgentPolicy, Caller, Conn, Error, Permissions, Result, Role, SecretHash, Site, UserId};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::tables::{roles, users};
use crate::{
    config::get_config,
    permissions::{format_action, list_actions},
};

/// The role whose users manage users, roles and everyone's connections.
pub(crate) const ADMIN: &str = "admin";
/// The start of the name of a role that is copied from Kirby. No local role's name has a colon.
pub(crate) const KIRBY_PREFIX: &str = "kirby:";

/// A role as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RoleBlueprint {
    pub(crate) title: String,
    pub(crate) permissions: Permissions,
    #[serde(default)]
    pub(crate) agents: AgentPolicy,
    /// The actions, such as `pages.delete`, that need a blueprint's option to allow them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) deny: BTreeSet<String>,
}

impl RoleBlueprint {
    pub(crate) fn new(title: &str, permissions: impl Into<Permissions>) -> Self {
        Self {
            title: title.into(),
            permissions: permissions.into(),
            agents: AgentPolicy::default(),
            deny: BTreeSet::new(),
        }
    }

    pub(super) fn into_role(self) -> Role {
        let mut role = Role::new(self.title, self.permissions);
        role.agents = self.agents;
        role
    }
}

pub(crate) fn is_kirby_role(name: &str) -> bool {
    name.starts_with(KIRBY_PREFIX)
}

/// The name by which a blueprint's `options` know the role `name`.
pub(crate) fn strip_role_prefix(name: &str) -> &str {
    name.strip_prefix(KIRBY_PREFIX).unwrap_or(name)
}

/// The role of the user `id`, with its name.
pub(crate) fn find_user_role(conn: &mut Conn, id: &UserId) -> Result<Option<(String, RoleBlueprint)>> {
    let row = users::table.find(id).inner_join(roles::table).select(roles::all_columns).first(conn);
    row.optional()?.map(parse_row).transpose()
}

fn parse_row((name, blueprint): (String, String)) -> Result<(String, RoleBlueprint)> {
    Ok((name, serde_json::from_str(&blueprint)?))
}

/// Orders the changes to who has which role, so that two of them cannot together remove the last
/// admin or a role in use.
pub(super) fn lock_roles(conn: &mut Conn) -> Result<()> {
    conn.lock("roles")
}

/// Every role, by name.
pub(crate) fn list_roles(conn: &mut Conn) -> Result<Vec<(String, RoleBlueprint)>> {
    roles::table.order(roles::name).load(conn)?.into_iter().map(parse_row).collect()
}

/// The roles that are edited and assigned in Mandate.
pub(crate) fn list_local_roles(conn: &mut Conn) -> Result<Vec<(String, RoleBlueprint)>> {
    Ok(list_roles(conn)?.into_iter().filter(|(name, _)| !is_kirby_role(name)).collect())
}

/// Like [`find_role`], and fails for a role of Kirby's.
pub(crate) fn find_local_role(conn: &mut Conn, name: &str) -> Result<(String, RoleBlueprint)> {
    let (name, role) = find_role(conn, name)?;
    if is_kirby_role(&name) {
        return Err(Error::conflict(format!("The role {name} is Kirby's. Edit and assign it there.")));
    }
    Ok((name, role))
}

/// The role called `name`, in any letter case, and its name as it is stored.
pub(crate) fn find_role(conn: &mut Conn, name: &str) -> Result<(String, RoleBlueprint)> {
    if name.trim().is_empty() {
        return Err(Error::invalid("Choose a role."));
    }
    let all = list_roles(conn)?;
    all.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).cloned().ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
        Error::not_found(format!("There is no role {name:?}. The roles are: {}.", names.join(", ")))
    })
}

/// The role of users whom single sign-on creates.
pub(super) fn get_new_user_role(site: &Site) -> Option<&str> {
    get_config(site).oidc.as_ref()?.new_user_role.as_deref()
}

/// A digest of `role`, by which a form that was made from another state of it is recognised.
pub(crate) fn compute_version(role: &RoleBlueprint) -> Result<String> {
    Ok(hex::encode(SecretHash::of(serde_json::to_string(role)?).as_bytes()))
}

/// The role `name`, if there is one. Nobody else can change any role until the transaction ends.
pub(crate) fn find_for_update(conn: &mut Conn, name: &str) -> Result<Option<RoleBlueprint>> {
    lock_roles(conn)?;
    Ok(list_roles(conn)?
        .into_iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name.trim()))
        .map(|(_, role)| role))
}

/// Creates or replaces a role. Its users' agents follow it from their next call.
pub(crate) fn save_role(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    name: &str,
    role: &RoleBlueprint,
) -> Result<()> {
    let name = name.trim().to_ascii_lowercase();
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    if !(1..=40).contains(&name.len()) || !name.chars().all(plain) {
        return Err(Error::invalid("A role's name has up to 40 letters, digits, hyphens and underscores."));
    }
    if !(1..=80).contains(&role.title.trim().chars().count()) || role.title.contains(char::is_control) {
        return Err(Error::invalid("A role needs a title of up to 80 characters, on one line."));
    }
    let named: Permissions = &role.permissions | &role.agents.withhold;
    site.validate_permissions(&named)?;
    let actions: Vec<_> = list_actions().map(|(category, action)| format_action(category, action)).collect();
    if let Some(unknown) = role.deny.iter().find(|action| !actions.contains(action)) {
        return Err(Error::invalid(format!(
            "`deny` has {unknown:?}. The actions are: {}.",
            actions.join(", ")
        )));
    }

    lock_roles(conn)?;
    store_role(conn, site, by, &name, role)?;
    site.apply_role_change(conn, by)
}

pub(super) fn store_role(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    name: &str,
    role: &RoleBlueprint,
) -> Result<()> {
    let blueprint = roles::blueprint.eq(serde_json::to_string(role)?);
    if diesel::update(roles::table.find(name)).set(blueprint.clone()).execute(conn)? == 0 {
        diesel::insert_into(roles::table).values((roles::name.eq(name), blueprint)).execute(conn)?;
    }
    site.begin_operation(by).record_audit_entry(conn, "role.set", name, serde_json::to_value(role)?)
}

/// Deletes a role that nobody has.
pub(crate) fn delete_role(conn: &mut Conn, site: &Site, by: &Caller, name: &str) -> Result<()> {
    lock_roles(conn)?;
    let (name, _) = find_role(conn, name)?;
    if name == ADMIN {
        return Err(Error::conflict("The admin role cannot be deleted."));
    }
    if get_new_user_role(site).is_some_and(|role| role.eq_ignore_ascii_case(&name)) {
        return Err(Error::conflict(format!(
            "MANDATE_OIDC_NEW_USER_ROLE names the role {name}. Change that setting first."
        )));
    }
    if count_users(conn, &name)? > 0 {
        return Err(Error::conflict(format!("The role {name} has users. Give them another role first.")));
    }
    diesel::delete(roles::table.find(&name)).execute(conn)?;
    site.begin_operation(by).record_audit_entry(conn, "role.delete", &name, json!({}))
}

pub(crate) fn count_users(conn: &mut Conn, name: &str) -> Result<i64> {
    Ok(users::table.filter(users::role.eq(name)).count().get_result(conn)?)
}
