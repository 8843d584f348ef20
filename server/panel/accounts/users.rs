//! The Users pages, for admins.

use actix_web::{
    HttpResponse,
    web::{Path, Query},
};
use askama::Template;
use mandate::{
    Caller, Conn, Error, Result, Secret, Site, UserId,
    panel::{Form, NoFields, PageContext, UserContext},
};
use serde::Deserialize;

use super::require_admin;
use crate::accounts::{
    codes,
    mirror::list_account_issues,
    password::PasswordHash,
    roles::{self, RoleBlueprint},
    users::{self, User},
};

const PAGE_SIZE: usize = 100;

#[derive(Template)]
#[template(path = "accounts/users.html")]
struct UserListPage<'a> {
    view: &'a PageContext,
    users: Vec<User>,
    more: bool,
    issues: Vec<String>,
    roles: Vec<(String, RoleBlueprint)>,
    email: &'a str,
    chosen: &'a str,
}

#[derive(Deserialize)]
pub(super) struct UserListQuery {
    #[serde(default)]
    after: String,
}

pub(super) async fn show_users(
    person: UserContext,
    Query(paging): Query<UserListQuery>,
) -> Result<HttpResponse> {
    render_user_list(&person, paging.after, "", "viewer").await
}

async fn render_user_list(
    person: &UserContext,
    after: String,
    email: &str,
    chosen: &str,
) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let found = person.read(move |conn, _, _| {
        Ok((
            users::list_users(conn, &after, PAGE_SIZE as i64 + 1)?,
            roles::list_local_roles(conn)?,
            list_account_issues(conn)?,
        ))
    });
    let (mut users, roles, issues) = found.await?;
    let more = users.len() > PAGE_SIZE;
    users.truncate(PAGE_SIZE);
    person.render(&UserListPage { view: person, users, more, issues, roles, email, chosen })
}

#[derive(Deserialize)]
pub(super) struct AddUserForm {
    email: String,
    role: String,
    password: Secret,
}

pub(super) async fn add_user(mut person: UserContext, Form(form): Form<AddUserForm>) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let email = form.email.clone();
    let role = form.role.clone();
    let added = async {
        let hash = PasswordHash::new(form.password).await?;
        person
            .write(move |conn, site, me| {
                users::add_user(conn, site, &require_admin(me)?, &email, &role, Some(hash))
            })
            .await
    };
    match added.await {
        Ok(user) => {
            return person.redirect_with_notice("/panel/users", &format!("{} can now sign in.", user.email));
        }
        Err(error) => person.show_error(error)?,
    }
    render_user_list(&person, String::new(), &form.email, &form.role).await
}

#[derive(Template)]
#[template(path = "accounts/user.html")]
struct UserPage<'a> {
    view: &'a PageContext,
    user: &'a User,
    is_me: bool,
    roles: Vec<(String, RoleBlueprint)>,
    chosen: &'a str,
}

pub(super) async fn show_user(person: UserContext, id: Path<UserId>) -> Result<HttpResponse> {
    render_user(person, id, None).await
}

/// `chosen_role` is the one in a form that was refused.
async fn render_user(
    person: UserContext,
    id: Path<UserId>,
    chosen_role: Option<&str>,
) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let id = id.into_inner();
    let (user, roles) =
        person.read(move |conn, _, _| Ok((User::get(conn, &id)?, roles::list_local_roles(conn)?))).await?;
    let is_me = user.id == person.account().id;
    person.render(&UserPage {
        view: &person,
        user: &user,
        is_me,
        roles,
        chosen: chosen_role.unwrap_or(&user.role),
    })
}

/// Applies `act` to the user `id`. Redirects with the notice `done`, or renders the user's page with the error.
async fn modify_user(
    mut person: UserContext,
    id: Path<UserId>,
    done: &str,
    chosen_role: Option<&str>,
    act: impl FnOnce(&mut Conn, &Site, &Caller, &UserId) -> Result<()> + Send + 'static,
) -> Result<HttpResponse> {
    let user = id.clone();
    let changed = person.write_with_priority(move |conn, site, me| {
        act(conn, site, &require_admin(me)?, &user)?;
        Ok(site.account(conn, &me.id)?.is_some_and(|me| me.admin))
    });
    match changed.await {
        Ok(still_admin) => {
            return person.redirect_with_notice(if still_admin { "/panel/users" } else { "/panel" }, done);
        }
        Err(error) => person.show_error(error)?,
    }
    render_user(person, id, chosen_role).await
}

/// One's own credentials change only on the Account page, which asks for the current password.
fn require_other_user(by: &Caller, user: &UserId) -> Result<()> {
    (by.id() != user)
        .then_some(())
        .ok_or_else(|| Error::forbidden("Change your own sign-in on the Account page."))
}

#[derive(Deserialize)]
pub(super) struct SetRoleForm {
    role: String,
    /// The user's role when the form was shown.
    version: Option<String>,
}

pub(super) async fn set_role(
    person: UserContext,
    id: Path<UserId>,
    Form(form): Form<SetRoleForm>,
) -> Result<HttpResponse> {
    let chosen_role = form.role.clone();
    modify_user(person, id, "The role has changed.", Some(&chosen_role), move |conn, site, by, id| {
        users::set_role(conn, site, by, id, &form.role, form.version.as_deref())
    })
    .await
}

#[derive(Deserialize)]
pub(super) struct SetPasswordForm {
    password: Secret,
}

pub(super) async fn set_password(
    person: UserContext,
    id: Path<UserId>,
    Form(form): Form<SetPasswordForm>,
) -> Result<HttpResponse> {
    require_admin(person.account())?;
    let hash = PasswordHash::new(form.password).await;
    modify_user(
        person,
        id,
        "The password is set, and the user's connections have ended.",
        None,
        |conn, site, by, id| {
            require_other_user(by, id)?;
            users::set_password(conn, site, by, id, hash?)
        },
    )
    .await
}

pub(super) async fn reset_codes(
    person: UserContext,
    id: Path<UserId>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    modify_user(
        person,
        id,
        "One-time codes are off, and the user's connections have ended.",
        None,
        |conn, site, by, id| {
            require_other_user(by, id)?;
            codes::disable_totp(conn, site, by, id)
        },
    )
    .await
}

pub(super) async fn delete_user(
    person: UserContext,
    id: Path<UserId>,
    _: Form<NoFields>,
) -> Result<HttpResponse> {
    modify_user(person, id, "The user is deleted.", None, users::delete_user).await
}

/// Without this check, a browser would select the first role, which is `admin`.
fn has_role(roles: &[(String, RoleBlueprint)], name: &str) -> bool {
    roles.iter().any(|(known, _)| known == name)
}
