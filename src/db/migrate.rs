//! Embedded migrations.
//!
//! Diesel's own runner takes no lock, and would share its table with a host's migrations. This one
//! brings each part of the schema up to date in one transaction, under a lock.

use diesel::{connection::SimpleConnection, prelude::*};

use super::{Conn, Db, DbConnection, Dialect, Schema};
use crate::{
    access::{Caller, DEFAULT_SITE_KEY, Operation},
    clock::Clock,
    error::{Error, Result},
};

diesel::table! {
    #[sql_name = "mandate_schema"]
    versions (part) { part -> Text, version -> BigInt }
}

impl Db {
    /// Brings `schemas` up to date, in order. A database from a newer version is left untouched.
    pub(crate) async fn migrate(&self, schemas: Vec<&'static Schema>) -> Result<()> {
        require_unique_names(&schemas)?;
        let expected = schemas.clone();
        // The usual case needs no write, so it does not queue behind another process's import.
        let current = self.read(move |conn| {
            let found = load_versions(conn)?;
            Ok(expected.iter().all(|schema| find_version(schema, &found) == schema.migrations.len()))
        });
        if current.await.unwrap_or(false) {
            return Ok(());
        }
        self.write(move |conn| run_migrations(conn, &schemas)).await
    }
}

/// Versions are stored by name, so two schemas with one name would overwrite each other's.
fn require_unique_names(schemas: &[&Schema]) -> Result<()> {
    let mut names = std::collections::HashSet::new();
    match schemas.iter().find(|schema| !names.insert(schema.name)) {
        Some(Schema { name, .. }) => Err(Error::invalid(format!(
            "The schema name `{name}` is used twice, or is one of the library's."
        ))),
        None => Ok(()),
    }
}

fn load_versions(conn: &mut Conn) -> Result<Vec<(String, i64)>> {
    Ok(versions::table.order(versions::part).load(conn)?)
}

fn find_version(schema: &Schema, found: &[(String, i64)]) -> usize {
    found.iter().find(|(part, _)| part == schema.name).map_or(0, |(_, version)| *version as usize)
}

pub(crate) fn run_migrations(conn: &mut Conn, schemas: &[&Schema]) -> Result<()> {
    require_unique_names(schemas)?;
    conn.lock("migrations")?;
    conn.batch_execute(
        "CREATE TABLE IF NOT EXISTS mandate_schema (part TEXT PRIMARY KEY, version BIGINT NOT NULL)",
    )?;
    let found = load_versions(conn)?;
    let mut conversions = Vec::new();
    for schema in schemas {
        let name = schema.name;
        let version = find_version(schema, &found);
        let known = schema.migrations.len();
        let Some(pending) = schema.migrations.get(version..) else {
            return Err(Error::conflict(format!(
                "The database is from a newer version of Mandate: its {name} tables are at version {version}, \
                 and this program knows {known}. Nothing was changed. Upgrade Mandate."
            )));
        };
        if pending.is_empty() {
            continue;
        }
        for (number, step) in (version + 1..).zip(pending) {
            let scripts = if conn.dialect() == Dialect::Sqlite { step.sqlite } else { step.postgres };
            let result = scripts.iter().try_for_each(|script| conn.batch_execute(script));
            result.map_err(|cause| {
                Error::internal(format!("migration {number} of the schema `{name}` failed: {cause}"))
            })?;
            // New tables have no rows to convert.
            conversions.extend(step.convert_data.filter(|_| version > 0));
        }
        diesel::delete(versions::table.find(name)).execute(conn)?;
        let row = (versions::part.eq(name), versions::version.eq(known as i64));
        diesel::insert_into(versions::table).values(row).execute(conn)?;
    }
    let operation =
        Operation { site_key: DEFAULT_SITE_KEY, by: &Caller::system(), at: Clock::default().now() };
    conversions.into_iter().try_for_each(|convert_data| convert_data(conn, operation))
}
