//! Every sync issue can be resolved permanently, and no disk change reverts a publish without confirmation.

use std::time::Duration;

use serde_json::json;

use super::support::{ImportedSite, TestDirectory, wait_until};

const PAGE: &str = "---\ntitle: A\n---\nOpen at nine.\n\nDogs allowed.\n";
const NOTHING_HELD: &str = "Nothing is held";

async fn sync_pages(count: usize) -> ImportedSite {
    let names: Vec<_> = (0..count).map(|number| format!("p{number}.md")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), PAGE)).chain([("a.md", PAGE)]).collect();
    ImportedSite::start_with_sync(&files).await
}

async fn publish_replacement(site: &ImportedSite, old: &str, new: &str) {
    site.edit_and_publish("/a", json!({ "replace": [{ "field": "body", "old": old, "new": new }] })).await;
}

/// Publishes the replacement of "nine" with "ten", and waits until it is written to disk.
async fn publish_and_write(site: &ImportedSite) {
    publish_replacement(site, "nine", "ten").await;
    site.wait_for_file("a.md", &PAGE.replace("nine", "ten")).await;
}

/// Saves `text` as `a.md`, and publishes the replacement of "nine" with "ten" before sync reads the file.
async fn race_save_with_publish(site: &ImportedSite, text: &str) {
    let edit = json!({ "replace": [{ "field": "body", "old": "nine", "new": "ten" }] });
    let staged = site.stage_change("edit_page", "/a", edit).await;
    // Sync does not ingest the file while it is unreadable.
    site.directory.write("a.md", "---\n[\n---\n");
    site.publish(staged).await;
    site.directory.write("a.md", text);
}

#[tokio::test]
async fn deleting_many_pages_that_were_edited_in_mandate_takes_one_choice() {
    let site = sync_pages(24).await;
    (0..24).for_each(|number| site.directory.remove(&format!("p{number}.md")));
    site.wait_for_sync_issue("Mass deletion").await;
    site.call_and_publish("replace_text", json!({ "find": "nine", "replace": "ten" })).await;
    site.wait_for_sync_issue("is in 24 of them").await;
    site.resolve_sync_issue("Delete from the site").await;
    site.wait_until_deleted("/p0").await;
    site.wait_for_sync_issue(NOTHING_HELD).await;
    assert_eq!(site.directory.list_names(), ["a.md"]);
}

#[tokio::test]
async fn conflict_markers_with_a_conflict_are_settled_in_two_choices() {
    let site = sync_pages(0).await;
    let marked = PAGE.replace("nine", "eight") + "\n<<<<<<< HEAD\n";
    race_save_with_publish(&site, &marked).await;
    site.resolve_sync_issue("Take it as it is").await;
    site.resolve_sync_issue("Take the folder's").await;
    site.wait_for_body("/a", marked.rsplit("---\n").next().unwrap()).await;
    site.wait_for_sync_issue(NOTHING_HELD).await;
}

#[tokio::test]
async fn keeping_mandates_side_works_after_the_page_is_published_again() {
    let site = sync_pages(0).await;
    race_save_with_publish(&site, &PAGE.replace("nine", "eight")).await;
    site.wait_for_sync_issue("Keep Mandate's").await;
    let stale = site.editor.get("/panel/folder").await;
    publish_replacement(&site, "Dogs", "Cats").await;
    stale.press("Take the folder's").await.assert_status(409).assert_contains("published again");
    stale.press("Keep Mandate's").await.assert_contains("Settled");
    site.wait_for_file("a.md", &PAGE.replace("nine", "ten").replace("Dogs", "Cats")).await;
}

#[tokio::test]
async fn a_publish_that_removes_its_cause_ends_a_hold() {
    let site = sync_pages(0).await;
    race_save_with_publish(&site, &PAGE.replace("nine", "eight")).await;
    site.wait_for_sync_issue("Keep Mandate's").await;
    publish_replacement(&site, "ten", "eight").await;
    site.wait_for_sync_issue(NOTHING_HELD).await;
}

#[tokio::test]
async fn the_rest_of_a_held_deletion_stays_held_when_some_files_return() {
    let site = sync_pages(60).await;
    (0..24).for_each(|number| site.directory.remove(&format!("p{number}.md")));
    site.wait_for_sync_issue("24 of 61").await;
    (0..6).for_each(|number| site.directory.write(&format!("p{number}.md"), PAGE));
    site.wait_for_sync_issue("18 of 61").await;
    assert!(!site.get_public_page("/p23").await.is_null());
}

#[tokio::test]
async fn a_file_that_returns_with_a_git_branch_is_the_same_page() {
    let site = sync_pages(5).await;
    site.directory.commit_all();
    site.directory.run_git("branch without");
    site.directory.write("old.md", "One.\n\nTwo.\n");
    site.directory.write("photo.png", "pixels");
    site.wait_for_body("/old", "One.\n\nTwo.\n").await;
    let photo = site.agent.call("find_files", json!({})).await["files"][0].take();
    site.call_and_publish(
        "edit_file",
        json!({ "path": "/photo.png", "revision": photo["revision"], "set": { "alt": "A photo" } }),
    )
    .await;
    site.edit_and_publish("/old", json!({ "status": "unlisted" })).await;
    site.call_and_publish("move_page", json!({ "path": "/old", "to": "/new" })).await;
    site.wait_for_file("new.md", "One.\n\nTwo.\n").await;
    let pending = site
        .stage_change(
            "edit_page",
            "/new",
            json!({ "replace": [{ "field": "body", "old": "Two", "new": "2" }] }),
        )
        .await;
    site.directory.commit_all();

    site.directory.run_git("checkout without");
    site.wait_until_deleted("/new").await;
    site.directory.run_git("checkout main");
    site.wait_for_body("/new", "One.\n\nTwo.\n").await;

    assert_eq!(site.get_public_page("/old").await["status"], "unlisted");
    assert_eq!(site.agent.call("find_files", json!({})).await["files"][0]["fields"]["alt"], "A photo");
    assert!(site.agent.call("get_history", json!({ "path": "/new" })).await.to_string().contains("[-/old-]"));
    site.publish(pending).await;
    site.wait_for_file("new.md", "One.\n\n2.\n").await;
}

#[tokio::test]
async fn a_stale_buffer_is_held_and_can_be_merged_with_the_publish() {
    let site = sync_pages(0).await;
    publish_and_write(&site).await;
    site.directory.write("a.md", PAGE.replace("Dogs", "Cats"));
    site.wait_for_sync_issue("Undoes a publish").await;
    site.wait_for_body("/a", "Open at ten.\n\nDogs allowed.\n").await;
    site.resolve_sync_issue("Keep Mandate's").await;
    site.wait_for_file("a.md", &PAGE.replace("nine", "ten").replace("Dogs", "Cats")).await;
    site.wait_for_sync_issue(NOTHING_HELD).await;
}

#[tokio::test]
async fn a_held_undo_can_be_taken() {
    let site = sync_pages(0).await;
    publish_and_write(&site).await;
    site.directory.write("a.md", PAGE);
    site.resolve_sync_issue("Take the folder's").await;
    site.wait_for_body("/a", "Open at nine.\n\nDogs allowed.\n").await;
}

#[tokio::test]
async fn an_edit_on_top_of_a_publish_is_not_held() {
    let site = sync_pages(0).await;
    publish_and_write(&site).await;
    site.directory.write("a.md", PAGE.replace("nine", "noon").replace("Dogs", "Cats"));
    site.wait_for_body("/a", "Open at noon.\n\nCats allowed.\n").await;
}

#[tokio::test]
async fn git_stash_is_held_for_edits_creations_and_deletions() {
    let site = sync_pages(5).await;
    site.directory.commit_all();
    site.publish(site.stage_change("delete_page", "/p0", json!({})).await).await;
    site.call_and_publish("create_page", json!({ "path": "/new", "fields": { "title": "New" } })).await;
    publish_and_write(&site).await;
    wait_until("new.md is written", async || site.directory.join("new.md").exists()).await;

    site.directory.run_git("stash --include-untracked");
    let count_holds =
        async || site.editor.get("/panel/folder").await.text().matches("Undoes a publish").count();
    wait_until("three changes are held", async || count_holds().await == 3).await;
    assert!(site.get_public_page("/p0").await.is_null() && !site.get_public_page("/new").await.is_null());
    site.directory.run_git("stash pop");
    site.wait_for_sync_issue(NOTHING_HELD).await;
}

#[tokio::test]
async fn git_can_take_back_a_publish_that_it_has_committed() {
    let site = sync_pages(5).await;
    site.directory.commit_all();
    site.publish(site.stage_change("delete_page", "/p0", json!({})).await).await;
    publish_and_write(&site).await;
    site.directory.commit_all();
    site.directory.run_git("revert --no-edit HEAD");
    site.wait_for_body("/a", "Open at nine.\n\nDogs allowed.\n").await;
    site.wait_for_body("/p0", "Open at nine.\n\nDogs allowed.\n").await;
}

#[tokio::test]
async fn an_old_publish_is_not_guarded() {
    let site = sync_pages(0).await;
    publish_and_write(&site).await;
    site.site.advance_clock(Duration::from_hours(8 * 24));
    site.directory.write("a.md", PAGE);
    site.wait_for_body("/a", "Open at nine.\n\nDogs allowed.\n").await;
}

#[tokio::test]
async fn a_page_that_is_a_symbolic_link_is_written_to_its_target() {
    let directory = TestDirectory::with_files(&[("README.md", "Old.\n")]);
    std::os::unix::fs::symlink("README.md", directory.join("index.md")).unwrap();
    let site =
        crate::tests::site::TestSite::with_config(|settings| settings.sync_dir = Some(directory.join("")))
            .await;
    let site = ImportedSite::from_parts(directory, site).await;
    site.edit_and_publish("/", json!({ "set": { "body": "New.\n" } })).await;
    site.wait_for_file("README.md", "New.\n").await;
    assert!(site.directory.join("index.md").is_symlink());
    site.wait_for_body("/README", "New.\n").await;
}

#[tokio::test]
async fn a_commit_of_another_language_does_not_unguard_a_publish() {
    let site = ImportedSite::start_with_sync(&[
        ("a.md", PAGE),
        ("a.de.md", "Alt.\n"),
        ("b.md", PAGE),
        ("b.de.md", "Alt.\n"),
    ])
    .await;
    site.directory.commit_all();
    publish_and_write(&site).await;
    site.directory.write("a.de.md", "Neu.\n");
    site.wait_for_body("/a?language=de", "Neu.\n").await;
    site.directory.run_git("commit --message translation a.de.md");
    site.directory.run_git("stash");
    site.wait_for_sync_issue("Undoes a publish").await;
}

#[tokio::test]
async fn a_stale_buffer_that_appends_where_a_publish_did_is_held_and_keeps_both() {
    let site = sync_pages(0).await;
    publish_replacement(&site, "allowed.\n", "allowed.\n\nContains nuts.\n").await;
    site.wait_for_file("a.md", &format!("{PAGE}\nContains nuts.\n")).await;
    site.directory.write("a.md", format!("{PAGE}\nFollow us online.\n"));
    site.resolve_sync_issue("Keep Mandate's").await;
    site.wait_for_file("a.md", &format!("{PAGE}\nFollow us online.\n\nContains nuts.\n")).await;
}

#[tokio::test]
async fn a_correction_of_published_text_is_not_held() {
    let site = sync_pages(0).await;
    publish_replacement(&site, "nine.", "ten on all working days.").await;
    site.wait_for_file("a.md", &PAGE.replace("nine.", "ten on all working days.")).await;
    site.directory.write("a.md", PAGE.replace("nine.", "ten on most working days."));
    site.wait_for_body("/a", "Open at ten on most working days.\n\nDogs allowed.\n").await;
}

#[tokio::test]
async fn a_revert_takes_back_the_front_matter_that_sync_wrote() {
    let site = sync_pages(0).await;
    let draft = json!({ "path": "/new", "status": "draft", "fields": { "title": "New" } });
    let staged = site.agent.call("create_page", draft).await;
    site.publish(staged.clone()).await;
    wait_until("sync has stored the status", async || {
        site.get_page_as_agent("/new").await["fields"]["draft"] == true
    })
    .await;
    site.editor
        .get(staged["review_url"].as_str().unwrap())
        .await
        .press("Revert")
        .await
        .assert_contains("Reverted.");
}

#[tokio::test]
async fn a_file_can_be_uploaded_into_a_directory_that_is_no_page() {
    let site = ImportedSite::start_with_sync(&[("a.md", PAGE), ("assets/style.css", "")]).await;
    site.call_and_publish("upload_file", json!({ "path": "/assets/menu.pdf", "base64": "JVBERi0=" })).await;
    site.wait_for_file("assets/menu.pdf", "%PDF-").await;
}
