//! Copies Kirby's accounts and roles into the database, which then decides who may do what, as for any user.

use std::collections::{BTreeMap, HashMap, HashSet};

use diesel::prelude::*;
use mandate::{Caller, Conn, Permissions, Result, Site, UserId};

use super::{
    roles::{self, KIRBY_PREFIX, RoleBlueprint, is_kirby_role},
    tables::{self, account_issues},
    users::{self, User},
};

/// What Kirby's directories hold.
#[derive(Default)]
pub(crate) struct KirbySnapshot {
    /// By id, and `None` for one that cannot be read. Without a directory, no account counts as deleted.
    pub(crate) accounts: Option<BTreeMap<String, Option<KirbyAccount>>>,
    /// By Kirby's name. Each account's role is among them.
    pub(crate) roles: BTreeMap<String, RoleBlueprint>,
    pub(crate) issues: Vec<String>,
}

pub(crate) struct KirbyAccount {
    pub(crate) email: String,
    pub(crate) role: String,
    pub(crate) password_hash: String,
    pub(crate) totp_secret: Option<String>,
}

/// The writes that make the database agree with a [`KirbySnapshot`].
pub(crate) struct MirrorUpdate {
    roles: Vec<(String, RoleBlueprint)>,
    /// Each as it is stored, if it is, and as it is to be.
    users: Vec<(Option<User>, User)>,
    deleted_user_ids: Vec<UserId>,
    /// `None` if they are stored already.
    issues: Option<Vec<String>>,
}

/// Why Kirby accounts cannot sign in.
pub(crate) fn list_account_issues(conn: &mut Conn) -> Result<Vec<String>> {
    Ok(account_issues::table.order(account_issues::number).select(account_issues::message).load(conn)?)
}

/// The password hash of some Kirby account.
pub(super) fn find_any_password_hash(conn: &mut Conn) -> Result<Option<String>> {
    let copies = tables::users::table.filter(tables::users::kirby_id.is_not_null());
    Ok(copies.select(tables::users::password_hash).first(conn).optional()?.flatten())
}

impl KirbySnapshot {
    pub(crate) fn compare(&self, conn: &mut Conn) -> Result<MirrorUpdate> {
        let stored_roles: HashMap<_, _> = roles::list_roles(conn)?.into_iter().collect();
        let roles = self.roles.iter().map(|(name, role)| (format!("{KIRBY_PREFIX}{name}"), role.clone()));
        let roles = roles.filter(|(name, role)| stored_roles.get(name) != Some(role)).collect();

        let is_deleted = |user: &User| {
            user.kirby_id
                .as_ref()
                .zip(self.accounts.as_ref())
                .is_some_and(|(id, accounts)| !accounts.contains_key(id))
        };
        let (deleted, kept): (Vec<_>, Vec<_>) =
            users::list_users(conn, "", i64::MAX)?.into_iter().partition(is_deleted);
        let mut taken_emails: HashSet<_> = kept.iter().map(|user| user.email.clone()).collect();
        let mut copies: BTreeMap<_, _> =
            kept.into_iter().filter_map(|user| Some((user.kirby_id.clone()?, user))).collect();
        let mut issues = self.issues.clone();
        let mut users = Vec::new();
        for (id, account) in self.accounts.iter().flatten() {
            let Some(account) = account else { continue };
            match account.build_user(id, copies.get(id), &mut taken_emails) {
                Ok(user) => users.push((copies.remove(id), user)),
                Err(reason) => issues.push(format!("The Kirby account {id} cannot sign in: {reason}.")),
            }
        }
        users.extend(
            copies.into_values().map(|user| (Some(user.clone()), User { is_suspended: true, ..user })),
        );
        users.retain(|(old, new)| old.as_ref() != Some(new));
        Ok(MirrorUpdate {
            roles,
            users,
            deleted_user_ids: deleted.into_iter().map(|user| user.id).collect(),
            issues: (issues != list_account_issues(conn)?).then_some(issues),
        })
    }

    /// Stores it. A changed password or one-time code ends the user's connections and sign-ins.
    pub(crate) fn store(&self, conn: &mut Conn, site: &Site) -> Result<()> {
        roles::lock_roles(conn)?;
        let update = self.compare(conn)?;
        let by = &Caller::anonymous("Kirby", Permissions::default());
        for (name, role) in &update.roles {
            roles::store_role(conn, site, by, name, role)?;
        }
        for id in &update.deleted_user_ids {
            users::remove_user(conn, site, by, id)?;
        }
        for (old, new) in &update.users {
            match old {
                Some(old) => update_user(conn, site, by, old, new)?,
                None => new.insert(conn, site, by)?,
            }
        }
        update.issues.map(|issues| replace_issues(conn, &issues)).transpose()?;
        for (name, _) in roles::list_roles(conn)? {
            let is_defined = self.roles.contains_key(roles::strip_role_prefix(&name));
            if is_kirby_role(&name) && !is_defined && roles::count_users(conn, &name)? == 0 {
                roles::delete_role(conn, site, by, &name)?;
            }
        }
        site.apply_role_change(conn, by)
    }
}

impl MirrorUpdate {
    pub(crate) fn is_empty(&self) -> bool {
        self.roles.is_empty()
            && self.users.is_empty()
            && self.deleted_user_ids.is_empty()
            && self.issues.is_none()
    }
}

impl KirbyAccount {
    /// Its row, which continues `stored`. It adds its address to `taken_emails`.
    fn build_user(
        &self,
        id: &str,
        stored: Option<&User>,
        taken_emails: &mut HashSet<String>,
    ) -> Result<User, String> {
        let email = users::normalize_email(&self.email)
            .map_err(|_| format!("{:?} is not an email address", self.email))?;
        if stored.is_none_or(|stored| stored.email != email) && !taken_emails.insert(email.clone()) {
            return Err(format!(
                "another account has its address, {email}. Delete that one, or change either address"
            ));
        }
        let role = format!("{KIRBY_PREFIX}{}", self.role);
        let mut user = stored.cloned().unwrap_or_else(|| User::new(email.clone(), role.clone()));
        user.email = email;
        user.role = role;
        user.password_hash = Some(self.password_hash.clone());
        user.totp_secret = self.totp_secret.clone();
        user.kirby_id = Some(id.to_owned());
        user.is_suspended = false;
        Ok(user)
    }
}

fn update_user(conn: &mut Conn, site: &Site, by: &Caller, old: &User, new: &User) -> Result<()> {
    use tables::users::dsl as row;
    let has_new_password = old.password_hash != new.password_hash;
    let has_new_codes = old.totp_secret != new.totp_secret;
    if has_new_password || has_new_codes {
        users::revoke_user_access(conn, site, by, &new.id, "credentials changed in Kirby")?;
    }
    let columns = (
        row::email.eq(&new.email),
        row::role.eq(&new.role),
        row::password_hash.eq(&new.password_hash),
        row::totp_secret.eq(&new.totp_secret),
        row::is_suspended.eq(new.is_suspended),
    );
    diesel::update(row::users.find(&new.id)).set(columns).execute(conn)?;
    let actions = [
        (has_new_password, "user.password"),
        (has_new_codes, if new.has_codes() { "user.codes_on" } else { "user.codes_off" }),
        (old.email != new.email, "user.email"),
        (old.role != new.role, "user.role"),
        (old.is_suspended != new.is_suspended, if new.is_suspended { "user.suspend" } else { "user.resume" }),
    ];
    let mut actions = actions.into_iter().filter(|(has_happened, _)| *has_happened);
    actions.try_for_each(|(_, action)| new.record_audit_entry(conn, site, by, action))
}

fn replace_issues(conn: &mut Conn, issues: &[String]) -> Result<()> {
    let known: HashSet<_> = list_account_issues(conn)?.into_iter().collect();
    diesel::delete(account_issues::table).execute(conn)?;
    for (number, message) in (0_i64..).zip(issues) {
        let row = (account_issues::number.eq(number), account_issues::message.eq(message));
        diesel::insert_into(account_issues::table).values(row).execute(conn)?;
        if !known.contains(message) {
            tracing::warn!(issue = ?message, "a Kirby account or role cannot be used");
        }
    }
    Ok(())
}
