//! Backup and restore.
//!
//! A backup is a SQLite database with Mandate's own tables, whichever kind it was taken from. So it
//! is its own description, is migrated like any database, and restores into either kind.

mod checksum;
mod copy;

use std::path::Path;

use diesel::{
    connection::SimpleConnection,
    dsl::sql,
    prelude::*,
    sql_types::{BigInt, Text},
};
use mandate::{Caller, Conn, DbConnection, Dialect, Error, ErrorKind, Result, Schema, Site};

use self::copy::{TableSchema, copy_tables};
use crate::{accounts, content};

fn open_sqlite_file(file: &Path) -> Result<Conn> {
    let path = std::path::absolute(file)?;
    let path = path
        .to_str()
        .ok_or_else(|| Error::invalid(format!("The name {} is not valid UTF-8.", file.display())))?;
    Ok(Conn::Sqlite(SqliteConnection::establish(path)?))
}

/// Writes the snapshot `source` to `file`, which must be new, and returns the number of rows.
pub(crate) fn write_backup(source: &mut Conn, schemas: &[&Schema], file: &Path) -> Result<usize> {
    let build_exists_error =
        |file: &Path| Error::conflict(format!("{} exists already. Choose a new name.", file.display()));
    if file.exists() {
        return Err(build_exists_error(file));
    }
    // Written under a temporary name until it is complete, and readable by its owner only.
    let output_directory = std::path::absolute(file)?.with_file_name("");
    let temporary_file = tempfile::Builder::new().prefix(".mandate-backup").tempfile_in(&output_directory);
    let temporary_file = temporary_file.map_err(|cause| {
        Error::invalid(format!("Cannot write in {}: {cause}.", output_directory.display()))
    })?;
    let mut target = open_sqlite_file(temporary_file.path())?;
    // A failed backup is deleted whole, and a journal would be one more file to leave behind.
    target.batch_execute("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
    let row_count = target.transaction(|target| {
        Site::migrate_database(target, schemas)?;
        let tables = TableSchema::load_all(target)?;
        copy_tables(source, target, &tables)
    })?;
    drop(target);
    checksum::write_checksum(temporary_file.as_file())?;
    temporary_file.persist_noclobber(file).map_err(|persist_error| match persist_error.error.kind() {
        std::io::ErrorKind::AlreadyExists => build_exists_error(file),
        _ => Error::invalid(format!("Cannot write {}: {}.", file.display(), persist_error.error)),
    })?;
    #[cfg(unix)]
    std::fs::File::open(output_directory)?.sync_all()?;
    Ok(row_count)
}

/// A backup that is open for restoring.
pub(crate) struct Backup(Conn, Vec<TableSchema>);

impl Backup {
    /// Opens `file`, and verifies all of it.
    pub(crate) fn open(file: &Path, schemas: &[&Schema]) -> Result<Self> {
        if !file.is_file() {
            return Err(Error::not_found(format!("There is no backup at {}.", file.display())));
        }
        Self::open_and_verify(file, schemas).map_err(|error| match error.kind() {
            ErrorKind::Internal | ErrorKind::Invalid => {
                Error::invalid(format!("{} is not a whole Mandate backup: {error}.", file.display()))
            }
            _ => error,
        })
    }

    fn open_and_verify(file: &Path, schemas: &[&Schema]) -> Result<Self> {
        let has_checksum = checksum::verify_checksum(&std::fs::File::open(file)?)?;
        let mut source = open_sqlite_file(file)?;
        let version_sum = aggregate_schema_versions(&mut source, "sum")?;
        if !has_checksum {
            if aggregate_schema_versions(&mut source, "max")? > 1 {
                return Err(Error::invalid("it has no checksum, so `mandate backup` did not write it"));
            }
            verify_sqlite_structure(&mut source)?;
        }
        let mut new_database = Conn::Sqlite(SqliteConnection::establish(":memory:")?);
        Site::migrate_database(&mut new_database, schemas)?;
        if version_sum != aggregate_schema_versions(&mut new_database, "sum")? {
            source = open_temporary_copy(&mut source)?;
        }
        source.begin_with("BEGIN")?;
        Site::migrate_database(&mut source, schemas)?;
        content::verify_content(&mut source)?;
        let tables = TableSchema::load_all(&mut source)?;
        Ok(Self(source, tables))
    }

    /// Fills the database of `site`, in which nothing may have happened yet, and returns the number of rows. It is
    /// all or nothing. Unless `keep_connections`, nothing that the backup authorises stays active.
    pub(crate) async fn restore(self, site: &Site, by: Caller, keep_connections: bool) -> Result<usize> {
        let Self(mut source, tables) = self;
        site.write(move |target, site| {
            target.lock("restore")?;
            require_empty_database(target)?;
            let row_count = copy_tables(&mut source, target, &tables)?;
            content::rebuild_search(target)?;
            if !keep_connections {
                let operation = site.begin_operation(&by);
                let reason = "the site was restored from a backup";
                site.revoke_all_connections(target, &by, reason)?;
                accounts::end_all_sign_ins(target)?;
                content::cancel_all_schedules(target, operation.at, reason)?;
                operation.record_audit_entry(
                    target,
                    "backup.restore",
                    "all connections, sign-ins and schedules",
                    serde_json::json!({}),
                )?;
            }
            target.batch_execute("ANALYZE")?;
            Ok(row_count)
        })
        .await
    }
}

fn aggregate_schema_versions(conn: &mut Conn, sql_function: &str) -> Result<i64> {
    let query = format!("(SELECT {sql_function}(version) FROM mandate_schema)");
    Ok(diesel::select(sql::<BigInt>(&query)).get_result(conn)?)
}

/// A copy to migrate, since the backup may be read-only. Its name is removed at once, so nothing is left behind.
fn open_temporary_copy(source: &mut Conn) -> Result<Conn> {
    let file = tempfile::NamedTempFile::new()?;
    diesel::sql_query("VACUUM INTO ?").bind::<Text, _>(file.path().to_string_lossy()).execute(source)?;
    let mut copy = open_sqlite_file(file.path())?;
    copy.batch_execute("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
    Ok(copy)
}

/// Fails if SQLite finds a damaged page or a missing index entry.
pub(crate) fn verify_sqlite_structure(conn: &mut Conn) -> Result<()> {
    let first_finding = sql::<Text>("(SELECT integrity_check FROM pragma_integrity_check LIMIT 1)");
    let finding: String = diesel::select(first_finding).get_result(conn)?;
    if finding == "ok" { Ok(()) } else { Err(Error::invalid(finding)) }
}

/// Fails if the database has audit entries. Every operation is audited, so one without them has no user data.
pub(crate) fn require_empty_database(conn: &mut Conn) -> Result<()> {
    let dialect = conn.dialect();
    let mut evaluate = |condition| {
        diesel::select(diesel::dsl::sql::<diesel::sql_types::Bool>(condition)).get_result::<bool>(conn)
    };
    let has_audit_table = match dialect {
        Dialect::Sqlite => "EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'mandate_audit')",
        Dialect::Postgres => "to_regclass('mandate_audit') IS NOT NULL",
    };
    if evaluate(has_audit_table)? && evaluate("EXISTS (SELECT 1 FROM mandate_audit)")? {
        return Err(Error::conflict(
            "The database is not empty. Point DATABASE_URL at a new one to restore into.",
        ));
    }
    Ok(())
}
