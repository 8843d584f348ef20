//! Content through the tools, and review in the Panel.

mod blueprints;
mod bounds;
mod conflicts;
mod editing;
mod files;
mod locations;
mod merging;
mod model;
mod moving;
mod paging;
mod panel;
mod privacy;
mod publishing;
mod scheduling;
mod search;
mod site_model;
mod storage;
mod targets;

use serde_json::{Value, json};

use crate::tests::{
    site::TestSite,
    support::{
        agent::TestAgent,
        browser::{Browser, BrowserForm, BrowserPage},
    },
};

const ALL_WRITE_PERMISSIONS: &[&str] = &["content:prepare", "content:publish", "content:delete"];

/// A site with an editor, their agent, and a second connection that never writes.
struct ReviewFixture {
    site: TestSite,
    editor: Browser,
    agent: TestAgent,
    reader: TestAgent,
}

impl ReviewFixture {
    /// Publishes each `(path, body)` of `pages`, with the last path segment as the title.
    async fn with_pages(pages: &[(&str, &str)]) -> Self {
        let fixture = Self::from_site(TestSite::start().await).await;
        let mut last = None;
        for (path, body) in pages {
            last = Some(fixture.agent.create(path, body).await);
        }
        if let Some(staged) = last {
            fixture.agent.publish(&staged).await;
        }
        fixture
    }

    async fn from_site(site: TestSite) -> Self {
        let (editor, agent) = site.create_user_with_agent("editor").await;
        let reader = agent.open_connection(&editor, &[]).await;
        Self { site, editor, agent, reader }
    }

    /// Connects another agent for the editor, with separate change sets.
    async fn connect_second_agent(&self) -> TestAgent {
        self.agent.open_connection(&self.editor, ALL_WRITE_PERMISSIONS).await
    }

    /// Returns the published body of `path`.
    async fn get_published_body(&self, path: &str) -> String {
        self.reader.body(path).await
    }

    /// Whether a visitor can open `path`.
    async fn is_public(&self, path: &str) -> bool {
        self.editor.get(path).await.status == 200
    }

    async fn open_review(&self, staged: &Value) -> BrowserPage {
        self.editor.get(staged["review_url"].as_str().unwrap()).await
    }
}

/// Shorthands for the content tool calls that most tests use.
trait ContentTools {
    async fn get_page(&self, path: &str) -> Value;
    async fn body(&self, path: &str) -> String;
    async fn create(&self, path: &str, body: &str) -> Value;
    /// Returns `arguments` with `path` and the page's current revision added.
    async fn add_path_and_revision(&self, path: &str, arguments: Value) -> Value;
    async fn edit(&self, path: &str, arguments: Value) -> Value;
    async fn replace(&self, path: &str, old: &str, new: &str) -> Value;
    async fn publish(&self, staged: &Value) -> Value;
    /// Returns the paths that `find_pages` finds for `arguments`.
    async fn find(&self, arguments: Value) -> Vec<String>;
}

impl ContentTools for TestAgent {
    async fn get_page(&self, path: &str) -> Value {
        self.call("get_page", json!({ "path": path })).await
    }

    async fn body(&self, path: &str) -> String {
        self.get_page(path).await["fields"]["body"].as_str().unwrap().to_owned()
    }

    async fn create(&self, path: &str, body: &str) -> Value {
        let fields = json!({ "title": path.rsplit('/').next(), "body": body });
        self.call("create_page", json!({ "path": path, "fields": fields })).await
    }

    async fn add_path_and_revision(&self, path: &str, mut arguments: Value) -> Value {
        arguments["revision"] = self.get_page(path).await["revision"].take();
        arguments["path"] = path.into();
        arguments
    }

    async fn edit(&self, path: &str, arguments: Value) -> Value {
        self.call("edit_page", self.add_path_and_revision(path, arguments).await).await
    }

    async fn replace(&self, path: &str, old: &str, new: &str) -> Value {
        self.edit(path, build_replace_arguments(old, new)).await
    }

    async fn publish(&self, staged: &Value) -> Value {
        self.call("publish_changes", build_version_arguments(staged)).await
    }

    async fn find(&self, arguments: Value) -> Vec<String> {
        let found = self.call("find_pages", arguments).await;
        found["pages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|page| page["path"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// Returns the form of the button `label`, with only the changes at `indexes` selected.
fn select_only_changes(review: &BrowserPage, label: &str, indexes: &[usize]) -> BrowserForm {
    let items = review.attributes("[name=item]", "value");
    review
        .form(label)
        .set_all("item", &indexes.iter().map(|index| items[*index].as_str()).collect::<Vec<_>>())
}

/// Opens the page of the change at `index`.
async fn open_change(review: &BrowserPage, index: usize) -> BrowserPage {
    let item = &review.attributes("section.change", "id")[index];
    let set = review.attribute("form[action$='/publish']", "action").replace("/publish", "");
    review.browser.get(&format!("{set}/items/{item}")).await
}

fn build_replace_arguments(old: &str, new: &str) -> Value {
    json!({ "replace": [{ "field": "body", "old": old, "new": new }] })
}

fn build_set_arguments(staged: &Value) -> Value {
    json!({ "change_set": staged["change_set"] })
}

fn build_version_arguments(staged: &Value) -> Value {
    json!({ "change_set": staged["change_set"], "version": staged["version"] })
}

#[track_caller]
fn assert_text_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
