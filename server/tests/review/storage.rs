//! What is stored and for how long: the quota, retention and purging.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use diesel::{RunQueryDsl, dsl::sql, sql_types::BigInt};
use mandate::settings::RetentionPeriod;

use super::*;
use crate::{
    config::Config,
    tests::support::{PASSWORD, database::TestDb, host::wait_until_some},
};

const DAY: Duration = Duration::from_hours(24);
const SECRET: &str = "hunter2zebra";

/// Text of about `bytes` in which no passage repeats. It has few distinct words, so its search index is small.
fn generate_text(bytes: usize) -> String {
    (0..bytes as u64 / 4).map(|number| format!("w{:02x} ", (number * number % 16_777_213) % 251)).collect()
}

async fn start_on_sqlite(configure: impl FnOnce(&mut Config)) -> ReviewFixture {
    let site = TestSite::start_on_database(Arc::new(TestDb::sqlite()), Default::default(), configure).await;
    ReviewFixture::from_site(site).await
}

/// The bytes of the database file and of its WAL.
fn read_database_files(site: &TestSite) -> Vec<u8> {
    ["", "-wal"]
        .iter()
        .flat_map(|suffix| std::fs::read(site.db.url.clone() + suffix).unwrap_or_default())
        .collect()
}

fn is_on_disk(site: &TestSite, text: &str) -> bool {
    memchr::memmem::find(&read_database_files(site), text.as_bytes()).is_some()
}

async fn sign_in_editor(site: &TestSite) -> Browser {
    let editor = site.create_browser();
    editor.sign_in("editor@example.com", PASSWORD).await;
    editor
}

#[tokio::test]
async fn a_small_edit_of_a_large_page_stores_little() {
    let fixture = start_on_sqlite(|config| config.storage.user_quota_bytes = 2 << 20).await;
    let body = generate_text(500_000);
    let mut staged = fixture.agent.create("/large", &body).await;
    fixture.agent.publish(&staged).await;
    let measure_size = async || {
        fixture.site.run_ok(&["compact"], "").await;
        let page_bytes =
            sql::<BigInt>("(SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)");
        let size =
            fixture.site.site.db().read(|conn| Ok(diesel::select(page_bytes).get_result::<i64>(conn)?));
        size.await.unwrap() as usize
    };
    let initial_size = measure_size().await;
    for number in 0..20 {
        staged = fixture.agent.edit("/large", json!({ "set": { "title": format!("Title {number}") } })).await;
        if number >= 10 {
            fixture.agent.publish(&staged).await;
        }
    }
    let final_size = measure_size().await;
    assert!(final_size < initial_size + 2 * body.len(), "from {initial_size} to {final_size} bytes");
    assert_eq!(fixture.reader.find(json!({ "query": body.split(' ').nth(20_000) })).await, ["/large"]);
}

#[tokio::test]
async fn the_quota_refuses_only_its_user_until_a_set_is_published_or_discarded() {
    let site = TestSite::with_config(|config| config.storage.user_quota_bytes = 1 << 20).await;
    let ReviewFixture { site, agent, .. } = ReviewFixture::from_site(site).await;
    let (_, other_agent) = site.create_user_with_agent("author").await;
    let build_upload =
        |byte: u8| json!({ "path": format!("/{byte}.pdf"), "base64": STANDARD.encode(vec![byte; 600_000]) });

    let first = agent.call("upload_file", build_upload(1)).await;
    let large_page =
        json!({ "path": "/large", "fields": { "title": "Large", "body": generate_text(600_000) } });
    for (tool, arguments) in [("upload_file", build_upload(2)), ("create_page", large_page)] {
        assert_text_contains(agent.try_call(tool, arguments).await.body, "quota of 1 MiB");
    }
    assert_eq!(agent.call("find_files", json!({})).await["total"], 1);
    other_agent.call("upload_file", build_upload(9)).await;

    agent.publish(&first).await;
    let second = agent.call("upload_file", build_upload(2)).await;
    agent.call("discard_changes", build_set_arguments(&second)).await;
    agent.call("upload_file", build_upload(3)).await;

    let mut comment_count = 0;
    let build_comment = |number: usize| json!({ "text": format!("{number} {}", "x".repeat(3000)) });
    while !agent
        .try_call("add_comment", build_comment(comment_count))
        .await
        .body
        .to_string()
        .contains("quota")
    {
        comment_count += 1;
        assert!(comment_count < 200, "comments do not count against the quota");
    }
    assert!(comment_count > 100, "{comment_count}");
}

#[tokio::test]
async fn a_purged_secret_is_in_no_response_and_not_on_disk() {
    let fixture = start_on_sqlite(|_| ()).await;
    let ReviewFixture { site, editor, agent, reader } = &fixture;
    let body = format!("{}\n\nThe key is {SECRET}.\n", generate_text(100_000));
    agent.create("/keys", "A draft.").await;
    let leaking_set = agent.edit("/keys", json!({ "set": { "body": body } })).await;
    agent.publish(&leaking_set).await;
    let leaking_revision = reader.get_page("/keys").await["revision"].take();
    let refusal = site.run(&["purge", "/keys"], "").await;
    assert_text_contains(String::from_utf8_lossy(&refusal.stderr), "First publish an edit");

    let second_agent = fixture.connect_second_agent().await;
    let open_set = second_agent.edit("/keys", json!({ "set": { "title": "Renamed" } })).await;
    let correcting_set = agent.replace("/keys", SECRET, "elsewhere").await;
    agent.publish(&correcting_set).await;
    assert!(is_on_disk(site, SECRET));

    let history_url = "/panel/pages/history?path=/keys";
    editor.get(history_url).await.assert_contains(SECRET).assert_not_contains("Purge");
    let history = site.create_user("admin").await.get(history_url).await;
    history.press("Purge").await.assert_contains("Purged 1 revision");
    history.press("Purge").await.assert_contains("purged already");

    assert!(!is_on_disk(site, SECRET));
    editor.get(history_url).await.assert_status(200).assert_not_contains(SECRET);
    for set in [&leaking_set, &correcting_set, &open_set] {
        fixture.open_review(set).await.assert_status(200).assert_not_contains(SECRET);
    }
    let old_page = reader.call("get_page", json!({ "path": "/keys", "revision": leaking_revision })).await;
    assert_text_contains(&old_page["fields"], "deleted for good");
    editor.get("/panel/audit").await.assert_contains("content.purge");
    fixture.open_review(&correcting_set).await.press("Revert").await.assert_contains("purged");
    fixture.open_review(&open_set).await.press("Publish").await;
    assert_eq!(reader.get_page("/keys").await["fields"]["title"], "Renamed");
    assert_eq!(reader.find(json!({ "query": "elsewhere" })).await, ["/keys"]);
}

#[tokio::test]
async fn a_purge_reaches_what_a_partial_publish_and_a_discarded_set_left_behind() {
    let fixture = start_on_sqlite(|_| ()).await;
    let ReviewFixture { site, agent, .. } = &fixture;
    agent.create("/a", &format!("First {SECRET}.")).await;
    agent.replace("/a", "First", "Second").await;
    let set = agent.create("/b", "Waiting.").await;
    select_only_changes(&fixture.open_review(&set).await, "Publish", &[0]).submit().await;

    let other_agent = fixture.connect_second_agent().await;
    other_agent
        .publish(&other_agent.call("replace_text", json!({ "find": SECRET, "replace": "text" })).await)
        .await;
    other_agent.replace("/a", "text", SECRET).await;
    other_agent.call("discard_changes", json!({})).await;
    site.run_ok(&["purge", "/a"], "").await;
    assert!(!is_on_disk(site, SECRET));
    assert_eq!(agent.body("/b").await, "Waiting.");
}

#[tokio::test]
async fn a_purge_reaches_a_page_whose_path_was_reused_and_one_that_was_never_published() {
    let fixture = start_on_sqlite(|_| ()).await;
    let ReviewFixture { site, agent, .. } = &fixture;
    agent.publish(&agent.create("/a", SECRET).await).await;
    agent.publish(&agent.call("delete_page", agent.add_path_and_revision("/a", json!({})).await).await).await;
    agent.publish(&agent.create("/a", "Clean.").await).await;
    agent.create("/never", SECRET).await;
    let discarded = agent.create("/kept", "Unrelated.").await;
    agent.call("discard_changes", json!({})).await;

    for path in ["/a", "/never"] {
        site.run_ok(&["purge", path], "").await;
    }
    assert!(!is_on_disk(site, SECRET));
    assert_eq!(fixture.get_published_body("/a").await, "Clean.");
    fixture.open_review(&discarded).await.press("Reopen").await.press("Publish").await;
    assert_eq!(fixture.reader.find(json!({})).await, ["/a", "/kept"]);
}

#[tokio::test]
async fn a_deleted_file_is_purged_from_the_command_line() {
    let fixture = ReviewFixture::with_pages(&[("/a", "")]).await;
    let ReviewFixture { site, agent, .. } = &fixture;
    let uploaded =
        agent.call("upload_file", json!({ "path": "/a/keys.pdf", "base64": STANDARD.encode(SECRET) })).await;
    agent.publish(&uploaded).await;
    let deletion =
        agent.call("delete_file", json!({ "path": "/a/keys.pdf", "revision": uploaded["revision"] })).await;
    agent.publish(&deletion).await;

    assert_text_contains(site.run_ok(&["purge", "/a/keys.pdf"], "").await, "Revisions purged: 2");
    assert!(!is_on_disk(site, SECRET));
    fixture.open_review(&uploaded).await.assert_status(200);
    fixture.open_review(&deletion).await.press("Revert").await.assert_contains("purged");
    assert_text_contains(String::from_utf8_lossy(&site.run(&["check"], "").await.stdout), "ok     content");
    assert!(!site.run(&["purge", "/a/missing.pdf"], "").await.status.success());
}

#[tokio::test]
async fn by_default_history_and_the_audit_trail_outlive_discarded_sets() {
    let fixture = ReviewFixture::with_pages(&[("/a", "First text.")]).await;
    fixture.agent.publish(&fixture.agent.replace("/a", "First", "Second").await).await;
    let discarded = fixture.agent.create("/b", "Never published.").await;
    fixture.agent.call("discard_changes", build_set_arguments(&discarded)).await;
    let open = fixture.agent.create("/c", "Still waiting.").await;

    fixture.site.advance_clock(DAY * 3650);
    let _restarted = fixture.site.start_node(|_| ()).await;
    let editor = sign_in_editor(&fixture.site).await;
    let get_status = async |set: &Value| editor.get(set["review_url"].as_str().unwrap()).await.status;
    wait_until_some(async || (get_status(&discarded).await == 404).then_some(())).await;
    assert_eq!(get_status(&open).await, 200);
    editor.get("/panel/pages/history?path=/a").await.assert_contains("First");
    editor.get("/panel/audit").await.assert_contains("changes.publish");
}

#[tokio::test]
async fn retention_settings_erase_old_revisions_and_audit_entries() {
    let fixture = ReviewFixture::with_pages(&[("/a", "Oldest text."), ("/b", "Untouched text.")]).await;
    fixture.agent.publish(&fixture.agent.replace("/a", "Oldest", "Newest").await).await;
    fixture.site.advance_clock(DAY * 31);
    let shorten_retention = |config: &mut Config| {
        config.storage.revision_retention = RetentionPeriod::Days(30);
        config.retention.audit_entries = RetentionPeriod::Days(30);
    };
    let _restarted = fixture.site.start_node(shorten_retention).await;
    // The first sweep of the audit trail is due a minute after the start.
    fixture.site.advance_clock(Duration::from_secs(61));
    let editor = sign_in_editor(&fixture.site).await;
    let lacks_text = async |url: &str, text: &str| (!editor.get(url).await.body.contains(text)).then_some(());
    wait_until_some(async || lacks_text("/panel/pages/history?path=/a", "Oldest").await).await;
    wait_until_some(async || lacks_text("/panel/audit/export", "changes.publish").await).await;
    editor.get("/a").await.assert_contains("Newest text.");
    editor.get("/b").await.assert_contains("Untouched text.");
}

#[tokio::test]
async fn a_client_is_deleted_a_year_after_its_last_connection() {
    let ReviewFixture { site, agent, .. } = ReviewFixture::with_pages(&[]).await;
    site.advance_clock(DAY * 400);
    let admin = site.create_user("admin").await;
    let is_disconnected = async || admin.get("/panel/audit/export").await.body.contains("unused for 30 days");
    wait_until_some(async || is_disconnected().await.then_some(())).await;
    admin.get(&agent.authorize_url(&[])).await.assert_status(200);

    site.advance_clock(DAY * 366);
    let editor = sign_in_editor(&site).await;
    wait_until_some(async || (editor.get(&agent.authorize_url(&[])).await.status == 400).then_some(())).await;
}

#[tokio::test]
async fn the_space_of_a_large_discarded_upload_is_returned() {
    let fixture = start_on_sqlite(|config| config.storage.user_quota_bytes = 24 << 20).await;
    let link = fixture.agent.call("upload_file", json!({ "path": "/film.mp3" })).await;
    let upload = fixture.agent.http.put(link["upload_url"].as_str().unwrap()).body(vec![7; 20 << 20]);
    assert!(upload.send().await.unwrap().status().is_success());
    fixture.agent.call("discard_changes", json!({})).await;
    assert!(read_database_files(&fixture.site).len() > 20 << 20);

    fixture.site.advance_clock(DAY * 91);
    // A start runs the hourly retention job.
    let _restarted = fixture.site.start_node(|_| ()).await;
    wait_until_some(async || {
        // Each sweep returns the space that has been freed so far.
        fixture.site.advance_clock(Duration::from_secs(61));
        tokio::time::sleep(Duration::from_millis(200)).await;
        (read_database_files(&fixture.site).len() < 2 << 20).then_some(())
    })
    .await;
}
