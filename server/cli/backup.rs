//! `mandate backup` and `mandate restore`

use std::path::PathBuf;

use mandate::{Clock, Db, Error, IfMissing, Result};

use super::{create_operator_caller, signals::read_until_stopped};
use crate::{
    app::{self, SCHEMAS},
    backup::{self, Backup},
    config::{Config, database_location},
    text_io::print_line,
};

pub(super) async fn run_backup(file: PathBuf, settings: Config) -> Result<()> {
    let site = app::open_site(settings, Clock::default(), IfMissing::Fail).await?;
    let output_file = file.clone();
    let rows =
        read_until_stopped(&site, move |conn| backup::write_backup(conn, SCHEMAS, &output_file)).await?;
    if file.canonicalize()?.parent().is_some_and(|directory| {
        !directory.ends_with(".mandate") && database_location::is_published_directory(directory)
    }) {
        tracing::warn!(file = %file.display(), "a site generator or web server could publish this backup. Move it");
    }
    print_line(format_args!(
        "Wrote {rows} rows to {}. It holds the site's keys and password hashes, so keep it private.",
        file.display()
    ))
}

pub(super) async fn run_restore(file: PathBuf, keep_connections: bool, mut settings: Config) -> Result<()> {
    let backup = Backup::open(&file, SCHEMAS)?;
    // Opening the site migrates the database, which a refused restore must not do.
    database_location::create_private_directory(settings.database_url.expose())?;
    let is_in_use = Db::is_in_use(settings.database_url.expose())?;
    Db::open(settings.database_url.expose())?.read(backup::require_empty_database).await?;
    if is_in_use {
        return Err(Error::conflict(
            "Another process is using the database. Stop the server before you restore.",
        ));
    }
    // A restore uses no URL, so a wildcard listen address must not stop it.
    settings.url = Some("http://localhost".parse()?);
    let site = app::open_site(settings, Clock::default(), IfMissing::Create).await?;
    let rows = backup.restore(&site, create_operator_caller(), keep_connections).await?;
    print_line(format_args!("Restored {rows} rows from {}.", file.display()))?;
    if keep_connections {
        return Ok(());
    }
    print_line(
        "Connections and sign-ins have ended, schedules are cancelled, and held calls are withdrawn.\n\
         Users, roles and passwords are as they were at the backup: repeat any later change to them.",
    )
}

pub(super) fn check_backup(file: &std::path::Path) -> Result<()> {
    Backup::open(file, SCHEMAS)?;
    print_line(format_args!("ok     backup: {} is whole, and can be restored.", file.display()))
}
