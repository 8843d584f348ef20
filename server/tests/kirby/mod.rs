//! Mandate beside a live Kirby site. The files are as Kirby 5.6.4 writes them.

mod accounts;
mod blueprints;
mod unsaved;
mod writing;

use std::ops::Deref;

use serde_json::{Value, json};

use super::{
    filesystem::support::{FileFixtures, ImportedSite, TestDirectory, wait_until},
    site::TestSite,
    support::{
        agent::{ALL_PERMISSIONS, TestAgent},
        browser::Browser,
    },
};
use crate::config::Config;

const PASSWORD: &str = "kirby password";
const PASSWORD_HASH: &str = "$2y$04$lcuczTqDRQDiUaP2pBMoze7jZ5jo.I0RIhxEXjjVlDFkHcxNcBMHa";
const OTHER_PASSWORD_HASH: &str = "$2y$04$GI4QbLgIT0w8kgTT2xGbPeOwqRaQS4zMPt2ymgdfz4zl3JnuiMnwC";

const BASE_FILES: FileFixtures = &[
    ("content/site.txt", "Title: Shop"),
    ("content/home/home.txt", "Title: Home"),
    (
        "content/1_tea/product.txt",
        "Title: Tea\n\n----\n\nPrice: 10\n\n----\n\nText: Green\n\n----\n\nUuid: teauuid",
    ),
    ("site/blueprints/site.yml", "title: Site"),
    ("site/blueprints/users/editor.yml", "title: Editor"),
];

/// A synced project with the Kirby accounts `admin` and `editor`. The editor has an agent.
struct KirbySite(ImportedSite);

impl Deref for KirbySite {
    type Target = ImportedSite;

    fn deref(&self) -> &ImportedSite {
        &self.0
    }
}

fn write_account(directory: &TestDirectory, id: &str, role: &str) {
    let credentials = format!(
        "<?php\n\nreturn [\n    'email' => '{id}@example.com',\n    'language' => 'en',\n    'name' => 'O\\'{id}',\n    'role' => '{role}'\n];"
    );
    directory.write(&format!("site/accounts/{id}/index.php"), credentials);
    directory.write(&format!("site/accounts/{id}/.htpasswd"), PASSWORD_HASH);
}

fn configure(directory: &TestDirectory) -> impl FnOnce(&mut Config) {
    |config| {
        config.sync_dir = Some(directory.join(""));
        config.project.kirby_accounts_dir = Some(directory.join("site/accounts"));
    }
}

async fn sign_in(site: &TestSite, id: &str) -> Browser {
    let browser = site.create_browser();
    let page = browser.sign_in(&format!("{id}@example.com"), PASSWORD).await;
    assert!(!page.url.path().contains("login"), "{page:?}");
    browser
}

impl KirbySite {
    /// `files` add to [`BASE_FILES`], or replace some.
    async fn start(files: FileFixtures<'_>) -> Self {
        let directory = TestDirectory::with_files(&[BASE_FILES, files].concat());
        write_account(&directory, "admin", "admin");
        write_account(&directory, "editor", "editor");
        let site = TestSite::with_config(configure(&directory)).await;
        let editor = sign_in(&site, "editor").await;
        let agent = TestAgent::connect(&editor, ALL_PERMISSIONS).await;
        Self(ImportedSite { directory, site, editor, agent })
    }

    /// Like `stage_change`, for a call that must fail. Returns its error.
    async fn expect_refusal(&self, tool: &str, path: &str, mut arguments: Value) -> String {
        arguments["path"] = json!(path);
        arguments["revision"] = self.get_page_as_agent(path).await["revision"].take();
        self.agent.call_expecting_error(tool, arguments).await
    }

    async fn wait_for_text(&self, name: &str, expected: &str) -> String {
        wait_until(&format!("{expected:?} in {name}"), async || self.directory.read(name).contains(expected))
            .await;
        self.directory.read(name)
    }
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}
