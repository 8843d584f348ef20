//! [`Site`]: the context shared by all code that uses Mandate's own database.

use std::{any::Any, sync::Arc};

use crate::{
    access::{Account, Caller, Operation, PermissionInfo, UserId},
    clock::{Clock, Timestamp},
    db::{Conn, Db},
    error::Result,
    secret::{Secret, Signer},
    settings::{Settings, SiteUrl},
};

/// A site's users: who they are, what their roles allow, and which permissions exist.
pub trait Directory: Send + Sync + 'static {
    /// The permissions that an agent can be given, in the order of the consent view.
    fn permissions(&self) -> Vec<PermissionInfo>;

    /// The account as it is now, or `None` if it is gone.
    ///
    /// This runs on a database thread and may block. `conn` is the open transaction on Mandate's
    /// database, for a directory whose users live there too.
    fn account(&self, conn: &mut Conn, id: &UserId) -> Result<Option<Account>>;

    /// Whether the `session` that the host's [`Login`](crate::panel::Login) reported for `user` is still
    /// valid. The Panel asks inside each write, so that a slow request cannot outlast a sign-out.
    fn is_session_valid(&self, _conn: &mut Conn, _user: &UserId, _session: &Secret) -> Result<bool> {
        Ok(true)
    }
}

/// A site that agents connect to: its URL, its users, and the database that keeps their
/// connections. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Site(pub(crate) Arc<SiteData>);

pub(crate) struct SiteData {
    pub(crate) key: String,
    pub(crate) name: String,
    pub(crate) url: SiteUrl,
    pub(crate) settings: Settings,
    pub(crate) db: Db,
    pub(crate) clock: Clock,
    pub(crate) signer: Signer,
    pub(crate) permissions: Vec<PermissionInfo>,
    pub(crate) directory: Box<dyn Directory>,
    pub(crate) extensions: Vec<Box<dyn Any + Send + Sync>>,
}

impl Site {
    /// The [key](crate::SiteBuilder::key) that tells it from other sites on its database.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    /// What people call the site.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its public URL.
    pub fn url(&self) -> &SiteUrl {
        &self.0.url
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Mandate's database. A tool takes [`Db`] as a parameter instead, which ties writes to its call.
    pub fn db(&self) -> &Db {
        &self.0.db
    }

    /// The clock that its deadlines follow.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The time on that clock.
    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// The permissions that an agent can be given.
    pub fn permissions(&self) -> &[PermissionInfo] {
        &self.0.permissions
    }

    /// The account as it is now, or `None` if it is gone.
    pub fn account(&self, conn: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        self.0.directory.account(conn, id)
    }

    /// The value of this type that the site was [opened with](crate::SiteBuilder::extension).
    pub fn get_extension<T: Any>(&self) -> Option<&T> {
        self.0.extensions.iter().find_map(|value| value.downcast_ref())
    }

    /// Begins an act of `by`, through which a transaction records audit entries and emits events.
    pub fn begin_operation<'a>(&'a self, by: &'a Caller) -> Operation<'a> {
        Operation { site_key: self.key(), by, at: self.now() }
    }

    /// Signs with the site's key, which every process of the site shares.
    pub fn signer(&self) -> &Signer {
        &self.0.signer
    }

    /// [`Db::read`], for work that needs the site too.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        self.db().read(move |conn| work(conn, &site)).await
    }

    /// [`Db::write`], for work that needs the site too.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        self.db().write(move |conn| work(conn, &site)).await
    }

    /// Like [`write`](Self::write), ahead of all queued writes. It is for short work that grants or ends access.
    pub async fn write_with_priority<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Conn, &Site) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        self.db().with_priority().write(move |conn| work(conn, &site)).await
    }
}
