//! Which account a person at the OpenID Connect provider has here.
//!
//! They are linked by issuer and subject. An email address is never enough: whoever can set one at
//! the provider could take over the account that has it.

use std::time::Duration;

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, ErrorKind, Operation, Permissions, Result, Site, Timestamp, UserId};
use serde_json::json;

use super::{
    roles,
    sign_in::{self, FirstFactorOutcome},
    tables::identities,
    users::{self, User},
};

/// How long the agents of a user without a password work after the provider last authenticated them.
/// The provider does not report that it has disabled someone.
const CONFIRMATION_LIFETIME: Duration = sign_in::LIFETIME;

/// A user whom the provider has authenticated.
pub(crate) struct OidcIdentity {
    pub(super) issuer: String,
    pub(super) subject: String,
    pub(super) email: EmailClaim,
}

/// What the provider says of a user's email address.
pub(super) enum EmailClaim {
    Missing,
    Unverified,
    Verified(String),
}

impl EmailClaim {
    pub(super) fn new(address: Option<&openidconnect::EndUserEmail>, is_verified: bool) -> Self {
        match address {
            None => Self::Missing,
            Some(address) if is_verified => Self::Verified(address.to_string()),
            Some(_) => Self::Unverified,
        }
    }

    fn require_verified(&self) -> Result<&str> {
        let cause = match self {
            Self::Verified(address) => return Ok(address),
            Self::Missing => "the provider sent no `email` claim. An admin can have it send one",
            Self::Unverified => {
                "the provider did not send `email_verified: true` for your address. An admin can have it send that, or \
                 set MANDATE_OIDC_TRUST_EMAIL if users cannot choose their address there"
            }
        };
        tracing::warn!("single sign-on created no account: {cause}");
        Err(Error::forbidden(format!(
            "No account here is linked to that sign-in, and none was created: {cause}."
        )))
    }
}

impl OidcIdentity {
    fn find_user_id(&self, conn: &mut Conn) -> Result<Option<UserId>> {
        let row = identities::table.find((&self.issuer, &self.subject));
        Ok(row.select(identities::user_id).first(conn).optional()?)
    }

    /// Passes the first step of signing in.
    pub(crate) fn sign_in(&self, conn: &mut Conn, site: &Site) -> Result<FirstFactorOutcome> {
        let id = match self.find_user_id(conn)? {
            Some(id) => id,
            None => self.provision_user(conn, site)?,
        };
        site.lock_user(conn, &id)?;
        // A change of credentials may have removed the link while this waited for the lock.
        if self.find_user_id(conn)?.as_ref() != Some(&id) {
            return Err(build_not_linked_error());
        }
        let row = identities::table.find((&self.issuer, &self.subject));
        diesel::update(row).set(identities::confirmed_at.eq(site.now())).execute(conn)?;
        let user = User::get(conn, &id)?;
        sign_in::complete_first_factor(conn, site, &user)
    }

    /// Creates an account for an unlinked identity, if `MANDATE_OIDC_NEW_USER_ROLE` is set.
    fn provision_user(&self, conn: &mut Conn, site: &Site) -> Result<UserId> {
        let role = roles::get_new_user_role(site).ok_or_else(build_not_linked_error)?;
        let email = self.email.require_verified()?;
        if User::find_by_email(conn, email)?.is_some() {
            return Err(build_not_linked_error());
        }
        if super::setup::is_needed(conn)? {
            return Err(Error::forbidden("This site has no admin yet. Create one first."));
        }
        if let Err(error) = check_new_user_role(conn, site) {
            tracing::error!(%error, "single sign-on cannot create accounts");
            return Err(build_not_linked_error());
        }
        let by = Caller::anonymous(&self.issuer, Permissions::default());
        let user = users::add_user(conn, site, &by, email, role, None)?;
        self.link(conn, site, &user.caller())?;
        Ok(user.id)
    }

    /// Lets this person sign in to the account of `by`.
    pub(crate) fn link(&self, conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
        User::get(conn, by.id())?.require_local()?;
        conn.lock(&format!("identity:{}", self.subject))?;
        if self.find_user_id(conn)?.is_some() {
            return Err(Error::conflict("That sign-in is linked to an account already."));
        }
        if is_linked(conn, by.id())? {
            return Err(Error::conflict("This account is linked already. Unlink it first."));
        }
        let key = (identities::issuer.eq(&self.issuer), identities::subject.eq(&self.subject));
        diesel::insert_into(identities::table)
            .values((key, identities::user_id.eq(by.id()), identities::confirmed_at.eq(site.now())))
            .execute(conn)?;
        let detail = json!({ "issuer": self.issuer, "subject": self.subject });
        site.begin_operation(by).record_audit_entry(conn, "user.link", by.name(), detail)
    }
}

/// Fails if `MANDATE_OIDC_NEW_USER_ROLE` names no role.
pub(crate) fn check_new_user_role(conn: &mut Conn, site: &Site) -> Result<()> {
    let Some(role) = roles::get_new_user_role(site) else { return Ok(()) };
    roles::find_local_role(conn, role).map(drop).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::invalid(format!("{error} Correct MANDATE_OIDC_NEW_USER_ROLE.")),
        _ => error,
    })
}

/// Whether the provider has authenticated `user` recently enough at `now`.
pub(super) fn is_confirmed(conn: &mut Conn, user: &UserId, now: Timestamp) -> Result<bool> {
    let recent = identities::table
        .filter(identities::user_id.eq(user))
        .filter(identities::confirmed_at.gt(now - CONFIRMATION_LIFETIME));
    Ok(recent.count().get_result::<i64>(conn)? > 0)
}

/// Format version 1 kept no time of confirmation, so the first period starts with the upgrade.
pub(super) fn confirm_all(conn: &mut Conn, operation: Operation<'_>) -> Result<()> {
    diesel::update(identities::table).set(identities::confirmed_at.eq(operation.at)).execute(conn)?;
    Ok(())
}

fn build_not_linked_error() -> Error {
    Error::forbidden(
        "No account here is linked to that sign-in. If you have one, sign in with its password and link it \
         on the Account page. Otherwise ask an admin for one.",
    )
}

pub(crate) fn is_linked(conn: &mut Conn, user: &UserId) -> Result<bool> {
    Ok(identities::table.filter(identities::user_id.eq(user)).count().get_result::<i64>(conn)? > 0)
}

/// Takes away a user's way in through the provider, and ends their connections and sign-ins.
pub(crate) fn unlink_identity(conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
    let user = users::revoke_user_access(conn, site, by, by.id(), "single sign-on unlinked")?;
    if !user.has_password() {
        return Err(Error::conflict("Set a password first, or you could not sign in again."));
    }
    diesel::delete(identities::table.filter(identities::user_id.eq(&user.id))).execute(conn)?;
    user.record_audit_entry(conn, site, by, "user.unlink")
}
