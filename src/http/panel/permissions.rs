//! The checkboxes for an agent's permissions, and the page that changes a connection's.

use actix_web::{HttpResponse, web};
use askama::Template;
use serde::Deserialize;

use super::{Form, PageContext, UserContext};
use crate::{
    access::{Agent, ConnectionId, Consent, PermissionInfo, Permissions},
    error::{ErrorKind, Result},
    oauth::consent,
};

/// One permission's checkbox.
pub(crate) struct PermissionCheckbox {
    pub(crate) info: PermissionInfo,
    pub(crate) ticked: bool,
    pub(crate) asked: bool,
    /// Why it cannot be changed, if it cannot.
    pub(crate) fixed: Option<&'static str>,
}

impl PermissionCheckbox {
    /// The checkboxes for one of the person's agents, with `ticked` ticked as far as the role allows.
    pub(crate) fn build_all(user: &UserContext, ticked: &Permissions, asked: &Permissions) -> Vec<Self> {
        let site = user.site();
        let account = user.account();
        let grantable = consent::get_grantable_permissions(site, account);
        let granted = consent::compute_granted_permissions(site, account, ticked);
        let choice = |info: &PermissionInfo| {
            let permission = &info.permission;
            let fixed = match (grantable.contains(permission), account.role.permissions.contains(permission))
            {
                (true, _) => (info.consent == Consent::Always).then_some("Always on"),
                (false, true) => Some("Your role withholds this from agents"),
                (false, false) => Some("Your role does not allow this"),
            };
            let ticked = granted.contains(permission);
            Self { info: info.clone(), ticked, asked: !ticked && asked.contains(permission), fixed }
        };
        site.permissions().iter().map(choice).collect()
    }
}

#[derive(Template)]
#[template(path = "panel/permissions.html")]
struct PermissionsPage<'a> {
    view: &'a PageContext,
    agent: Agent,
    choices: Vec<PermissionCheckbox>,
    keeps_some: bool,
    /// What the connection holds now, by which a stale form is recognised.
    version: String,
}

pub(super) async fn show_permissions_form(
    user: UserContext,
    id: web::Path<ConnectionId>,
) -> Result<HttpResponse> {
    render_form(&user, id.into_inner(), None).await
}

/// Shows the connection's permissions, or those that were `ticked` in a form that was refused.
async fn render_form(
    user: &UserContext,
    id: ConnectionId,
    ticked: Option<Permissions>,
) -> Result<HttpResponse> {
    let connection =
        user.read(move |conn, site, me| consent::find_owned_connection(conn, site, me, &id)).await?;
    let held = connection.granted_permissions();
    let choices =
        PermissionCheckbox::build_all(user, ticked.as_ref().unwrap_or(&held), &Permissions::default());
    let keeps_some = !(&held - &user.account().role.agent_permissions()).is_empty();
    user.render(&PermissionsPage {
        view: user,
        agent: connection.agent(),
        choices,
        keeps_some,
        version: held.to_string(),
    })
}

#[derive(Deserialize)]
pub(super) struct PermissionsForm {
    #[serde(default)]
    permission: Permissions,
    version: Option<String>,
}

pub(super) async fn save_permissions(
    mut user: UserContext,
    id: web::Path<ConnectionId>,
    Form(form): Form<PermissionsForm>,
) -> Result<HttpResponse> {
    let saved = user.write_with_priority({
        let id = id.clone();
        let ticked = form.permission.clone();
        move |conn, site, me| {
            consent::change_permissions(conn, site, me, &id, &ticked, form.version.as_deref())
        }
    });
    match saved.await {
        Ok(()) => user.redirect_with_notice(
            "/panel/agents",
            "Saved. The permissions apply from the agent's next call.",
        ),
        Err(error) if error.kind() == ErrorKind::Conflict => {
            user.show_error(error)?;
            render_form(&user, id.into_inner(), Some(form.permission)).await
        }
        Err(error) => Err(error),
    }
}
