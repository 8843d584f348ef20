//! The database, its backups and private keys are never content.

use std::{os::unix::fs::PermissionsExt, process::Command, sync::Arc};

use diesel::{connection::SimpleConnection, prelude::*};
use serde_json::json;

use super::support::{ImportedSite, TestDirectory};
use crate::tests::{
    site::TestSite,
    support::{database::TestDb, process::ServerProcess},
};

const JEKYLL: &[(&str, &str)] =
    &[("_config.yml", "title: Site\n"), ("about.md", "---\ntitle: About\n---\nText.\n")];
const KEY: &str = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";

/// Builds a `mandate` command that runs in `working_directory` with `DATABASE_URL` unset.
fn build_command(working_directory: &std::path::Path) -> Command {
    let mut command = crate::tests::support::process::build_program_command();
    command.current_dir(working_directory).env_remove("DATABASE_URL");
    command
}

fn run_ok(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn in_a_published_directory_the_default_database_is_private_and_ignored_by_git() {
    let kirby = [("content/site.txt", "Title: Site"), ("site/blueprints/site.yml", "title: Site")];
    for (files, content_directory) in [(JEKYLL, "."), (&kirby[..], "content")] {
        let directory = TestDirectory::with_files(files);
        directory.commit_all();
        run_ok(build_command(&directory.join("")).args(["import", content_directory]));
        assert!(directory.join(".mandate/mandate.db").is_file());
        assert_eq!(directory.join(".mandate").metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(directory.run_git("status --porcelain"), "");
    }
}

#[test]
fn elsewhere_the_default_database_stays_mandate_db() {
    let directory = TestDirectory::with_files(&[("hugo.toml", ""), ("content/a.md", "Text.")]);
    run_ok(build_command(&directory.join("")).args(["import", "content"]));
    assert!(directory.join("mandate.db").is_file() && !directory.join(".mandate").exists());
}

#[tokio::test]
async fn an_existing_default_database_is_moved_once_no_process_uses_it() {
    let directory = TestDirectory::with_files(JEKYLL);
    let build_explicit = || {
        let mut command = build_command(&directory.join(""));
        command.env("DATABASE_URL", "mandate.db");
        command
    };
    run_ok(build_explicit().args(["import", "."]));
    let mut server = ServerProcess::start(build_explicit().arg("serve")).await;
    let listed = build_command(&directory.join("")).args(["user", "list"]).output().unwrap();
    assert!(listed.status.success() && directory.join("mandate.db").exists(), "{listed:?}");
    assert!(String::from_utf8_lossy(&listed.stderr).contains("Stop the processes that use it"));
    server.kill();

    assert!(run_ok(build_command(&directory.join("")).args(["import", "."])).contains("0 new"));
    assert!(directory.list_names().iter().all(|name| !name.starts_with("mandate.db")));
}

#[tokio::test]
async fn a_database_backup_or_key_in_the_directory_is_left_out_under_any_name() {
    let directory = TestDirectory::with_files(JEKYLL);
    directory
        .write("certs/site.txt", format!("-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----\n{KEY}"));
    directory.write("keys.md", format!("A sample:\n\n{KEY}"));
    SqliteConnection::establish(directory.join("data.sqlite").to_str().unwrap())
        .unwrap()
        .batch_execute("CREATE TABLE prices (euros)")
        .unwrap();
    let database = directory.join("photo.jpg");
    let in_folder = || {
        let mut command = build_command(&directory.join(""));
        command.env("DATABASE_URL", &database);
        command
    };
    run_ok(in_folder().args(["import", "."]));
    run_ok(in_folder().args(["backup", "archive.zip"]));
    std::fs::hard_link(&database, directory.join("linked.png")).unwrap();
    std::os::unix::fs::symlink("photo.jpg-wal", directory.join("log.md")).unwrap();

    let site = TestSite::with_config(|settings| {
        settings.database_url = database.to_str().unwrap().into();
        settings.sync_dir = Some(directory.join(""));
        settings.http_public = true;
    })
    .await;
    let visitor = crate::tests::support::agent::TestAgent::with_client_id(&site.url, "");
    let files = visitor.call("find_files", json!({})).await;
    assert_eq!((&files["total"], &files["files"][0]["path"]), (&json!(1), &json!("/data.sqlite")));
    assert_eq!(visitor.call("find_pages", json!({})).await["total"], 2);
}

#[tokio::test]
async fn an_upgrade_purges_the_copies_that_were_imported() {
    let db = TestDb::sqlite();
    std::fs::write(&db.url, include_bytes!("../program/fixtures/0.1.0-jekyll-root.db")).unwrap();
    let directory = TestDirectory::with_files(JEKYLL);
    let site = TestSite::start_on_database(Arc::new(db), Default::default(), |_| ()).await;
    let site = ImportedSite::from_parts(directory, site).await;
    assert_eq!(site.agent.call("find_files", json!({})).await["total"], 0);
    for path in ["/mandate.db", "/mandate.db-wal", "/mandate.db-shm", "/tls.key"] {
        site.editor.get(path).await.assert_status(404);
        site.agent.call_expecting_error("get_history", json!({ "path": path })).await;
    }
    assert_eq!(site.export().list_names(), ["_config.yml", "about.md"]);
}

#[tokio::test]
async fn encoded_keys_and_backups_are_left_out_but_a_placeholder_is_not() {
    let site = ImportedSite::from_files(&[("a.md", "Text.")]).await;
    site.directory.write("placeholder.mdx", KEY.replace("AAAA", "..."));
    site.directory.write("marked.txt", format!("\u{feff}{KEY}"));
    site.directory.write("key.der", b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70");
    site.directory.write("dump.sql", "BEGIN;\nCREATE TABLE public.mandate_schema (\n");
    site.site.run_ok(&["backup", site.directory.join("site").to_str().unwrap()], "").await;
    run_ok(Command::new("gzip").arg(site.directory.join("site")));

    site.import(&[]).unwrap();
    assert_eq!(site.export().list_names(), ["a.md", "placeholder.mdx"]);
}
