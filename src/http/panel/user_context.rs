//! [`UserContext`]: a request by someone who is signed in.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, error::InternalError};
use futures_util::future::LocalBoxFuture;

use super::PageContext;
use crate::{
    access::{Account, Caller, UserId},
    db::{Conn, Db},
    error::{Error, Result},
    secret::Secret,
    site::Site,
};

/// A [`PageContext`] by someone who is signed in. Anyone else is sent to the login.
pub struct UserContext {
    view: PageContext,
    account: Account,
}

impl FromRequest for UserContext {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let view = PageContext::resolve(request.clone());
        Box::pin(async move {
            let view = view.await?;
            match view.get_user_context() {
                Some(user) => Ok(user),
                None => Err(InternalError::from_response("not signed in", view.redirect_to_login()?).into()),
            }
        })
    }
}

impl PageContext {
    /// The context of the signed-in user, if there is one.
    pub fn get_user_context(&self) -> Option<UserContext> {
        Some(UserContext { account: self.account.clone()?, view: self.clone() })
    }
}

impl UserContext {
    /// The account, as it was when the request arrived.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The user as a caller, with their role's permissions.
    pub fn caller(&self) -> Caller {
        self.account.caller()
    }

    /// The site's database, for work as this user. A write fails if the user has been signed out, or their
    /// permissions have changed, since the request arrived.
    pub fn get_user_db(&self) -> Db {
        let site = self.site().clone();
        let caller = self.caller();
        let session = self.session.clone();
        let check = move |conn: &mut Conn| {
            if reload_account(conn, &site, caller.id(), &session)?.caller().permissions()
                != caller.permissions()
            {
                return Err(Error::conflict("Your permissions have changed. Nothing was saved. Try again."));
            }
            Ok(())
        };
        self.site().db().for_user(&self.account.id).with_write_check(Arc::new(check))
    }

    /// Runs `work` in a read transaction, with the user's account.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site, &Account) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let account = self.account.clone();
        let site = self.site().clone();
        self.site().db().for_user(&account.id).read(move |conn| work(conn, &site, &account)).await
    }

    /// Runs `work` in a write transaction. The session and account are reloaded in it, since the user's
    /// permissions could be revoked during a slow request.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site, &Account) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_transaction(self.site().db().for_user(&self.account.id), false, work).await
    }

    /// Like [`Self::write`], ahead of all queued writes. It is for short work that grants or ends access.
    pub async fn write_with_priority<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site, &Account) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_transaction(self.site().db().with_priority(), false, work).await
    }

    /// Like [`Self::write_with_priority`], but locks the user first, so that a concurrent credential change also
    /// revokes whatever `work` grants.
    pub async fn write_with_user_lock<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site, &Account) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_transaction(self.site().db().with_priority(), true, work).await
    }

    async fn run_transaction<T: Send + 'static>(
        &self,
        db: Db,
        locks_user: bool,
        work: impl FnOnce(&mut Conn, &Site, &Account) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = self.account.id.clone();
        let session = self.session.clone();
        let site = self.site().clone();
        db.write(move |conn| {
            if locks_user {
                site.lock_user(conn, &id)?;
            }
            let account = reload_account(conn, &site, &id, &session)?;
            work(conn, &site, &account)
        })
        .await
    }
}

/// The account `id` as it is now. Fails if `session` has ended.
fn reload_account(conn: &mut Conn, site: &Site, id: &UserId, session: &Secret) -> Result<Account> {
    let is_signed_in = site.0.directory.is_session_valid(conn, id, session)?;
    site.account(conn, id)?
        .filter(|_| is_signed_in)
        .ok_or_else(|| Error::forbidden("You have been signed out."))
}

impl Deref for UserContext {
    type Target = PageContext;

    fn deref(&self) -> &PageContext {
        &self.view
    }
}

impl DerefMut for UserContext {
    fn deref_mut(&mut self) -> &mut PageContext {
        &mut self.view
    }
}
