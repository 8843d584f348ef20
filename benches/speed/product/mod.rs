//! Times what people and agents do with `mandate serve`, one request at a time, on a small site and
//! on one with ten times the pages and the history. `MANDATE_TEST_POSTGRES` moves it to PostgreSQL.

mod access;
mod generated;
pub mod times;

use std::{
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use self::{generated::generate_text, times::Timings};
use crate::{
    servers::{CALLS_PER_MINUTE, USER, publish_change_set},
    support::{agent::TestAgent, browser::Browser, database::TestDb, process::ServerProcess},
};

const REPEAT_COUNT: usize = 31;
/// How often each page has been changed since its import.
const EDITIONS: usize = 9;
const PAGES: [&str; 13] = [
    "/panel/changes",
    "/panel/pages",
    "/panel/pages?q=n500",
    "/panel/pages/edit?path=/s50/p500",
    "/panel/pages/history?path=/s50/p500",
    "/panel/audit",
    "/panel/agents",
    "/panel/users",
    "/panel/roles",
    "/panel/account",
    "/api/pages/s50/p500",
    "/s50/p500",
    "/",
];
const PICTURE: &[u8] = include_bytes!("../../../examples/conformance/pixel.png");

pub async fn run_product_benchmarks(real_sites: &[PathBuf]) {
    if real_sites.is_empty() {
        return compare_site_sizes().await;
    }
    for directory in real_sites {
        let mut site = BenchmarkSite::serve(TestDb::new(), &directory.canonicalize().unwrap()).await;
        for _ in 0..3 {
            site.times
                .measure_call(&site.agent, "find_pages", "for \"the\"", json!({ "query": "the" }))
                .await;
            site.measure_bulk_replace(json!({ "find": "the", "replace": "ye", "whole_word": true })).await;
        }
        println!("\n| {} | Milliseconds |\n|---|--:|", directory.display());
        site.times.into_medians().for_each(|(name, time)| println!("| {name} | {time:.1} |"));
    }
}

/// Alternates between the two sites, so that background load affects both equally.
async fn compare_site_sizes() {
    let mut sites = [BenchmarkSite::generated(1_000).await, BenchmarkSite::generated(10_000).await];
    for round in 0..REPEAT_COUNT {
        for BenchmarkSite { editor, agent, times, .. } in &mut sites {
            measure_reads(agent, times).await;
            for path in PAGES {
                times.measure(&format!("`GET {path}`"), editor.get(path)).await.assert_status(200);
            }
            measure_writes(editor, agent, times, round).await;
        }
    }
    for _ in 0..5 {
        for site in &mut sites {
            site.measure_bulk_replace(json!({ "find": "needle", "replace": "thread" })).await;
            access::measure_oauth(&site.server, &mut site.times).await;
            access::measure_commands(&site.db, &site.server, &mut site.times).await;
        }
    }
    for BenchmarkSite { db, times, .. } in &mut sites {
        let backup = db.dir().join("backup.db").display().to_string();
        times.measure_command(db.command(), "backup", &[&backup]).await;
        let empty = TestDb::new();
        times.measure_command(empty.command(), "restore", &[&backup]).await;
    }
    println!("| Milliseconds | 1,000 pages | 10,000 pages | Ratio |\n|---|--:|--:|--:|");
    let [small, large] = sites.map(|site| site.times.into_medians());
    for ((name, small), (_, large)) in small.zip(large) {
        println!("| {name} | {small:.2} | {large:.2} | {:.1} |", large / small);
    }
}

struct BenchmarkSite {
    server: ServerProcess,
    db: TestDb,
    editor: Browser,
    agent: TestAgent,
    times: Timings,
}

impl BenchmarkSite {
    async fn serve(db: TestDb, directory: &Path) -> Self {
        let mut times = Timings::default();
        db.add_user(USER, "admin");
        times.measure_command(db.command(), "import", &[directory.to_str().unwrap()]).await;
        times.measure_command(db.command(), "export", &["export"]).await;
        let server = ServerProcess::start(db.command().arg("serve").envs([CALLS_PER_MINUTE])).await;
        let (editor, agent) = TestAgent::sign_in_and_connect(&server.url, USER).await;
        Self { server, db, editor, agent, times }
    }

    async fn generated(pages: usize) -> Self {
        let db = TestDb::new();
        let directory = db.dir().join("content");
        generated::write_generated_site(&directory, pages);
        let mut site = Self::serve(db, &directory).await;
        for edition in 0..EDITIONS {
            let next =
                json!({ "find": format!("edition{edition}"), "replace": format!("edition{}", edition + 1) });
            let set = site.times.measure_call(&site.agent, "replace_text", "on every page", next).await;
            site.times
                .measure("`publish_changes` of every page", publish_change_set(&site.agent, &set))
                .await;
        }
        site
    }

    /// Replaces a word on many pages, and reviews, publishes and reverts that, while another agent reads.
    async fn measure_bulk_replace(&mut self, replacement: Value) {
        let Self { editor, agent, times, .. } = self;
        let base = agent.base.clone();
        let token = agent.open_connection(editor, &[]).await.token;
        let (working, done) = mpsc::channel();
        let reader = std::thread::spawn(move || measure_slowest_read(&base, token, &done));

        let mut trial = replacement.clone();
        trial["dry_run"] = true.into();
        let pages = times.measure_call(agent, "replace_text", "as a dry run", trial).await["pages"].take();
        let set = times.measure_call(agent, "replace_text", &format!("on {pages} pages"), replacement).await;
        let review = editor.get(set["review_url"].as_str().unwrap());
        let publish = times.measure(&format!("Review page, {pages} pages"), review).await.form("Publish");
        let published = times.measure(&format!("Publish, {pages} pages"), publish.submit()).await;
        let revert = published.assert_status(200).form("Revert");
        times.measure(&format!("Revert, {pages} pages"), revert.submit()).await.assert_status(200);

        drop(working);
        times
            .add_sample("Another agent's slowest read meanwhile", reader.join().unwrap().as_secs_f64() * 1e3);
    }
}

/// Reads every 10 ms until the sender of `done` is dropped.
fn measure_slowest_read(base: &str, token: String, done: &Receiver<()>) -> Duration {
    let mut reader = TestAgent::with_client_id(base, "");
    let mut slowest = Duration::ZERO;
    reader.token = token;
    let system = actix_web::rt::System::new();
    while done.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
        let started = Instant::now();
        system.block_on(reader.call("find_pages", json!({ "limit": 1 })));
        slowest = slowest.max(started.elapsed());
    }
    slowest
}

async fn measure_reads(agent: &TestAgent, times: &mut Timings) {
    for (tool, case, arguments) in [
        ("get_site", "", json!({})),
        ("get_page", "of 2 KB", json!({ "path": "/s50/p500" })),
        ("get_page", "of 300 KB", json!({ "path": "/long" })),
        ("find_pages", "for a word on one page", json!({ "query": "n500" })),
        ("find_pages", "for a word on every page", json!({ "query": "w1" })),
        ("find_pages", "in a section", json!({ "under": "/batch" })),
        ("find_pages", "with no filter", json!({})),
        ("find_files", "", json!({})),
        ("get_history", "", json!({ "path": "/s50/p501" })),
        ("get_changes", "for the open sets", json!({})),
        ("request_permission", "", json!({ "permission": "content:prepare" })),
    ] {
        times.measure_call(agent, tool, case, arguments).await;
    }
}

async fn measure_writes(editor: &Browser, agent: &TestAgent, times: &mut Timings, round: usize) {
    let revision =
        async |path: &str| agent.call("get_page", json!({ "path": path })).await["revision"].take();
    let edit =
        async |path: &str, set: Value| json!({ "path": path, "revision": revision(path).await, "set": set });
    let set = times
        .measure_call(agent, "edit_page", "of 2 KB", edit("/s60/p600", json!({ "note": round })).await)
        .await;
    times.measure_call(agent, "get_changes", "of one page", json!({ "change_set": set["change_set"] })).await;
    let review =
        times.measure("Review page, one page", editor.get(set["review_url"].as_str().unwrap())).await;
    let preview = review.attribute("a[href*='/items/']", "href");
    let publishing = review.form("Publish");
    times.measure("Preview of one change", editor.get(&preview)).await.assert_status(200);
    times.measure("Publish, one page", publishing.submit()).await.assert_status(200);
    let set = agent.call("edit_page", edit("/s60/p600", json!({ "note": "again" })).await).await;
    times.measure("`publish_changes` of one page", publish_change_set(agent, &set)).await;

    let set =
        times.measure_call(agent, "start_changes", "", json!({ "title": format!("Round {round}") })).await;
    times
        .measure_call(
            agent,
            "edit_page",
            "of 300 KB",
            edit("/long", json!({ "body": generate_text(round + 1, 300_000) })).await,
        )
        .await;
    times
        .measure("Review page, two unrelated 300 KB texts", editor.get(set["review_url"].as_str().unwrap()))
        .await
        .assert_status(200);
    times.measure_call(agent, "add_comment", "", json!({ "text": "Please look at this." })).await;
    let page =
        json!({ "path": "/s70/new", "fields": { "title": "New", "body": generate_text(round, 2000) } });
    times.measure_call(agent, "create_page", "", page).await;
    let file = json!({ "path": "/s70/new/pixel.png" });
    let uploaded = times
        .measure_call(
            agent,
            "upload_file",
            "",
            json!({ "path": file["path"], "base64": STANDARD.encode(PICTURE) }),
        )
        .await;
    let described =
        json!({ "path": file["path"], "revision": uploaded["revision"], "set": { "alt": "A pixel" } });
    let described = times.measure_call(agent, "edit_file", "", described).await;
    times.measure_call(agent, "view_image", "", file.clone()).await;
    times
        .measure_call(
            agent,
            "delete_file",
            "",
            json!({ "path": file["path"], "revision": described["revision"] }),
        )
        .await;
    times.measure_call(agent, "move_page", "", json!({ "path": "/s80/p800", "to": "/s80/moved" })).await;
    times
        .measure_call(
            agent,
            "delete_page",
            "",
            json!({ "path": "/s90/p900", "revision": revision("/s90/p900").await }),
        )
        .await;
    times.measure_call(agent, "discard_changes", "", json!({ "change_set": set["change_set"] })).await;
}
