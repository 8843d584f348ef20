//! Mixed use of `mandate serve` for a long time. Any unexpected reply ends it.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::json;

use crate::{
    machine::read_memory_megabytes,
    servers::{CALLS_PER_MINUTE, USER, publish_change_set},
    support::{
        agent::{JsonReply, TestAgent},
        browser::Browser,
        database::TestDb,
        process::ServerProcess,
    },
};

const AGENT_COUNT: usize = 8;
const ROUNDS_PER_CONNECTION: usize = 20;

pub async fn run_soak_test(time: Duration) {
    let db = TestDb::new();
    db.add_user(USER, "admin");
    let mut server = ServerProcess::start(db.command().arg("serve").envs([CALLS_PER_MINUTE])).await;
    let (browser, client) = TestAgent::sign_in_and_connect(&server.url, USER).await;
    let started = Instant::now();
    let rounds = Cell::new(0);

    let paths: Vec<_> = (0..AGENT_COUNT).map(|number| format!("/page-{number}")).collect();
    for path in &paths {
        let page = json!({ "path": path, "fields": { "title": "A page", "body": "Some text." } });
        publish_change_set(&client, &client.call("create_page", page).await).await;
    }
    let agent = async |path: &String| {
        while started.elapsed() < time {
            let agent = client.open_connection(&browser, &["content:prepare", "content:publish"]).await;
            for _ in 0..ROUNDS_PER_CONNECTION {
                rounds.set(rounds.get() + 1);
                run_round(&agent, &browser, path, rounds.get()).await;
            }
            let agent = agent.with_tokens(&agent.refresh().await);
            assert_eq!(agent.post("/oauth/revoke", &[("token", &agent.refresh_token)]).await.status, 200);
            assert_eq!(agent.get_status().await, 401);
        }
    };
    let watch = async {
        println!("| Seconds | Rounds | Connections | Resident MB |\n|--:|--:|--:|--:|");
        for tenth in 1..=10 {
            tokio::time::sleep_until((started + time * tenth / 10).into()).await;
            let rounds = rounds.get();
            let resident = read_memory_megabytes(server.child.id(), "VmRSS");
            println!(
                "| {} | {rounds} | {} | {resident:.0} |",
                started.elapsed().as_secs(),
                rounds / ROUNDS_PER_CONNECTION
            );
        }
    };
    tokio::join!(join_all(paths.iter().map(agent)), watch);
    let log = server.stop();
    assert!(!log.contains("ERROR") && !log.contains("WARN"), "{log}");
    println!("\nEvery reply was as expected, and the log has no warning.");
}

/// A search, a read, an edit and its publication, a Panel page, a stream that is dropped, and
/// three each of sessions that are abandoned and requests that are refused.
async fn run_round(agent: &TestAgent, browser: &Browser, path: &str, number: usize) {
    agent.call("find_pages", json!({ "query": "text" })).await;
    let revision = agent.call("get_page", json!({ "path": path })).await["revision"].take();
    let edit = json!({ "path": path, "revision": revision, "set": { "body": format!("Some text, number {number}.") } });
    let set = agent.call("edit_page", edit).await;
    browser.get(set["review_url"].as_str().unwrap()).await.assert_status(200);
    publish_change_set(agent, &set).await;

    let stream = agent
        .build_request("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }))
        .send()
        .await
        .unwrap();
    assert_eq!(stream.status(), 200);
    let initialize = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    for attempt in 0..3 {
        let post = |token: &str| {
            JsonReply::from_request(
                agent.http.post(format!("{}/mcp", agent.base)).bearer_auth(token).json(&initialize),
            )
        };
        assert_eq!(
            (post(&agent.token).await.status, post(&format!("{number}-{attempt}")).await.status),
            (200, 401)
        );
    }
}
