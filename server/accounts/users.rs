//! Users: finding, adding, changing and deleting them.

use diesel::prelude::*;
use mandate::{self, Account, Caller, Conn, Error, Result, Secret, Site, UserId};
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use super::{
    password::PasswordHash,
    roles::{self, ADMIN},
    tables::{identities, setup_links, sign_ins, users},
};

/// A user's row.
#[derive(Clone, PartialEq, Queryable, Insertable)]
#[diesel(table_name = users, treat_none_as_default_value = false)]
pub(crate) struct User {
    pub(crate) id: UserId,
    pub(crate) email: String,
    pub(crate) role: String,
    pub(super) password_hash: Option<String>,
    pub(super) totp_secret: Option<String>,
    pub(super) totp_step: i64,
    pub(super) kirby_id: Option<String>,
    /// Whether its Kirby account cannot be read.
    pub(crate) is_suspended: bool,
}

impl User {
    /// A user with no credentials, who is not stored yet.
    pub(super) fn new(email: String, role: String) -> Self {
        Self {
            id: UserId::generate(),
            email,
            role,
            password_hash: None,
            totp_secret: None,
            totp_step: 0,
            kirby_id: None,
            is_suspended: false,
        }
    }

    pub(super) fn insert(&self, conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
        diesel::insert_into(users::table).values(self).execute(conn)?;
        diesel::delete(setup_links::table).execute(conn)?;
        self.record_audit_entry(conn, site, by, "user.add")
    }

    pub(crate) fn is_from_kirby(&self) -> bool {
        self.kirby_id.is_some()
    }

    pub(crate) fn require_local(&self) -> Result<()> {
        if self.is_from_kirby() {
            return Err(Error::conflict(format!("{} is a Kirby account. Edit it in Kirby.", self.email)));
        }
        Ok(())
    }

    pub(super) fn require_not_suspended(&self) -> Result<()> {
        if self.is_suspended {
            return Err(Error::forbidden(
                "Your Kirby account cannot be used here now. An admin can see why on the Users page.",
            ));
        }
        Ok(())
    }
    pub(crate) fn get(conn: &mut Conn, id: &UserId) -> Result<Self> {
        users::table.find(id).first(conn).optional()?.ok_or_else(build_not_found_error)
    }

    pub(super) fn find_by_email(conn: &mut Conn, email: &str) -> Result<Option<Self>> {
        let Ok(email) = normalize_email(email) else { return Ok(None) };
        Ok(users::table.filter(users::email.eq(email)).first(conn).optional()?)
    }

    pub(crate) fn has_password(&self) -> bool {
        self.password_hash.is_some()
    }

    pub(crate) fn has_codes(&self) -> bool {
        self.totp_secret.is_some()
    }

    /// Changes whenever the user's credentials do, and tells nothing of them.
    pub(super) fn derive_credential_stamp(&self, site: &Site) -> Secret {
        let [password, codes] =
            [&self.password_hash, &self.totp_secret].map(|part| part.as_deref().unwrap_or_default());
        site.signer().derive(&["credentials", self.id.as_str(), password, codes])
    }

    pub(super) fn caller(&self) -> Caller {
        Caller::new(self.id.clone(), &self.email, mandate::Permissions::default())
    }

    pub(super) fn record_audit_entry(
        &self,
        conn: &mut Conn,
        site: &Site,
        by: &Caller,
        action: &str,
    ) -> Result<()> {
        site.begin_operation(by).record_audit_entry(conn, action, &self.email, json!({ "role": self.role }))
    }
}

fn build_not_found_error() -> Error {
    Error::not_found("There is no such user.")
}

/// An email address in the one spelling that is stored.
pub(super) fn normalize_email(typed: &str) -> Result<String> {
    let email: String = typed.trim().to_lowercase().nfc().collect();
    let valid = garde::rules::email::parse_email(&email).is_ok();
    valid.then_some(email).ok_or_else(|| Error::invalid(format!("{typed:?} is not an email address.")))
}

/// The account with this email address, in any letter case.
pub(crate) fn find_by_email(conn: &mut Conn, site: &Site, email: &str) -> Result<Account> {
    let user = User::find_by_email(conn, email)?
        .ok_or_else(|| Error::not_found(format!("There is no user {email}. See `mandate user list`.")))?;
    site.account(conn, &user.id)?.ok_or_else(build_not_found_error)
}

/// Up to `limit` users, by email address, starting behind `after`.
pub(crate) fn list_users(conn: &mut Conn, after: &str, limit: i64) -> Result<Vec<User>> {
    Ok(users::table.filter(users::email.gt(after)).order(users::email).limit(limit).load(conn)?)
}

/// The address and the role's name as they would be stored, if such a user can be added.
pub(crate) fn validate_new_user(conn: &mut Conn, email: &str, role: &str) -> Result<(String, String)> {
    let email = normalize_email(email)?;
    let (role, _) = roles::find_local_role(conn, role)?;
    if User::find_by_email(conn, &email)?.is_some() {
        return Err(Error::conflict(format!("There already is a user {email}.")));
    }
    Ok((email, role))
}

pub(crate) fn add_user(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    email: &str,
    role: &str,
    password: Option<PasswordHash>,
) -> Result<User> {
    roles::lock_roles(conn)?;
    let (email, role) = validate_new_user(conn, email, role)?;
    let user = User { password_hash: password.map(|hash| hash.0), ..User::new(email, role) };
    user.insert(conn, site, by)?;
    Ok(user)
}

/// Gives a user the role `role`. With `expected_role`, fails unless that is the one that they have.
pub(crate) fn set_role(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    id: &UserId,
    role: &str,
    expected_role: Option<&str>,
) -> Result<()> {
    roles::lock_roles(conn)?;
    let user = User::get(conn, id)?;
    user.require_local()?;
    let (role, _) = roles::find_local_role(conn, role)?;
    if expected_role.is_some_and(|expected| expected != user.role) {
        return Err(Error::conflict(format!(
            "Not saved: {} was given the role {} after you opened this form. Submit it again to replace that.",
            user.email, user.role
        )));
    }
    if role != ADMIN {
        require_not_last_admin(conn, &user)?;
    }
    diesel::update(users::table.find(id)).set(users::role.eq(&role)).execute(conn)?;
    User { role, ..user }.record_audit_entry(conn, site, by, "user.role")?;
    site.apply_role_change(conn, by)
}

/// Sets a password, and ends the user's connections and sign-ins. If it replaces one, their link to
/// single sign-on goes too, since whoever knew the old password could have made it.
pub(crate) fn set_password(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    id: &UserId,
    password: PasswordHash,
) -> Result<()> {
    let user = revoke_user_access(conn, site, by, id, "password changed")?;
    user.require_local()?;
    if user.has_password() {
        diesel::delete(identities::table.filter(identities::user_id.eq(id))).execute(conn)?;
    }
    diesel::update(users::table.find(id)).set(users::password_hash.eq(password.0)).execute(conn)?;
    user.record_audit_entry(conn, site, by, "user.password")
}

/// Deletes an account with its connections. Its pending changes and history stay.
pub(crate) fn delete_user(conn: &mut Conn, site: &Site, by: &Caller, id: &UserId) -> Result<()> {
    roles::lock_roles(conn)?;
    let user = User::get(conn, id)?;
    // A site that has left Kirby has only suspended copies of its accounts.
    if !user.is_suspended {
        user.require_local()?;
    }
    require_not_last_admin(conn, &user)?;
    remove_user(conn, site, by, id)
}

pub(super) fn remove_user(conn: &mut Conn, site: &Site, by: &Caller, id: &UserId) -> Result<()> {
    let user = revoke_user_access(conn, site, by, id, "account deleted")?;
    diesel::delete(users::table.find(id)).execute(conn)?;
    user.record_audit_entry(conn, site, by, "user.delete")
}

/// Deletes the sessions and connections of user `id`, before their credentials change.
pub(super) fn revoke_user_access(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    id: &UserId,
    reason: &str,
) -> Result<User> {
    site.lock_user(conn, id)?;
    // A role change takes this row and then the access counter, so this must too.
    diesel::update(users::table.find(id)).set(users::totp_step.eq(users::totp_step)).execute(conn)?;
    diesel::delete(sign_ins::table.filter(sign_ins::user_id.eq(id))).execute(conn)?;
    site.revoke_user_connections(conn, by, id, reason)?;
    User::get(conn, id)
}

fn require_not_last_admin(conn: &mut Conn, user: &User) -> Result<()> {
    if user.role == ADMIN && roles::count_users(conn, ADMIN)? == 1 {
        let email = &user.email;
        return Err(Error::conflict(format!("{email} is the last admin. Make someone else an admin first.")));
    }
    Ok(())
}
