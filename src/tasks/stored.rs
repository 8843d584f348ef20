//! Tasks as rows of the database.

use diesel::{dsl::Eq, prelude::*};
use tokio::sync::OnceCell;

use super::{Record, quota::select_tasks_to_evict};
use crate::{
    clock::Timestamp,
    db::{self, Conn, Db},
    error::Result,
};

diesel::table! {
    #[sql_name = "mandate_tasks"]
    tasks (id) {
        id -> Text, /// The `Principal` whose quota it counts against.
        owner -> Text, finished -> Bool, bytes -> BigInt, expires_at -> BigInt, record -> Text,
        site_key -> Text,
    }
}

pub(crate) struct Tasks {
    db: Db,
    site_key: String,
    migrated: OnceCell<()>,
}

impl Tasks {
    pub(crate) fn new(db: Db, site_key: &str) -> Self {
        Self { db, site_key: site_key.into(), migrated: OnceCell::new() }
    }

    async fn get_migrated_db(&self) -> Result<&Db> {
        self.migrated.get_or_try_init(|| self.db.migrate(vec![&db::shared::SCHEMA])).await.map(|()| &self.db)
    }

    pub(super) async fn insert(&self, principal: String, record: Record) -> Result<()> {
        let site_key = self.site_key.clone();
        self.get_migrated_db()
            .await?
            .write(move |conn| insert_task(conn, &site_key, &principal, &record))
            .await
    }

    pub(super) async fn get(&self, id: String) -> Result<Option<Record>> {
        let site_key = self.site_key.clone();
        self.get_migrated_db().await?.read(move |conn| find_task(conn, &site_key, &id)).await
    }

    pub(super) async fn update<T: Send + 'static>(
        &self,
        id: String,
        change: impl FnOnce(&mut Record) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let site_key = self.site_key.clone();
        self.get_migrated_db().await?.write(move |conn| update_task(conn, &site_key, &id, change)).await
    }

    pub(super) async fn sweep(&self, now: Timestamp) -> Result<()> {
        self.get_migrated_db().await?.write(move |conn| delete_expired_tasks(conn, now)).await
    }
}

/// The columns that change with the record.
type MutableColumns = (Eq<tasks::finished, bool>, Eq<tasks::bytes, i64>, Eq<tasks::record, String>);

fn build_mutable_columns(record: &Record) -> Result<MutableColumns> {
    let text = serde_json::to_string(record)?;
    Ok((tasks::finished.eq(record.is_finished()), tasks::bytes.eq(record.bytes), tasks::record.eq(text)))
}

fn insert_task(conn: &mut Conn, site_key: &str, principal: &str, record: &Record) -> Result<()> {
    conn.lock(&format!("tasks of {principal}"))?;
    let user_tasks = tasks::table
        .filter(tasks::site_key.eq(site_key))
        .filter(tasks::owner.eq(principal))
        .order(tasks::expires_at);
    let evicted_ids = select_tasks_to_evict(
        user_tasks.select((tasks::id, tasks::finished, tasks::bytes)).load(conn)?,
        record.bytes,
    )?;
    diesel::delete(tasks::table.filter(tasks::id.eq_any(evicted_ids))).execute(conn)?;
    let expires = record.progress.expires.unwrap_or(Timestamp::NEVER);
    let immutable_columns = (
        tasks::id.eq(&record.progress.id),
        tasks::site_key.eq(site_key),
        tasks::owner.eq(principal),
        tasks::expires_at.eq(expires),
    );
    diesel::insert_into(tasks::table)
        .values((immutable_columns, build_mutable_columns(record)?))
        .execute(conn)?;
    Ok(())
}

fn find_task(conn: &mut Conn, site_key: &str, id: &str) -> Result<Option<Record>> {
    let text: Option<String> = tasks::table
        .find(id)
        .filter(tasks::site_key.eq(site_key))
        .select(tasks::record)
        .first(conn)
        .optional()?;
    Ok(text.as_deref().map(serde_json::from_str).transpose()?)
}

fn update_task<T>(
    conn: &mut Conn,
    site_key: &str,
    id: &str,
    change: impl FnOnce(&mut Record) -> T,
) -> Result<Option<T>> {
    conn.lock(&format!("task {id}"))?;
    let Some(mut record) = find_task(conn, site_key, id)? else { return Ok(None) };
    let value = change(&mut record);
    diesel::update(tasks::table.find(id)).set(build_mutable_columns(&record)?).execute(conn)?;
    Ok(Some(value))
}

fn delete_expired_tasks(conn: &mut Conn, now: Timestamp) -> Result<()> {
    diesel::delete(tasks::table.filter(tasks::expires_at.le(now))).execute(conn)?;
    Ok(())
}
