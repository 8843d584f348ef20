//! Backup and restore.

use std::{path::Path, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use crate::tests::{
    site::TestSite,
    support::{PASSWORD, agent::TestAgent, database::TestDb, host::wait_until_some, process::ServerProcess},
};

const PICTURE: &[u8] = include_bytes!("../../../examples/conformance/pixel.png");

fn run_command(db: &TestDb, command: &str, file: &Path) -> Result<(), String> {
    let output = db.command().args(command.split(' ')).arg(file).output().unwrap();
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn a_backup_taken_while_serving_restores_completely_into_either_backend() {
    let site = TestSite::start().await;
    let (editor, agent) = site.create_user_with_agent("editor").await;
    agent.call("create_page", json!({ "path": "/harbour", "status": "listed", "fields": { "title": "Café \"Ö\"", "body": "Boats." } })).await;
    let set = agent
        .call("upload_file", json!({ "path": "/harbour/boat.png", "base64": STANDARD.encode(PICTURE) }))
        .await;
    editor.get(set["review_url"].as_str().unwrap()).await.press("Publish").await;
    agent.call("create_page", json!({ "path": "/pending", "fields": { "title": "Boats to come" } })).await;
    let file = site.db.dir().join("site.backup");
    let audit = editor.get("/panel/audit/export").await.body;
    run_command(&site.db, "backup", &file).unwrap();
    let bytes = std::fs::read(&file).unwrap();

    for db in [TestDb::sqlite(), TestDb::new()] {
        run_command(&db, "restore --keep-connections", &file).unwrap();
        let restored = TestSite::start_on_database(Arc::new(db), Default::default(), |settings| {
            settings.url = Some(site.site.url().clone())
        })
        .await;
        let agent = TestAgent { base: restored.url.clone(), ..agent.clone() };
        assert_eq!(agent.call("find_pages", json!({ "query": "boats" })).await["total"], 2);
        assert_eq!(
            agent.call("get_page", json!({ "path": "/harbour" })).await["fields"]["title"],
            "Café \"Ö\""
        );
        let editor = restored.create_browser();
        editor.sign_in("editor@example.com", PASSWORD).await;
        assert_eq!(
            editor.client.get(editor.url("/harbour/boat.png")).send().await.unwrap().bytes().await.unwrap(),
            PICTURE
        );
        let trail = editor.get("/panel/audit/export").await.body;
        assert!(audit.lines().count() > 4 && audit.lines().all(|entry| trail.contains(entry)), "{audit}");
    }
    assert!(bytes == std::fs::read(&file).unwrap());
}

#[tokio::test]
async fn neither_command_overwrites_anything() {
    let site = TestSite::start().await;
    site.create_user("admin").await;
    let file = site.db.dir().join("site.backup");
    run_command(&site.db, "backup", &file).unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    assert!(run_command(&site.db, "backup", &file).unwrap_err().contains("exists already"));
    let db = Arc::clone(&site.db);
    site.stop().await;
    assert!(run_command(&db, "restore", &file).unwrap_err().contains("The database is not empty"));

    let fresh = TestDb::sqlite();
    let backup_bytes = std::fs::read(&file).unwrap();
    let empty_database = TestDb::sqlite();
    empty_database.add_user("admin@example.com", "admin");
    let mut zeroed = backup_bytes.clone();
    let email_offset = memchr::memmem::find(&zeroed, b"admin@example.com").unwrap();
    zeroed[email_offset..email_offset + 4].fill(0);
    run_command(&fresh, "check", &file).unwrap();
    for damaged in [
        &zeroed,
        &std::fs::read(&empty_database.url).unwrap(),
        &backup_bytes[..backup_bytes.len() - 1000],
        &b"Just some text, in a file that is long enough to have a header."[..],
        &backup_bytes[..backup_bytes.len() / 2],
        b"",
    ] {
        std::fs::write(&file, damaged).unwrap();
        for command in ["restore", "check"] {
            assert!(
                run_command(&fresh, command, &file).unwrap_err().contains("is not a whole Mandate backup")
            );
        }
    }
    assert_eq!(fresh.dir().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn restore_refuses_a_database_that_a_server_is_using() {
    let source = TestSite::start().await;
    source.create_user("admin").await;
    let file = source.db.dir().join("site.backup");
    run_command(&source.db, "backup", &file).unwrap();

    let db = TestDb::new();
    let mut server = ServerProcess::start(db.command().arg("serve")).await;
    server.wait_for_output_line("/panel/setup");
    let refusal = run_command(&db, "restore", &file).unwrap_err();
    assert!(refusal.contains("Stop"), "{refusal}");
    server.kill();
    wait_until_some(async || run_command(&db, "restore", &file).ok()).await;
}

#[tokio::test]
async fn a_restore_ends_connections_sign_ins_and_schedules() {
    let site = TestSite::start().await;
    let (editor, agent) = site.create_user_with_agent("editor").await;
    let set = agent.call("create_page", json!({ "path": "/later", "fields": { "title": "Later" } })).await;
    let review = editor.get(set["review_url"].as_str().unwrap()).await;
    review.form("Schedule").set("at", "2099-01-01T00:00").submit().await.assert_contains("Scheduled.");
    let db = TestDb::new();
    let file = site.db.dir().join("site.backup");
    run_command(&site.db, "backup", &file).unwrap();
    run_command(&db, "restore", &file).unwrap();

    let url = site.site.url().clone();
    let restored =
        TestSite::start_on_database(Arc::new(db), Default::default(), |settings| settings.url = Some(url))
            .await;
    assert_eq!(TestAgent { base: restored.url.clone(), ..agent }.get_status().await, 401);
    let review_url = format!("{}{}", restored.url, review.url.path());
    assert_eq!(editor.get(&review_url).await.url.path(), "/panel/login");
    let browser = restored.create_browser();
    browser.sign_in("editor@example.com", crate::tests::support::PASSWORD).await;
    browser
        .get(&review_url)
        .await
        .assert_contains("cancelled, because the site was restored")
        .assert_not_contains("Cancel the schedule");
}
