//! The Roles pages, for admins.

use std::collections::BTreeSet;

use actix_web::{
    HttpResponse,
    web::{Path, Query},
};
use askama::Template;
use mandate::{
    Error, Permissions, Result,
    panel::{Form, NoFields, PageContext, UserContext},
};
use serde::Deserialize;

use super::require_admin;
use crate::{
    accounts::roles::{self, RoleBlueprint},
    permissions::READ,
};

#[derive(Template)]
#[template(path = "accounts/roles.html")]
struct RoleListPage<'a> {
    view: &'a PageContext,
    roles: Vec<(String, RoleBlueprint)>,
}

pub(super) async fn show_roles(person: UserContext) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let roles = person.site().db().read(roles::list_roles).await?;
    person.render(&RoleListPage { view: &person, roles })
}

#[derive(Template)]
#[template(path = "accounts/role.html")]
struct RoleEditorPage<'a> {
    view: &'a PageContext,
    name: &'a str,
    role: &'a RoleBlueprint,
    is_new: bool,
    /// That of the stored role.
    version: String,
}

#[derive(Deserialize)]
pub(super) struct RoleQuery {
    name: Option<String>,
}

pub(super) async fn show_role_editor(
    person: UserContext,
    Query(query): Query<RoleQuery>,
) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let (name, role) = match query.name {
        Some(name) => person.site().db().read(move |conn| roles::find_local_role(conn, &name)).await?,
        None => (String::new(), RoleBlueprint::new("", [READ])),
    };
    person.render(&RoleEditorPage {
        view: &person,
        name: &name,
        role: &role,
        is_new: name.is_empty(),
        version: roles::compute_version(&role)?,
    })
}

#[derive(Deserialize)]
pub(super) struct RoleForm {
    name: String,
    title: String,
    #[serde(default)]
    permission: Permissions,
    #[serde(default)]
    withhold: Permissions,
    #[serde(default)]
    deny: BTreeSet<String>,
    connect: Option<String>,
    new: Option<String>,
    version: Option<String>,
}

pub(super) async fn save_role(mut person: UserContext, Form(form): Form<RoleForm>) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let mut role = RoleBlueprint::new(form.title.trim(), form.permission);
    role.agents.connect = form.connect.is_some();
    role.agents.withhold = form.withhold;
    role.deny = form.deny;
    let is_new = form.new.is_some();
    let saved = person.write_with_priority({
        let name = form.name.clone();
        let role = role.clone();
        move |conn, site, me| {
            let by = require_admin(me)?;
            check_not_stale(roles::find_for_update(conn, &name)?, &name, is_new, form.version.as_deref())?;
            roles::save_role(conn, site, &by, &name, &role)
        }
    });
    match saved.await {
        Ok(()) => {
            return person.redirect_with_notice(
                "/panel/roles",
                "Saved. The role applies from each agent's next call.",
            );
        }
        Err(error) => person.show_error(error)?,
    }
    let all = person.site().db().read(roles::list_roles).await?;
    let stored = all.iter().find(|(name, _)| *name == form.name).filter(|_| !is_new);
    let version = stored.map(|(_, role)| roles::compute_version(role)).transpose()?.unwrap_or_default();
    person.render(&RoleEditorPage {
        view: &person,
        name: &form.name,
        role: &role,
        is_new: stored.is_none(),
        version,
    })
}

/// Fails unless `stored` is the role that the form was made from.
fn check_not_stale(
    stored: Option<RoleBlueprint>,
    name: &str,
    is_new: bool,
    version: Option<&str>,
) -> Result<()> {
    let message = match stored {
        Some(_) if is_new => format!("There already is a role {name}."),
        None if !is_new => format!(
            "Not saved: the role {name} was deleted after you opened this form. Save again to create it."
        ),
        Some(stored) if version.is_some() && version != Some(&roles::compute_version(&stored)?) => {
            format!(
                "Not saved: the role was changed after you opened this form. {} Save again to replace that.",
                describe_role(&stored)
            )
        }
        _ => return Ok(()),
    };
    Err(Error::conflict(message))
}

fn describe_role(role: &RoleBlueprint) -> String {
    let list = |permissions: &Permissions| {
        if permissions.is_empty() { "nothing".to_owned() } else { permissions.to_string() }
    };
    let agents = if role.agents.connect {
        format!("withholds {} from agents", list(&role.agents.withhold))
    } else {
        "keeps agents out".to_owned()
    };
    format!("It is now called {}, allows {}, and {agents}.", role.title, list(&role.permissions))
}

pub(super) async fn delete_role(
    mut person: UserContext,
    name: Path<String>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    let name = name.into_inner();
    match person.write(move |conn, site, me| roles::delete_role(conn, site, &require_admin(me)?, &name)).await
    {
        Ok(()) => return person.redirect_with_notice("/panel/roles", "The role is deleted."),
        Err(error) => person.show_error(error)?,
    }
    show_roles(person).await
}
