//! Two-way sync between a directory and the published content.

use std::time::Duration;

use serde_json::json;

use super::{
    export::{REARRANGED, rearrange_pages},
    import::KIRBY,
    support::{FileFixtures, ImportedSite, TestDirectory, wait_until},
};
use crate::tests::support::{agent::TestAgent, database::TestDb, process::ServerProcess};

const SITE: FileFixtures = &[("a.md", "One\n\nTwo\n\nThree\n"), ("b.md", "B"), ("c.md", "C"), ("d.md", "D")];

#[tokio::test]
async fn changes_sync_in_both_directions() {
    let site = ImportedSite::start_with_sync(SITE).await;
    assert_eq!(site.get_public_page("/b").await["fields"]["body"], "B");
    site.edit_and_publish("/b", json!({ "set": { "body": "Ours" } })).await;
    site.publish(site.stage_change("move_page", "/c", json!({ "to": "/moved" })).await).await;
    site.directory.write("e/f.md", "New");
    site.directory.remove("d.md");
    site.wait_for_body("/e/f", "New").await;
    site.wait_for_file("moved.md", "C").await;
    assert_eq!(site.get_public_page("/d").await, json!(null));
    assert_eq!(site.directory.read("b.md"), "Ours");
    assert_eq!(site.directory.list_names(), ["a.md", "b.md", "e/f.md", "moved.md"]);
    site.editor.get("/panel/folder").await.assert_contains("Nothing is held");
}

#[tokio::test]
async fn kirby_directories_are_renamed_with_their_contents() {
    let site = ImportedSite::start_with_sync(KIRBY).await;
    site.directory.write("1_notes/.keep", "mine");
    rearrange_pages(&site).await;
    let expected = [&["7_notes/.keep"], &REARRANGED[..]].concat();
    wait_until("the folders are rearranged", async || site.directory.list_names() == expected).await;
    site.directory.write("7_notes/03_us/about.de.txt", "Title: Wir");
    wait_until("the edit arrives", async || {
        site.get_public_page("/notes/us?language=de").await["title"] == "Wir"
    })
    .await;
    site.editor.get("/panel/folder").await.assert_contains("Nothing is held");
    assert_eq!(site.directory.list_names(), expected);
}

#[tokio::test]
async fn a_later_edit_does_not_undo_a_change_of_status() {
    let site = ImportedSite::start_with_sync(&[("a.md", "---\ndraft: true\n---\nOne")]).await;
    site.edit_and_publish("/a", json!({ "status": "listed" })).await;
    wait_until("the field follows", async || site.get_public_page("/a").await["fields"]["draft"] == false)
        .await;
    site.edit_and_publish("/a", json!({ "set": { "body": "Two" } })).await;
    site.wait_for_file("a.md", "---\ndraft: false\n---\nTwo").await;
}

#[tokio::test]
async fn what_was_published_while_nothing_synced_is_merged_or_held_at_the_next_start() {
    let site = ImportedSite::from_files(SITE).await;
    site.edit_and_publish("/a", json!({ "replace": [{ "field": "body", "old": "One", "new": "1" }] })).await;
    for path in ["/b", "/c", "/d"] {
        site.edit_and_publish(path, json!({ "set": { "body": "Ours" } })).await;
    }
    site.directory.write("a.md", "One\n\nTwo\n\n3\n");
    site.directory.write("b.md", "Theirs");
    // Simulates a crash immediately after the rename.
    site.directory.write("c.md", "Ours");

    let node = site.start_sync_node(&site.directory).await;
    assert_eq!(
        ["a.md", "b.md", "c.md", "d.md"].map(|name| site.directory.read(name)),
        ["1\n\nTwo\n\n3\n", "Theirs", "Ours", "Ours"]
    );
    node.create_user("author").await.get("/panel/folder").await.assert_status(403);
    let held = node.create_user("admin").await.get("/panel/folder").await;
    held.assert_contains("both the folder and Mandate changed body")
        .assert_not_contains("c.md")
        .press("Keep Mandate's")
        .await;
    site.wait_for_file("b.md", "Ours").await;
    held.press("Take the folder's").await.assert_status(409);
}

#[tokio::test]
async fn invalid_files_are_held_while_other_files_sync() {
    let site = ImportedSite::start_with_sync(SITE).await;
    let merging = "<<<<<<< HEAD\nB\n=======\nBee\n>>>>>>> other\n";
    site.directory.write("a.md", "---\ntitle: [\n---\n");
    site.directory.write("b.md", merging);
    site.directory.write("c.md", "Sea");
    site.wait_for_body("/c", "Sea").await;
    site.edit_and_publish("/a", json!({ "set": { "body": "Ours" } })).await;
    site.wait_for_sync_issue("a.md has changed in the folder").await;
    assert_eq!(site.directory.read("a.md"), "---\ntitle: [\n---\n");
    assert_eq!(site.get_public_page("/b").await["fields"]["body"], "B");

    site.editor
        .get("/panel/folder")
        .await
        .assert_contains("bad YAML")
        .assert_contains("b.md:1")
        .press("Take it as it is")
        .await;
    site.directory.write("a.md", SITE[0].1);
    site.wait_for_body("/b", merging).await;
    site.wait_for_file("a.md", "Ours").await;
}

#[tokio::test]
async fn a_mass_deletion_waits_for_a_person() {
    let site = ImportedSite::start_with_sync(SITE).await;
    std::fs::remove_dir_all(site.directory.path()).unwrap();
    site.wait_for_sync_issue("is missing").await;
    std::fs::create_dir(site.directory.path()).unwrap();
    site.wait_for_sync_issue("4 of 4 pages and files").await;
    site.editor.get("/panel/folder").await.press("Write back").await;
    wait_until("all is back", async || {
        site.directory.read_all_files() == TestDirectory::with_files(SITE).read_all_files()
    })
    .await;

    ["a.md", "b.md", "c.md"].into_iter().for_each(|name| site.directory.remove(name));
    site.wait_for_sync_issue("3 of 4 pages and files").await;
    site.site.set_role("publisher", "title: P\npermissions: [content:read, content:publish]").await;
    site.site
        .create_user("publisher")
        .await
        .get("/panel/folder")
        .await
        .press("Delete from the site")
        .await
        .assert_status(403);
    assert_eq!(site.get_public_page("/b").await["path"], "/b");
    site.editor.get("/panel/folder").await.press("Delete from the site").await;
    wait_until("they are gone", async || site.get_public_page("/b").await.is_null()).await;
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_written_through_a_link() {
    let site = ImportedSite::start_with_sync(&[("a.md", "A")]).await;
    let outside = TestDirectory::with_files(&[]);
    std::os::unix::fs::symlink(outside.path(), site.directory.join("a")).unwrap();
    site.upload_and_publish("/a/plan.pdf", "plan").await;
    site.wait_for_sync_issue("leads through a link").await;
    assert_eq!(outside.list_names(), [""; 0]);
}

#[tokio::test]
async fn one_copy_is_synced_and_a_stale_one_undoes_nothing() {
    let site = ImportedSite::from_files(SITE).await;
    let copy = TestDirectory::with_files(SITE);
    let first = site.start_sync_node(&site.directory).await;
    let same_directory_node = site.start_sync_node(&site.directory).await;
    let second = site.start_sync_node(&copy).await;
    site.edit_and_publish("/b", json!({ "set": { "body": "Ours" } })).await;
    copy.write("d.md", "Other copy");
    site.directory.write("c.md", "Sea");
    site.wait_for_body("/c", "Sea").await;
    site.wait_for_file("b.md", "Ours").await;
    assert_eq!(
        (copy.read("b.md"), &site.get_public_page("/d").await["fields"]["body"]),
        ("B".into(), &json!("D"))
    );
    let history = site.agent.call("get_history", json!({ "path": "/c" })).await;
    assert_eq!(history["revisions"].as_array().unwrap().len(), 2);

    tokio::join!(first.stop(), same_directory_node.stop());
    site.site.advance_clock(Duration::from_secs(60));
    site.wait_for_body("/d", "Other copy").await;
    assert_eq!(site.get_public_page("/b").await["fields"]["body"], "Ours");
    second
        .create_user("admin")
        .await
        .get("/panel/folder")
        .await
        .assert_contains("another copy")
        .press("Keep Mandate's")
        .await;
    wait_until("the copy catches up", async || copy.read("b.md") == "Ours").await;
}

#[tokio::test]
async fn pages_can_swap_paths_in_one_publish() {
    let markdown = [("a/index.md", "A"), ("a/p.css", "a"), ("b/index.md", "B"), ("b/p.css", "b")];
    let kirby = [("a/note.txt", "Title: A"), ("a/p.css", "a"), ("b/note.txt", "Title: B"), ("b/p.css", "b")];
    let chain = [("a.md", "A"), ("b.md", "B")];
    let swap = [("/a", "/spare"), ("/b", "/a"), ("/spare", "/b")];
    for (files, moves) in
        [(&markdown[..], &swap[..]), (&kirby, &swap), (&chain, &[("/b", "/c"), ("/a", "/b")])]
    {
        let site = ImportedSite::from_files(files).await;
        let mut staged = json!(null);
        for (from, to) in moves {
            staged = site.stage_change("move_page", from, json!({ "to": to })).await;
        }
        site.publish(staged).await;
        let before = site.directory.read_all_files();
        let expected = site.export().read_all_files();
        site.start_sync_node(&site.directory).await;
        assert_ne!(before, expected);
        assert_eq!(site.directory.read_all_files(), expected);
        assert!(site.import(&[]).unwrap().contains("0 new, 0 changed, 0 removed"));
    }
}

#[tokio::test]
async fn a_server_killed_between_commit_and_write_recovers_at_the_next_start() {
    let db = TestDb::new();
    let parent = TestDirectory::with_files(&[("content/a.md", "Old"), ("content/b.md", "B")]);
    let directory = parent.join("content");
    let renamed_directory = parent.join("away");
    let serve =
        async || ServerProcess::start(db.command().arg("serve").env("MANDATE_SYNC_DIR", &directory)).await;
    db.add_user("ed@example.com", "editor");
    let mut server = serve().await;
    let (_, agent) = TestAgent::sign_in_and_connect(&server.url, "ed@example.com").await;
    let revision = agent.call("get_page", json!({ "path": "/a" })).await["revision"].take();
    let edit = json!({ "path": "/a", "revision": revision, "set": { "body": "New" } });
    let staged = agent.call("edit_page", edit).await;

    // The directory is unavailable, so the write cannot complete before the process is killed.
    std::fs::rename(&directory, &renamed_directory).unwrap();
    let set = json!({ "change_set": staged["change_set"], "version": staged["version"] });
    agent.call("publish_changes", set).await;
    server.kill();
    std::fs::rename(&renamed_directory, &directory).unwrap();
    assert_eq!(parent.read("content/a.md"), "Old");

    let _server = serve().await;
    wait_until("the edit is written", async || parent.read("content/a.md") == "New").await;
    assert_eq!(parent.list_names(), ["content/a.md", "content/b.md"]);
}

#[tokio::test]
async fn kirbys_own_spelling_of_an_edit_is_no_conflict() {
    let site = ImportedSite::from_files(&[("site.txt", ""), ("a/a.txt", "Tags: a"), ("b/p.jpg", "")]).await;
    site.stage_change("edit_page", "/b", json!({ "template": "gallery" })).await;
    site.edit_and_publish("/a", json!({ "set": { "tags": ["b", "c"], "metaTitle": "Ours\n" } })).await;
    site.start_sync_node(&site.directory).await.stop().await;
    assert_eq!(site.directory.list_names(), ["a/a.txt", "b/gallery.txt", "b/p.jpg", "site.txt"]);

    site.directory
        .write("a/a.txt", site.directory.read("a/a.txt").replace("Ours", "Theirs").replace(", c", ", d"));
    site.import(&[]).unwrap();
    assert_eq!(site.get_public_page("/a").await["fields"], json!({ "tags": "b, d", "metatitle": "Theirs" }));
}
