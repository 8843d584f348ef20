//! Opening a [`Site`], and keeping it in step with the host's accounts.

use std::{any::Any, sync::Arc};

use super::{held_calls, revocation};
use crate::{
    access::{Caller, DEFAULT_SITE_KEY, Permissions, UserId},
    audit,
    clock::Clock,
    db::{self, Conn, Db, IfMissing, Schema, migrate::run_migrations},
    error::{Error, Result},
    events,
    settings::Settings,
    site::{Directory, Site, SiteData},
};

const LIBRARY_SCHEMAS: [&Schema; 4] = [&db::shared::SCHEMA, &audit::SCHEMA, &super::SCHEMA, &events::SCHEMA];

/// Opens a [`Site`] with options. Get one from [`Site::builder`].
#[must_use]
pub struct SiteBuilder {
    name: String,
    settings: Settings,
    key: String,
    clock: Clock,
    if_missing: IfMissing,
    schemas: Vec<&'static Schema>,
    extensions: Vec<Box<dyn Any + Send + Sync>>,
}

impl SiteBuilder {
    /// Makes it one of several sites on a database. Sites with different keys share no connection,
    /// client, held call, task, event, audit entry or signing key.
    ///
    /// The key has up to 64 letters, digits and `-_.`, and must never change. The default is empty.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: key.into(), ..self }
    }

    /// Uses a clock that a test can advance.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Says what to do if the database does not exist yet. The default is to create it.
    pub fn if_missing(self, if_missing: IfMissing) -> Self {
        Self { if_missing, ..self }
    }

    /// Also migrates the host's own tables, after the library's and in the same transaction.
    pub fn schemas(mut self, schemas: &[&'static Schema]) -> Self {
        self.schemas.extend(schemas);
        self
    }

    /// Stores a value of the host's, for [`Site::get_extension`].
    pub fn extension(mut self, value: impl Any + Send + Sync) -> Self {
        self.extensions.push(Box::new(value));
        self
    }

    /// Opens and migrates the database of [`Settings::database_url`].
    pub async fn open(self, users: impl Directory) -> Result<Site> {
        let Self { name, settings, key, clock, if_missing, schemas, extensions } = self;
        if key.len() > 64 || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err(Error::invalid(format!(
                "The site key {key:?} must have up to 64 letters, digits and - _ ."
            )));
        }
        let url = settings.site_url()?;
        let db = Db::open_or(settings.database_url.expose(), if_missing)?;
        db.migrate(schemas).await?;
        let signer = db::load_signer(&db, &key).await?;
        let permissions = users.permissions();
        let directory = Box::new(users);
        Ok(Site(Arc::new(SiteData {
            key,
            name,
            url,
            settings,
            db,
            clock,
            signer,
            permissions,
            directory,
            extensions,
        })))
    }
}

impl Site {
    /// Opens a site for the host's own users. Their agents' connections are kept in the database of
    /// [`Settings::database_url`], in tables whose names start with `mandate_`, which this creates.
    ///
    /// Every site that is opened like this on one database is the same site, as the nodes of a cluster
    /// are. Give any other a [key](SiteBuilder::key).
    pub async fn open(name: impl Into<String>, settings: Settings, users: impl Directory) -> Result<Self> {
        Self::builder(name, settings).open(users).await
    }

    /// Like [`open`](Self::open), with options.
    pub fn builder(name: impl Into<String>, settings: Settings) -> SiteBuilder {
        SiteBuilder {
            name: name.into(),
            settings,
            key: DEFAULT_SITE_KEY.into(),
            clock: Clock::default(),
            if_missing: IfMissing::Create,
            schemas: LIBRARY_SCHEMAS.to_vec(),
            extensions: Vec::new(),
        }
    }

    /// Migrates a database that no site has open, such as a backup: the library's tables, and then `host_schemas`.
    pub fn migrate_database(conn: &mut Conn, host_schemas: &[&Schema]) -> Result<()> {
        run_migrations(conn, &[&LIBRARY_SCHEMAS, host_schemas].concat())
    }

    /// Ends all of a user's connections. Call it when their password or second factor has changed.
    /// Once it returns, no process accepts them.
    pub async fn credentials_changed(&self, user: impl Into<UserId>) -> Result<()> {
        self.end_connections(user.into(), "credentials changed").await
    }

    /// Ends all of a user's connections. Call it when their account has gone.
    pub async fn account_deleted(&self, user: impl Into<UserId>) -> Result<()> {
        self.end_connections(user.into(), "account deleted").await
    }

    /// Makes every process ask the [`Directory`] again. Call it when a role has changed, or a user
    /// has been given another. Once it returns, no call is served on the old permissions, and the held
    /// calls that they allowed are withdrawn.
    pub async fn roles_changed(&self) -> Result<()> {
        let by = Caller::anonymous(self.name(), Permissions::default());
        self.write_with_priority(move |conn, site| site.apply_role_change(conn, &by)).await
    }

    async fn end_connections(&self, user: UserId, reason: &'static str) -> Result<()> {
        let by = Caller::anonymous(self.name(), Permissions::default());
        self.write_with_priority(move |conn, site| site.revoke_user_connections(conn, &by, &user, reason))
            .await
    }
}

/// Steps for a host's own transaction, in [`Site::write`]. The write returns once every process has applied them.
impl Site {
    /// Like [`credentials_changed`](Self::credentials_changed), atomically with the change itself.
    pub fn revoke_user_connections(
        &self,
        conn: &mut Conn,
        by: &Caller,
        user: &UserId,
        reason: &str,
    ) -> Result<()> {
        revocation::revoke_user_connections(conn, self, by, user, reason)
    }

    /// Ends the connections and held calls of every site in a database that no process serves yet, as after a restore.
    pub fn revoke_all_connections(&self, conn: &mut Conn, by: &Caller, reason: &str) -> Result<()> {
        revocation::revoke_all_connections(conn, by, self.now(), reason)
    }

    /// Like [`roles_changed`](Self::roles_changed), atomically with the change itself.
    pub fn apply_role_change(&self, conn: &mut Conn, by: &Caller) -> Result<()> {
        held_calls::apply_role_change(conn, self, by)
    }

    /// Keeps others from changing the credentials of `user`, or granting access with them, until the transaction ends.
    pub fn lock_user(&self, conn: &mut Conn, user: &UserId) -> Result<()> {
        revocation::lock_user(conn, user)
    }
}
