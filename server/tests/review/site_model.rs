//! Random work by several users, reviewed in every way. After each step, the site must be what the
//! last review showed, and visitors must see nothing that is hidden.

use std::{collections::BTreeMap, time::Duration};

use super::*;
use crate::tests::support::{host::wait_until_some, random::Random};

const STEP_COUNT: usize = 150;
const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug, PartialEq)]
struct ItemState {
    path: String,
    /// Empty for a file.
    status: String,
    body: String,
}

/// Keyed by title, which is unique and immutable. A file's key is its name.
type SiteSnapshot = BTreeMap<String, ItemState>;

async fn take_snapshot(agent: &TestAgent, change_set: &Value) -> SiteSnapshot {
    let arguments = json!({ "limit": 100, "change_set": change_set });
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut snapshot = SiteSnapshot::new();
    for (tool, list) in [("find_pages", "pages"), ("find_files", "files")] {
        for hit in agent.call(tool, arguments.clone()).await[list].as_array().unwrap() {
            let path = text(&hit["path"]);
            let title = hit["title"].as_str().unwrap_or(path.rsplit('/').next().unwrap()).to_owned();
            snapshot
                .insert(title, ItemState { path, status: text(&hit["status"]), body: text(&hit["snippet"]) });
        }
    }
    snapshot
}

/// Returns the items of `snapshot` that are visible to visitors.
fn retain_public(snapshot: &SiteSnapshot) -> SiteSnapshot {
    let is_hidden = |item: &ItemState| {
        let mut drafts = snapshot.values().filter(|other| other.status == "draft");
        drafts.any(|draft| format!("{}/", item.path).starts_with(&format!("{}/", draft.path)))
    };
    snapshot.clone().into_iter().filter(|(_, item)| !is_hidden(item)).collect()
}

struct ReviewSimulation {
    fixture: ReviewFixture,
    authors: Vec<TestAgent>,
    visitor: TestAgent,
    random: Random,
    published: SiteSnapshot,
    /// How often each kind of step took effect.
    counts: BTreeMap<&'static str, usize>,
}

impl ReviewSimulation {
    async fn start(seed: u64) -> Self {
        let fixture =
            ReviewFixture::from_site(TestSite::with_config(|settings| settings.http_public = true).await)
                .await;
        let mut authors = vec![fixture.agent.clone()];
        for name in ["second", "third"] {
            authors.push(
                TestAgent::connect(
                    &fixture.site.create_named_user(name, "editor").await,
                    ALL_WRITE_PERMISSIONS,
                )
                .await,
            );
        }
        let visitor = TestAgent::with_client_id(&fixture.site.url, "");
        Self {
            fixture,
            authors,
            visitor,
            random: Random::new(seed),
            published: SiteSnapshot::new(),
            counts: BTreeMap::new(),
        }
    }

    fn count_step(&mut self, kind: &'static str) {
        *self.counts.entry(kind).or_default() += 1;
    }

    /// Tries one write in the author's set. Many are refused, such as a move onto a taken path.
    async fn stage_change(&mut self, author: &TestAgent, change_set: &Value, step: usize) {
        let view = take_snapshot(author, change_set).await;
        let pages: Vec<_> =
            view.values().filter(|item| !item.status.is_empty()).map(|item| item.path.as_str()).collect();
        let page = self.random.choose(&pages).copied().unwrap_or_default();
        let parent =
            self.random.choose(&pages).copied().filter(|path| path.len() < 6 && self.random.is_one_in(2));
        let new_path = format!("{}/{}", parent.unwrap_or_default(), self.random.choose(&NAMES).unwrap());
        let status = if self.random.is_one_in(2) { "draft" } else { "listed" };
        let body = format!("v{step} [link]({})", self.random.choose(&pages).unwrap_or(&"/"));
        let (kind, tool, mut arguments) = match if pages.is_empty() { 0 } else { self.random.below(9) } {
            0..3 => (
                "create",
                "create_page",
                json!({ "path": new_path, "status": status, "fields": { "title": format!("p{step}"), "body": body } }),
            ),
            3 | 4 => ("edit", "edit_page", json!({ "path": page, "set": { "body": body } })),
            5 => ("draft", "edit_page", json!({ "path": page, "status": status })),
            6 => ("move", "move_page", json!({ "path": page, "to": new_path })),
            7 => (
                "upload",
                "upload_file",
                json!({ "path": format!("{page}/f{step}.pdf"), "base64": "JVBERi0=" }),
            ),
            _ => ("delete", "delete_page", json!({ "path": page, "with_children": true })),
        };
        if matches!(tool, "edit_page" | "delete_page") {
            arguments["revision"] =
                author.call("get_page", json!({ "path": page, "change_set": change_set })).await["revision"]
                    .take();
        }
        arguments["change_set"] = change_set.clone();
        let result = author.try_call(tool, arguments).await.body["result"].take();
        assert_ne!(result["content"][0]["text"], "Tool execution failed.");
        if result["isError"] != true {
            self.count_step(kind);
        }
    }

    async fn review_set(&mut self, author: &TestAgent, summary: &Value) {
        let review = self.fixture.open_review(summary).await;
        let change_count = review.texts("section.change").len();
        if change_count == 0 {
            return;
        }
        if let Some(index) =
            review.texts("section.change").iter().position(|text| text.contains("Settle the"))
        {
            let page = open_change(&review, index).await;
            let mut form = page.form("Settle");
            for name in page.attributes("[type=radio][value=ours]", "name") {
                form = form.set(&name, self.random.choose(&["ours", "theirs"]).unwrap());
            }
            form.submit().await.assert_contains("Conflict settled");
            return self.count_step("resolve");
        }
        match self.random.below(8) {
            0 | 1 => {
                let page = open_change(&review, self.random.below(change_count)).await;
                if page.press("Leave out").await.status == 200 {
                    self.count_step("leave out");
                }
            }
            2 => {
                review.press("Discard").await.press("Reopen").await.assert_status(200);
                self.count_step("reopen");
            }
            _ => self.publish_set(author, summary, review).await,
        }
    }

    async fn publish_set(&mut self, author: &TestAgent, summary: &Value, review: BrowserPage) {
        let titles = review.texts("section.change h2 strong");
        let is_partial = titles.len() > 1 && self.random.is_one_in(2);
        let ticked: Vec<_> = (0..titles.len()).filter(|_| !is_partial || !self.random.is_one_in(3)).collect();
        let has_ticks = !review.texts("[name=item]").is_empty();
        let review = if has_ticks {
            select_only_changes(&review, "Save selection", &ticked).submit().await
        } else {
            review
        };

        let view = take_snapshot(author, &summary["change_set"]).await;
        let mut expected = self.published.clone();
        for index in &ticked {
            match view.get(&titles[*index]) {
                Some(item) => expected.insert(titles[*index].clone(), item.clone()),
                None => expected.remove(&titles[*index]),
            };
        }
        let is_scheduled = self.random.is_one_in(6);
        let response = if is_scheduled {
            self.publish_by_schedule(&review).await
        } else {
            review.press("Publish").await
        };
        if response.status != 200 {
            assert!(matches!(response.status, 400 | 409), "{response:?}");
            if self.random.is_one_in(3) {
                review.press("Discard").await;
            }
            return;
        }
        self.count_step(if ticked.len() < titles.len() { "publish in part" } else { "publish" });

        let warnings = review.texts("section.change .notice").join(" ");
        let was_public = retain_public(&self.published);
        for (title, item) in retain_public(&expected) {
            let was_hidden = self.published.contains_key(&title) && !was_public.contains_key(&title);
            assert!(
                !was_hidden || warnings.contains("Becomes visible") && warnings.contains(&item.path),
                "{title}: {review:?}"
            );
        }
        let before = std::mem::replace(&mut self.published, expected);
        self.check_site().await;
        if self.random.is_one_in(5) {
            let inbox = self.fixture.editor.get("/panel/changes?state=published").await;
            self.fixture
                .editor
                .get(&inbox.attribute("tbody a", "href"))
                .await
                .press("Revert")
                .await
                .assert_contains("Reverted.");
            self.published = before;
            self.count_step("revert");
        }
    }

    async fn publish_by_schedule(&mut self, review: &BrowserPage) -> BrowserPage {
        let time = jiff::Timestamp::from(self.fixture.site.site.now()) + Duration::from_mins(2);
        let response =
            review.form("Schedule").set("at", &time.strftime("%Y-%m-%dT%H:%M").to_string()).submit().await;
        if response.status == 200 {
            self.fixture.site.advance_clock(Duration::from_mins(2));
            let is_due =
                async || self.fixture.editor.get("/panel/changes").await.text().contains("Scheduled for");
            wait_until_some(async || (!is_due().await).then_some(())).await;
            self.count_step("schedule");
        }
        response
    }

    async fn check_site(&self) {
        assert_eq!(take_snapshot(&self.fixture.reader, &Value::Null).await, self.published);
        assert_eq!(take_snapshot(&self.visitor, &Value::Null).await, retain_public(&self.published));
        for item in self.published.values() {
            let (parent, _) = item.path.rsplit_once('/').unwrap();
            assert!(
                parent.is_empty() || self.published.values().any(|page| page.path == parent),
                "{item:?} is an orphan"
            );
            assert_eq!(
                self.published.values().filter(|other| other.path == item.path).count(),
                1,
                "{item:?}"
            );
        }
    }

    async fn run(mut self) -> BTreeMap<&'static str, usize> {
        for step in 0..STEP_COUNT {
            let author = self.random.choose(&self.authors).unwrap().clone();
            let open_set = author.call("get_changes", json!({})).await["change_sets"][0].clone();
            if !open_set.is_null() && self.random.is_one_in(2) {
                self.review_set(&author, &open_set).await;
            } else {
                self.stage_change(&author, &open_set["change_set"], step).await;
            }
            self.check_site().await;
        }
        self.counts
    }
}

#[tokio::test]
async fn the_site_is_always_what_the_last_review_showed() {
    let mut kinds = std::collections::BTreeSet::new();
    for seed in crate::tests::support::random::list_seeds(3) {
        println!("seed {seed}");
        kinds.extend(ReviewSimulation::start(seed).await.run().await.into_keys());
    }
    let expected = [
        "create",
        "delete",
        "draft",
        "edit",
        "leave out",
        "move",
        "publish",
        "publish in part",
        "reopen",
        "resolve",
        "revert",
        "schedule",
        "upload",
    ];
    assert_eq!(Vec::from_iter(kinds), expected);
}
