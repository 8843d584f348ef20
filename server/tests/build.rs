//! Building change sets, their previews, and the gate before publishing. A shell script stands in for the generator; the
//! outside suite runs real ones.

use std::{ops::Deref, time::Duration};

use serde_json::{Value, json};

use super::{
    filesystem::support::{FileFixtures, ImportedSite, TestDirectory, wait_until},
    site::TestSite,
    support::browser::BrowserPage,
};
use crate::config::BuildConfig;

/// It fails on a page with `BOOM`. A line `to TARGET` is a link, and `id NAME` an anchor. The home page counts the pages.
const BUILD_SCRIPT: &str = r#"
set -e
if grep -rn BOOM content; then exit 3; fi
mkdir -p public
cp static/* public
for file in content/*.md; do
  name=$(basename "$file" .md)
  mkdir -p "public/$name"
  { echo '<link rel="stylesheet" href="https://example.com/docs/site.css" integrity="x"><a href="/docs/old-fault/">x</a>'
    echo '<noscript><img src="/docs/dot.png"></noscript>'
    sed -e 's|^to \(.*\)|<a href="\1">link</a>|' -e 's|^id \(.*\)|<p id="\1">|' "$file"
    echo "<footer>Built at $(date +%s%N)</footer>"; } > "public/$name/index.html"
done
echo "<a href=/docs/old-fault/>x</a> $(ls content | wc -l) pages" > public/index.html
"#;

const PROJECT: FileFixtures = &[
    ("hugo.toml", "baseURL = 'https://example.com/docs/'"),
    ("build.sh", BUILD_SCRIPT),
    ("static/site.css", "body { background: url('/docs/dot.png') }"),
    ("static/dot.png", "PNG"),
    ("content/a.md", "---\ntitle: A\n---\nApples\n\nto /docs/b/#top-ten\n"),
    ("content/b.md", "---\ntitle: B\n---\nBerries\n\nid top-ten\n"),
];

struct BuiltSite {
    site: ImportedSite,
    /// For the workspace, and for the files by which a test and its build command signal each other.
    scratch: TestDirectory,
}

impl Deref for BuiltSite {
    type Target = ImportedSite;

    fn deref(&self) -> &ImportedSite {
        &self.site
    }
}

impl BuiltSite {
    async fn start() -> Self {
        Self::with_command("sh build.sh", &[], |_| ()).await
    }

    /// In `command`, `SCRATCH` stands for the path of the scratch directory.
    async fn with_command(
        command: &str,
        files: FileFixtures<'_>,
        configure: impl FnOnce(&mut BuildConfig),
    ) -> Self {
        let directory = TestDirectory::with_files(&[PROJECT, files].concat());
        let scratch = TestDirectory::with_files(&[]);
        let mut build = BuildConfig::new(command.replace("SCRATCH", scratch.path()));
        build.temporary_directory = scratch.join("");
        configure(&mut build);
        let site = TestSite::with_config(|config| {
            config.sync_dir = Some(directory.join(""));
            config.build = Some(build);
        })
        .await;
        Self { site: ImportedSite::from_parts(directory, site).await, scratch }
    }

    /// Each build waits while the scratch file `hold` exists.
    async fn start_held() -> Self {
        let site =
            Self::with_command("while [ -e SCRATCH/hold ]; do sleep 0.05; done; sh build.sh", &[], |_| ())
                .await;
        site.scratch.write("hold", "");
        site
    }

    async fn replace(&self, path: &str, old: &str, new: &str) -> Value {
        self.stage_change(
            "edit_page",
            path,
            json!({ "replace": [{ "field": "body", "old": old, "new": new }] }),
        )
        .await
    }

    async fn check(&self, staged: &Value) -> Value {
        self.agent.call("check_changes", json!({ "change_set": staged["change_set"] })).await["build"].take()
    }

    async fn open_review(&self, staged: &Value) -> BrowserPage {
        self.editor.get(staged["review_url"].as_str().unwrap()).await
    }

    async fn wait_for_review_text(&self, staged: &Value, expected: &str) -> BrowserPage {
        wait_until(expected, async || self.open_review(staged).await.text().contains(expected)).await;
        self.open_review(staged).await
    }

    async fn wait_until_written(&self, name: &str, expected: &str) {
        wait_until(expected, async || self.directory.read(name).contains(expected)).await;
    }
}

fn build_publish_arguments(staged: &Value) -> Value {
    json!({ "change_set": staged["change_set"], "version": staged["version"] })
}

#[tokio::test]
async fn without_a_command_nothing_is_built() {
    let site = ImportedSite::start_with_sync(PROJECT).await;
    site.stage_change("edit_page", "/a", json!({ "set": { "title": "New" } })).await;
    assert_eq!(site.agent.call("check_changes", json!({})).await["build"]["state"], "off");
}

#[tokio::test]
async fn a_timestamp_is_no_change() {
    let site = BuiltSite::start().await;
    for word in ["Apricots", "Avocados"] {
        let staged = site.stage_change("edit_page", "/a", json!({ "set": { "title": word } })).await;
        let build = site.check(&staged).await;
        assert_eq!(build["state"], "passed", "{build}");
        assert_eq!([&build["changed_urls"], &build["broken_links"]], [&json!(["/docs/a/"]), &json!([])]);
    }
    assert!(!site.directory.join("public").exists());
}

#[tokio::test]
async fn a_page_that_changes_without_its_source_is_pointed_out() {
    let site = BuiltSite::start().await;
    let staged = site
        .agent
        .call("create_page", json!({ "path": "/c", "status": "listed", "fields": { "title": "C" } }))
        .await;
    let build = site.check(&staged).await;
    assert_eq!(build["changed_urls"], json!(["/docs/c/", "/docs/"]));
    assert_eq!(build["untouched_urls"], json!(["/docs/"]));
    assert_eq!(build["broken_links"], json!([]));
    site.open_review(&staged).await.assert_contains("Changed, though their source is not: 1 page");
}

#[tokio::test]
async fn newly_broken_links_are_found_on_any_page() {
    let site = BuiltSite::start().await;
    let lost_anchor = json!({ "page": "/docs/a/", "target": "/docs/b/#top-ten" });
    let staged = site.replace("/b", "id top-ten", "to ../nowhere/").await;
    assert_eq!(
        site.check(&staged).await["broken_links"],
        json!([lost_anchor, { "page": "/docs/b/", "target": "/docs/nowhere/" }])
    );
    let build = site.check(&site.stage_change("delete_page", "/b", json!({})).await).await;
    assert_eq!(
        [&build["removed_urls"], &build["broken_links"]],
        [&json!(["/docs/b/"]), &json!([lost_anchor])]
    );
}

#[tokio::test]
async fn a_failing_result_is_published_only_after_its_repair() {
    let site = BuiltSite::start().await;
    let staged = site.replace("/a", "Apples", "BOOM").await;
    let build = site.check(&staged).await;
    assert_eq!(build["log"], "content/a.md:4:BOOM\nThe build ended with exit status: 3.");
    assert!(
        site.agent
            .call_expecting_error("publish_changes", build_publish_arguments(&staged))
            .await
            .contains("fails to build")
    );
    let review = site.open_review(&staged).await;
    review.assert_not_contains("Override").press("Publish").await.assert_contains("Nothing was published");

    let staged = site.replace("/a", "BOOM", "Apricots").await;
    site.check(&staged).await;
    assert_eq!(
        site.agent.call("publish_changes", build_publish_arguments(&staged)).await["state"],
        "published"
    );
}

#[tokio::test]
async fn an_approval_waits_for_the_build() {
    let site = BuiltSite::start_held().await;
    let staged = site.replace("/a", "Apples", "Apricots").await;
    site.open_review(&staged).await.press("Publish").await.assert_contains("goes live when the build passes");
    assert!(site.directory.read("content/a.md").contains("Apples"));
    site.scratch.remove("hold");
    site.wait_until_written("content/a.md", "Apricots").await;
    let published = site.wait_for_review_text(&staged, "Written").await;

    site.scratch.write("hold", "");
    published.press("Revert").await.assert_contains("goes live when the build passes");
    site.scratch.remove("hold");
    site.wait_until_written("content/a.md", "Apples").await;
}

#[tokio::test]
async fn an_agents_approval_ends_with_its_connection() {
    let site = BuiltSite::start_held().await;
    let staged = site.replace("/a", "Apples", "Apricots").await;
    let approved = site.agent.call("publish_changes", build_publish_arguments(&staged)).await;
    assert_eq!([&approved["state"], &approved["waiting_for_build"]], [&json!("open"), &json!(true)]);
    site.editor.get("/panel/agents").await.press("Revoke").await;
    site.scratch.remove("hold");
    site.wait_for_review_text(&staged, "The approved publish did not happen. The connection").await;
}

#[tokio::test]
async fn a_schedule_publishes_no_failing_result() {
    let site = BuiltSite::start().await;
    let staged = site.replace("/a", "Apples", "BOOM").await;
    let tomorrow = jiff::Timestamp::from(site.site.site.site.now() + Duration::from_hours(24))
        .strftime("%Y-%m-%dT%H:%M")
        .to_string();
    site.open_review(&staged)
        .await
        .form("Schedule")
        .set("at", &tomorrow)
        .set("time_zone", "UTC")
        .submit()
        .await
        .assert_contains("Scheduled.");
    site.site.site.advance_clock(Duration::from_hours(25));
    site.wait_for_review_text(&staged, "The scheduled publish did not happen").await;
}

#[tokio::test]
async fn a_part_of_a_passed_set_needs_its_own_build() {
    let site = BuiltSite::with_command(
        "! grep -q Apricots content/a.md || grep Blueberries content/b.md && sh build.sh",
        &[],
        |_| (),
    )
    .await;
    site.replace("/a", "Apples", "Apricots").await;
    let staged = site.replace("/b", "Berries", "Blueberries").await;
    assert_eq!(site.check(&staged).await["state"], "passed");
    let review = site.open_review(&staged).await;
    let first_item = review.attributes("input[name=item]", "value").remove(0);
    review.form("Publish").set_all("item", &[&first_item]).submit().await.assert_contains("Approved.");
    site.wait_for_review_text(&staged, "The approved publish did not happen").await;
}

#[tokio::test]
async fn a_passed_build_does_not_count_after_the_project_has_changed() {
    let site = BuiltSite::start().await;
    let staged = site.replace("/a", "Apples", "Apricots").await;
    assert_eq!(site.check(&staged).await["state"], "passed");
    site.directory.write("build.sh", BUILD_SCRIPT.replace("BOOM", "Apricots"));
    assert_eq!(site.agent.call("publish_changes", build_publish_arguments(&staged)).await["state"], "open");
    site.wait_for_review_text(&staged, "The approved publish did not happen").await;
}

#[tokio::test]
async fn a_build_during_which_the_project_changed_is_repeated() {
    let command = "if grep -q Apricots content/a.md; then touch SCRATCH/started; \
                   while [ -e SCRATCH/hold ]; do sleep 0.05; done; fi; sh build.sh";
    let site = BuiltSite::with_command(command, &[], |_| ()).await;
    site.scratch.write("hold", "");
    let staged = site.replace("/a", "Apples", "Apricots").await;
    site.agent.call("publish_changes", build_publish_arguments(&staged)).await;
    wait_until("the build starts", async || site.scratch.join("started").exists()).await;
    site.directory.write("build.sh", BUILD_SCRIPT.replace("BOOM", "Apricots"));
    site.scratch.remove("hold");
    site.wait_for_review_text(&staged, "The approved publish did not happen").await;
}

#[tokio::test]
async fn an_approval_ends_if_a_project_file_never_stops_changing() {
    let site = BuiltSite::with_command(
        "root=$(cat SCRATCH/project) && date +%N > $root/counter.txt; sh build.sh",
        &[],
        |_| (),
    )
    .await;
    site.scratch.write("project", site.directory.path());
    let staged = site.replace("/a", "Apples", "Apricots").await;
    site.agent.call("publish_changes", build_publish_arguments(&staged)).await;
    site.site.site.advance_clock(Duration::from_mins(16));
    site.wait_for_review_text(&staged, "since counter.txt in the project changes").await;
}

#[tokio::test]
async fn a_person_can_override_only_if_the_published_site_fails_too() {
    let site = BuiltSite::with_command("sh build.sh", &[("content/c.md", "BOOM")], |_| ()).await;
    let staged = site.replace("/a", "Apples", "Apricots").await;
    assert_eq!(site.check(&staged).await["published_site_fails"], true);
    assert!(
        site.agent
            .call_expecting_error("publish_changes", build_publish_arguments(&staged))
            .await
            .contains("fails too")
    );
    site.open_review(&staged).await.press("Override and publish").await.assert_contains("Published 1 change");
    site.editor.get("/panel/audit").await.assert_contains("changes.override_build");

    let repair = site.replace("/c", "BOOM", "Calm").await;
    assert_eq!(site.check(&repair).await["state"], "passed");
}

#[tokio::test]
async fn the_newest_version_stops_the_build_of_an_older_one() {
    let site = BuiltSite::with_command(
        "if grep -q Slow content/a.md; then touch SCRATCH/started; sleep 600; fi; sh build.sh",
        &[],
        |_| (),
    )
    .await;
    site.open_review(&site.replace("/a", "Apples", "Slow").await).await;
    wait_until("the slow build starts", async || site.scratch.join("started").exists()).await;
    assert_eq!(site.check(&site.replace("/a", "Slow", "Quick").await).await["state"], "passed");
}

#[tokio::test]
async fn a_build_sees_no_secret_and_cannot_change_the_project() {
    let command = "ls -A; env; git config --list; git log --format=%s; echo more >> content/b.md; cat content/b.md; touch leftover; sh build.sh";
    let site = BuiltSite::with_command(command, &[(".env", "A=1")], |_| ()).await;
    site.directory.commit_all();
    site.directory.run_git("remote add origin https://user:token@example.com/site.git");
    let log = site.check(&site.replace("/a", "Apples", "Apricots").await).await["log"].to_string();
    for absent in [".env", "CARGO", "token", "leftover", "more\\nmore"] {
        assert!(!log.contains(absent), "{absent}: {log}");
    }
    assert!(log.contains("hugo.toml"), "{log}");
    assert!(!site.directory.read("content/b.md").contains("more"));
}

#[tokio::test]
async fn a_build_past_a_limit_is_killed_with_its_children() {
    let command = "case $(cat content/a.md) in
        *Slow*) (while :; do touch SCRATCH/alive; sleep 0.05; done) & yes;;
        *Large*) head -c 3000000 /dev/zero > large; sleep 600;;
        *Nothing*) ;;
        *) sh build.sh;; esac";
    let site = BuiltSite::with_command(command, &[], |build| {
        build.timeout = Duration::from_secs(3);
        build.max_disk_bytes = 1 << 20;
    })
    .await;
    for (word, expected) in [
        ("Slow", "timed out after 3s"),
        ("Large", "wrote more than 1 MiB"),
        ("Nothing", "wrote no directory public"),
    ] {
        let build = site
            .check(&site.stage_change("edit_page", "/a", json!({ "set": { "title": word } })).await)
            .await;
        let log = build["log"].as_str().unwrap();
        assert!(build["state"] == "failed" && log.contains(expected) && log.len() < 7000, "{word}: {log}");
        if word == "Slow" {
            site.scratch.remove("alive");
        }
    }
    assert!(!site.scratch.join("alive").exists());
}

#[tokio::test]
async fn a_preview_keeps_its_links_and_runs_no_script() {
    let site = BuiltSite::start().await;
    let staged = site.replace("/a", "Apples", "Apricots").await;
    let url = site.check(&staged).await["preview_url"].as_str().unwrap().to_owned();
    let page = site.open_review(&staged).await.follow("Preview").await;
    assert_eq!(page.url.as_str(), url);
    assert!(page.assert_contains("Apricots").header("content-security-policy").contains("script-src 'none'"));
    page.follow("link").await.assert_contains("Berries");
    page.assert_not_contains("\"/docs/dot.png");
    let stylesheet = site.editor.get(&page.attribute("link:not([integrity])", "href")).await;
    let picture = stylesheet.body.split('\'').nth(1).unwrap();
    assert_eq!(site.editor.get(picture).await.body, "PNG");

    assert_eq!(site.site.site.create_browser().get(picture).await.url.path(), "/panel/login");
    site.site.site.create_user("author").await.get(picture).await.assert_status(404);
    site.editor.get(&url.replace("/a/", "/..%2F..%2Flock")).await.assert_status(404);
}

#[tokio::test]
async fn a_preview_shows_only_the_current_version_of_an_open_set() {
    let site = BuiltSite::start_held().await;
    site.scratch.remove("hold");
    let staged = site.replace("/a", "Apples", "Apricots").await;
    let url = site.check(&staged).await["preview_url"].as_str().unwrap().to_owned();
    site.scratch.write("hold", "");
    site.replace("/a", "Apricots", "Avocados").await;
    site.editor.get(&url).await.assert_status(409);
    site.scratch.remove("hold");
    site.agent.call("discard_changes", json!({})).await;
    site.editor.get(&url).await.assert_status(404);
    let has_preview = || {
        site.scratch.list_names().iter().any(|name| name.ends_with(staged["change_set"].as_str().unwrap()))
    };
    wait_until("the preview is removed", async || !has_preview()).await;
}

#[tokio::test]
async fn a_report_has_no_hidden_field_for_an_agent() {
    let files = [("content/c.md", "---\nmemo: Launch in May\n---\nCherries")];
    let command = "cat content/c.md; sed -i 's/MEMO/launch%20in-may/' content/a.md; sh build.sh";
    let site = BuiltSite::with_command(command, &files, |_| ()).await;
    let blueprints = TestDirectory::with_files(&[("pages/default.yml", "fields: {memo: {type: hidden}}")]);
    site.import(&["--blueprints", blueprints.path()]).unwrap();
    let build = site.check(&site.replace("/a", "Apples", "to /docs/MEMO\n\nto /docs/typo").await).await;
    assert_eq!(build["log"], "---\nmemo: [hidden]\n---\nCherries");
    assert_eq!([0, 1].map(|index| &build["broken_links"][index]["target"]), ["[hidden]", "/docs/typo"]);
}

#[tokio::test]
async fn check_names_a_missing_command() {
    let site = ImportedSite::start_with_sync(PROJECT).await;
    let settings =
        [("MANDATE_SYNC_DIR", site.directory.path()), ("MANDATE_BUILD_COMMAND", "no-such-generator build")];
    let output = site.site.db.command().arg("check").envs(settings).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        report.lines().any(|line| line.starts_with("FAULT  build") && line.contains("no-such-generator")),
        "{report}"
    );
}
