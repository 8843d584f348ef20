//! The latency of ordinary users of `mandate serve`, alone and beside one author who sends the costliest inputs.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    machine::read_memory_megabytes,
    servers::{CALLS_PER_MINUTE, USER, publish_change_set},
    support::{
        PASSWORD,
        agent::TestAgent,
        browser::Browser,
        costly::{build_costly_bodies, encode_blank_picture},
        database::TestDb,
        process::ServerProcess,
    },
};

const AUTHOR: &str = "author@example.com";
const EDITOR: &str = "editor@example.com";
/// The author's requests in flight.
const AUTHOR_CONCURRENCY: usize = 16;
const PAUSE_BETWEEN_SAMPLES: Duration = Duration::from_millis(20);
/// Lets the server finish the author's last requests, which hold their memory budget.
const PAUSE_BETWEEN_PHASES: Duration = Duration::from_secs(5);
const LARGE_PAGE_COUNT: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Load {
    None,
    /// Creates each costly page, and opens its review and its preview.
    Pages,
    Uploads,
    Pictures,
    /// Searches, replaces in and reads the largest pages.
    Scans,
}

pub async fn measure_contention(phase_duration: Duration) {
    let db = TestDb::new();
    for (email, role) in [(USER, "admin"), (EDITOR, "editor"), (AUTHOR, "author")] {
        db.add_user(email, role);
    }
    let server = ServerProcess::start(db.command().arg("serve").envs([CALLS_PER_MINUTE])).await;
    create_content(&TestAgent::sign_in_and_connect(&server.url, USER).await.1).await;

    println!(
        "| The author sends | Rounds | Read | Write | Sign-in | Revoke | Peak MB |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for load in [Load::None, Load::Pages, Load::Uploads, Load::Pictures, Load::Scans] {
        let is_finished = AtomicBool::new(false);
        let url = server.url.as_str();
        // The author has a thread, so that building its requests does not count as the others' latency.
        let (latencies, round_count) = std::thread::scope(|scope| {
            let author = scope.spawn(|| block_on(run_author(url, load, &is_finished)));
            let others = scope.spawn(|| block_on(measure_others(url, phase_duration)));
            let latencies = others.join();
            is_finished.store(true, Relaxed);
            (latencies.unwrap(), author.join().unwrap())
        });
        tokio::time::sleep(PAUSE_BETWEEN_PHASES).await;
        let cells = latencies.map(|latency| format!("{:.0}", latency.as_secs_f64() * 1e3)).join(" | ");
        let peak = read_memory_megabytes(server.child.id(), "VmHWM");
        println!("| {load:?} | {round_count} | {cells} | {peak:.0} |");
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    actix_web::rt::System::new().block_on(work)
}

fn build_page_arguments(path: &str, body: &str) -> Value {
    json!({ "path": path, "status": "listed", "fields": { "title": "A page", "body": body } })
}

async fn create_content(agent: &TestAgent) {
    let (_, large_body) = build_costly_bodies(1).pop().unwrap();
    for number in 0..LARGE_PAGE_COUNT {
        agent.call("create_page", build_page_arguments(&format!("/large-{number}"), &large_body)).await;
    }
    let link = agent.call("upload_file", json!({ "path": "/large.png" })).await;
    let upload = agent.http.put(link["upload_url"].as_str().unwrap()).body(encode_blank_picture(8000, 6000));
    assert_eq!(upload.send().await.unwrap().status(), 201);
    publish_change_set(agent, &agent.call("create_page", build_page_arguments("/small", "Some text.")).await)
        .await;
}

async fn measure_duration<T>(work: impl Future<Output = T>) -> Duration {
    let started = Instant::now();
    work.await;
    started.elapsed()
}

async fn sample_percentile(
    deadline: Instant,
    percentile: usize,
    measure: impl AsyncFn(usize) -> Duration,
) -> Duration {
    let mut samples = Vec::new();
    while Instant::now() < deadline {
        samples.push(measure(samples.len()).await);
        tokio::time::sleep(PAUSE_BETWEEN_SAMPLES).await;
    }
    samples.sort();
    samples[(samples.len() * percentile).div_ceil(100) - 1]
}

/// Returns the p99 of a read, a write and a sign-in, and the slowest Revoke. Every request must succeed.
async fn measure_others(url: &str, duration: Duration) -> [Duration; 4] {
    let (browser, writer) = TestAgent::sign_in_and_connect(url, USER).await;
    let reader = writer.open_connection(&browser, &[]).await;
    let revision = Cell::new(reader.call("get_page", json!({ "path": "/small" })).await["revision"].take());
    let read = async |_| measure_duration(reader.call("get_page", json!({ "path": "/small" }))).await;
    let edit_page = async |number: usize| {
        let edit = json!({ "path": "/small", "revision": revision.take(), "set": { "body": format!("Text {number}.") } });
        revision.set(writer.call("edit_page", edit).await["revision"].take());
    };
    let write = async |number| measure_duration(edit_page(number)).await;
    let sign_in = async |_| {
        let form = Browser::new(url).get("/panel/login").await.form("Sign in");
        let form = form.set("email", EDITOR).set("password", PASSWORD);
        measure_duration(async { assert_eq!(form.submit().await.url.path(), "/panel/changes") }).await
    };
    let revoke = async |_| {
        let agent = writer.open_connection(&browser, &[]).await;
        let token = [("token", agent.refresh_token.as_str())];
        measure_duration(async { assert_eq!(agent.post("/oauth/revoke", &token).await.status, 200) }).await
    };
    let deadline = Instant::now() + duration;
    let latencies = tokio::join!(
        sample_percentile(deadline, 99, read),
        sample_percentile(deadline, 99, write),
        sample_percentile(deadline, 99, sign_in),
        sample_percentile(deadline, 100, revoke),
    );
    latencies.into()
}

/// Returns the number of rounds that the author began. Any of them may be refused.
async fn run_author(url: &str, load: Load, is_finished: &AtomicBool) -> usize {
    let (browser, agent) = TestAgent::sign_in_and_connect(url, AUTHOR).await;
    let bodies = build_costly_bodies(1);
    let file = bytes::Bytes::from(vec![7; 50 << 20]);
    let round_count = Cell::new(0);
    let call = async |tool, arguments| {
        agent.try_call(tool, arguments).await.body["result"]["structuredContent"].take()
    };
    let run_round = async |number: usize| match load {
        Load::None => std::future::pending().await,
        Load::Pages => {
            let set = call("start_changes", json!({ "title": format!("Set {number}") })).await;
            let mut page = build_page_arguments(&format!("/page-{number}"), &bodies[number % bodies.len()].1);
            page["change_set"] = set["change_set"].clone();
            if let Some(review_url) = call("create_page", page).await["review_url"].as_str() {
                for item in browser.get(review_url).await.attributes("section.change", "id") {
                    let _ = browser.client.get(format!("{review_url}/items/{item}")).send().await;
                }
            }
            call("discard_changes", json!({ "change_set": set["change_set"] })).await;
        }
        Load::Uploads => {
            let set = call("start_changes", json!({ "title": format!("Set {number}") })).await;
            let target = json!({ "path": format!("/{number}.mp3"), "change_set": set["change_set"] });
            if let Some(upload_url) = call("upload_file", target).await["upload_url"].as_str() {
                let _ = agent.http.put(upload_url).body(file.slice(number..)).send().await;
            }
            call("discard_changes", json!({ "change_set": set["change_set"] })).await;
        }
        Load::Pictures => {
            drop(call("view_image", json!({ "path": "/large.png", "size": 100 + number % 900 })).await)
        }
        Load::Scans => {
            call("replace_text", json!({ "find": "w", "replace": "v", "dry_run": true })).await;
            call("find_pages", json!({ "query": "w0" })).await;
            agent.request("resources/read", json!({ "uri": "page:///large-0" })).await;
        }
    };
    let run_rounds = async |_| {
        loop {
            run_round(round_count.replace(round_count.get() + 1)).await;
        }
    };
    let wait_until_finished = async {
        while !is_finished.load(Relaxed) {
            tokio::time::sleep(PAUSE_BETWEEN_SAMPLES).await;
        }
    };
    tokio::select! {
        _ = join_all((0..AUTHOR_CONCURRENCY).map(run_rounds)) => {}
        () = wait_until_finished => {}
    }
    if matches!(load, Load::None) { 0 } else { round_count.get() }
}
