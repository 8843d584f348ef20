//! Kirby's autosave, Save, Discard and lock, between and during Mandate's operations.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use super::*;

const SAVED: &str = "content/1_tea/product.txt";
const UNSAVED: &str = "content/1_tea/_changes/product.txt";
const LOCK_LINES: &str = "\n\n----\n\nLock: admin";

impl KirbySite {
    /// Writes the page with `text`, as an autosave of `minutes` ago. It also has a blank field that the saved page lacks.
    fn autosave(&self, text: &str, minutes: u64) {
        let saved = self.directory.read(SAVED).replace("Green", text);
        let temporary = "content/1_tea/_changes/.new";
        self.directory.write(temporary, format!("{saved}\n\n----\n\nTags: {LOCK_LINES}"));
        let modified = SystemTime::now() - Duration::from_mins(minutes);
        File::open(self.directory.join(temporary)).unwrap().set_modified(modified).unwrap();
        fs::rename(self.directory.join(temporary), self.directory.join(UNSAVED)).unwrap();
    }

    fn save(&self) {
        self.directory.write(SAVED, self.directory.read(UNSAVED).replace(LOCK_LINES, ""));
        self.discard();
    }

    fn discard(&self) {
        fs::remove_dir_all(self.directory.join("content/1_tea/_changes")).unwrap();
    }

    async fn wait_for_unsaved(&self, expected: &str) {
        wait_until(expected, async || {
            self.get_page_as_agent("/tea").await["unsaved_changes"].to_string().contains(expected)
        })
        .await;
    }

    async fn expect_publish_refusal(&self, staged: &Value) -> String {
        let arguments = json!({ "change_set": staged["change_set"], "version": staged["version"] });
        self.agent.call_expecting_error("publish_changes", arguments).await
    }
}

#[tokio::test]
async fn autosaves_are_shown_and_open_no_change_set() {
    let site = KirbySite::start(&[]).await;
    for text in ["Bl", "Black"] {
        site.autosave(text, 0);
        site.wait_for_unsaved(&format!("{{+{text}+}}")).await;
    }
    site.wait_for_unsaved("O'admin (admin@example.com) is editing /tea").await;
    assert_eq!(site.get_page_as_agent("/tea").await["fields"]["text"], "Green");
    site.editor.get("/panel").await.assert_not_contains("Unsaved");
    site.discard();
    site.wait_for_unsaved("null").await;
}

#[tokio::test]
async fn unsaved_text_in_a_hidden_field_is_not_shown() {
    let site = KirbySite::start(&[(
        "site/blueprints/pages/product.yml",
        "fields: {text: {type: text, copilot: false}}",
    )])
    .await;
    site.autosave("Black", 0);
    site.wait_for_unsaved("is editing").await;
    assert!(!site.get_page_as_agent("/tea").await.to_string().contains("Black"));
}

#[tokio::test]
async fn constant_typing_does_not_delay_other_pages() {
    let site = KirbySite::start(&[]).await;
    site.directory.write("content/home/home.txt", "Title: Welcome");
    let has_arrived = async || {
        site.autosave("Black", 0);
        site.get_page_as_agent("/home").await["fields"]["title"] == "Welcome"
    };
    wait_until("the saved page arrives", has_arrived).await;
}

#[tokio::test]
async fn a_locked_page_is_published_only_after_its_save() {
    let site = KirbySite::start(&[]).await;
    site.autosave("Black", 0);
    site.wait_for_unsaved("is editing").await;
    let staged = site.stage_change("edit_page", "/tea", json!({ "set": { "price": 20 } })).await;
    assert_contains(&site.expect_publish_refusal(&staged).await, "admin@example.com");
    site.editor
        .get(staged["review_url"].as_str().unwrap())
        .await
        .assert_contains("admin@example.com) is editing");

    site.save();
    wait_until("the save arrives", async || {
        site.get_page_as_agent("/tea").await["fields"]["text"] == "Black"
    })
    .await;
    site.editor.get(staged["review_url"].as_str().unwrap()).await.press("Publish").await;
    assert_contains(&site.wait_for_text(SAVED, "Price: 20").await, "Text: Black");
}

#[tokio::test]
async fn a_lock_that_sync_has_not_seen_stops_the_write() {
    let page = "Title: Tea\n\n----\n\nText: Green and cheap at 10";
    let ImportedSite { directory, site, editor, agent } = KirbySite::start(&[(SAVED, page)]).await.0;
    let idle_node = site
        .start_node(|config| config.project.kirby_accounts_dir = Some(directory.join("site/accounts")))
        .await;
    site.stop().await;
    let agent = TestAgent { base: idle_node.url.clone(), ..agent };
    let site = KirbySite(ImportedSite { directory, site: idle_node, editor, agent });
    site.edit_and_publish("/tea", json!({ "set": { "text": "Green and cheap at 20" } })).await;
    site.autosave("Black", 0);

    let syncing_node = site.site.start_node(configure(&site.directory)).await;
    sign_in(&syncing_node, "admin")
        .await
        .get("/panel/folder")
        .await
        .assert_contains("admin@example.com) is editing");
    assert_eq!(site.directory.read(SAVED), page);
    site.save();
    site.wait_for_text(SAVED, "Black and cheap at 20").await;
}

#[tokio::test]
async fn a_publish_is_merged_into_unsaved_changes_without_renewing_their_lock() {
    let site = KirbySite::start(&[]).await;
    site.autosave("Black", 11);
    let get_modified = || fs::metadata(site.directory.join(UNSAVED)).unwrap().modified().unwrap();
    let modified = get_modified();
    site.edit_and_publish("/tea", json!({ "set": { "price": 20, "tags": "hot" } })).await;
    assert_contains(&site.wait_for_text(SAVED, "Price: 20").await, "Text: Green");
    let expected = "Title: Tea\n\n----\n\nPrice: 20\n\n----\n\nText: Black\n\n----\n\nUuid: teauuid\n\n----\n\nTags: hot";
    assert_eq!(site.directory.read(UNSAVED), format!("{expected}{LOCK_LINES}"));
    assert_eq!(get_modified(), modified);
}

#[tokio::test]
async fn a_publish_that_would_lose_unsaved_changes_is_refused() {
    let site = KirbySite::start(&[]).await;
    site.autosave("Black", 11);
    site.wait_for_unsaved("has unsaved changes").await;
    let staged = site.stage_change("edit_page", "/tea", json!({ "set": { "text": "White" } })).await;
    assert_contains(&site.expect_publish_refusal(&staged).await, "overlap with this change in text");
    let staged = site.stage_change("delete_page", "/tea", json!({})).await;
    assert_contains(&site.expect_publish_refusal(&staged).await, "which this would delete");
}

#[tokio::test]
async fn unsaved_changes_follow_a_move_and_a_new_template() {
    let site = KirbySite::start(&[
        ("site/blueprints/pages/product.yml", "options: {changeTemplate: [drink]}"),
        ("site/blueprints/pages/drink.yml", "title: Drink"),
    ])
    .await;
    site.autosave("Black", 11);
    site.stage_change("edit_page", "/tea", json!({ "template": "drink" })).await;
    site.publish(site.stage_change("move_page", "/tea", json!({ "to": "/chai" })).await).await;
    site.wait_for_text("content/1_chai/drink.txt", "Green").await;
    assert_contains(&site.directory.read("content/1_chai/_changes/drink.txt"), "Black");
    assert!(!site.directory.join("content/1_chai/_changes/product.txt").exists());
}
