//! Clients that exceed the limits, against a server with a memory limit.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::*;
use crate::support::{agent::JsonReply, host::wait_until_some, process::read_memory_megabytes};

async fn start_server(db: &TestDb, calls_per_minute: &str) -> (ServerProcess, Browser, TestAgent) {
    db.add_user(EMAIL, "admin");
    let node = ServerProcess::start(&mut limit_command_memory(
        build_serve_command(db).env("MANDATE_CALLS_PER_MINUTE", calls_per_minute),
        400 << 20,
    ))
    .await;
    let (browser, agent) = TestAgent::sign_in_and_connect(&node.url, EMAIL).await;
    (node, browser, agent)
}

#[tokio::test]
#[ignore = "slow"]
async fn a_connection_is_refused_at_each_limit_without_affecting_another() {
    let db = TestDb::sqlite();
    let (node, browser, greedy) = start_server(&db, "300").await;
    let second_connection = greedy.open_connection(&browser, &[]).await;
    db.add_user("viewer@example.com", "viewer");
    let (_, other_user) = TestAgent::sign_in_and_connect(&node.url, "viewer@example.com").await;
    let post = |body: Vec<u8>| {
        greedy
            .http
            .post(format!("{}/mcp", node.url))
            .bearer_auth(&greedy.token)
            .header("content-type", "application/json")
            .body(body)
    };

    // A gigabyte is offered. Once it has refused, the server may close before the rest is sent.
    let huge = bytes::Bytes::from(vec![b' '; 50 << 20]);
    for sent in join_all((0..20).map(|_| post(Vec::new()).body(huge.clone()).send())).await {
        assert!(sent.map_or(true, |response| response.status() == 413));
    }
    let just_under = (4 << 20) - 200;
    let call = |arguments: String| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"find_pages","arguments":{arguments}}}}}"#
        )
    };
    for (body, refusal) in [
        (format!("[{}0]", "0,".repeat(99_000)), "A batch has 1 to 64"),
        (call("[".repeat(99_000) + &"]".repeat(99_000)), "recursion limit"),
        (call(format!(r#"{{"query":[{}0]}}"#, "0,".repeat(just_under / 2))), "at most 100000 values"),
    ] {
        for reply in join_all((0..8).map(|_| JsonReply::from_request(post(body.clone().into())))).await {
            assert!(reply.body.to_string().contains(refusal), "{:.300}", reply.body.to_string());
        }
    }

    let listen = || greedy.build_request("subscriptions/listen", json!({ "notifications": {} })).send();
    let streams: Vec<_> = join_all((0..70).map(|_| listen())).await.into_iter().map(Result::unwrap).collect();
    assert_eq!(streams.iter().filter(|stream| stream.status() == 200).count(), 64);

    // A gigabyte of bodies that never end. Those that are kept count against the user's memory budget.
    let mut trickling = Vec::new();
    for length in [4_000_000; 256].into_iter().chain([2; 32]) {
        let mut socket = TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap();
        let _ = socket.write_all(build_request_head(&greedy, length).as_bytes()).await;
        let _ = socket.write_all(&huge[..length - 1]).await;
        trickling.push(socket);
    }
    let refusal = async |expected_text: &str, padding_bytes: usize| {
        let reply = greedy.request("prompts/list", json!({ "padding": " ".repeat(padding_bytes) })).await;
        (reply.status == 429
            && !reply.header("retry-after").is_empty()
            && reply.body.to_string().contains(expected_text))
        .then_some(())
    };
    wait_until_some(async || refusal("memory limit", 4_000_000).await).await;
    other_user.call("get_site", json!({})).await;
    drop(trickling);
    wait_until_some(async || refusal("calls a minute", 0).await).await;
    second_connection.call("get_site", json!({})).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn memory_is_flat_after_100_000_refused_requests_and_as_many_abandoned_sessions() {
    let db = TestDb::sqlite();
    let (node, _, agent) = start_server(&db, "0").await;
    let initialize = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    let post = async |token: &str| {
        agent
            .http
            .post(format!("{}/mcp", node.url))
            .bearer_auth(token)
            .json(&initialize)
            .send()
            .await
            .unwrap()
            .status()
    };
    let flood = async |count: usize| {
        let client = async |client: usize| {
            for number in 0..count / 16 {
                assert_eq!(
                    [post(&agent.token).await, post(&format!("{count}-{client}-{number}")).await],
                    [200, 401]
                );
            }
        };
        join_all((0..16).map(client)).await;
        read_memory_megabytes(node.child.id(), "VmRSS")
    };
    let warm = flood(8_000).await;
    let after = flood(100_000).await;
    // A leak of 30 bytes per request would exceed this threshold.
    assert!(after - warm < 6.0, "from {warm} MB to {after} MB");
}

#[tokio::test]
#[ignore = "slow"]
async fn a_client_that_never_reads_is_disconnected() {
    let db = TestDb::sqlite();
    let (node, _, agent) = start_server(&db, "0").await;
    let list = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    let mut deaf = TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap();
    deaf.write_all((build_request_head(&agent, list.len()) + list).repeat(400).as_bytes()).await.unwrap();
    // Only a write detects that the server has closed the socket.
    let closed = async {
        while deaf.write_all(b"\r\n").await.is_ok() {
            assert_eq!(agent.get_status().await, 200);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(70), closed).await.unwrap();
}
