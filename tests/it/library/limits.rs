//! Each limit refuses at once, and only the connection that is past it.

use std::time::Duration;

use mandate::{Progress, Settings, tool};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{
    agent::{JsonReply, TestAgent},
    host::{
        EventReader, Host, build_test_settings, create_module_builder, run_with_timeout, wait_until_some,
    },
};

/// Says that it has started, and never returns.
#[tool]
async fn hang(progress: Progress) {
    progress.report(0.0, None, None);
    std::future::pending().await
}

fn start_host(change: impl FnOnce(&mut Settings)) -> Host {
    Host::start(create_module_builder(module_path!()).settings(build_test_settings(change)))
}

#[actix_web::test]
async fn calls_past_the_rate_get_429_with_the_time_to_wait() {
    let host = start_host(|settings| settings.calls_per_minute = 3);
    let limited_agent = host.agent("ada");
    for _ in 0..3 {
        assert_eq!(limited_agent.get_status().await, 200);
    }
    let refused = limited_agent.request("tools/list", json!({})).await;
    assert_eq!((refused.status, &refused.body["id"]), (429, &json!(1)));
    assert!((1..=21).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(host.agent("bo").get_status().await, 200);
}

#[actix_web::test]
async fn a_visitors_forwarded_address_counts_only_from_a_named_proxy() {
    for (proxies, second) in [(vec![], 429), (vec!["127.0.0.1/32".parse().unwrap()], 200)] {
        let host = start_host(|settings| {
            (settings.http_public, settings.calls_per_minute, settings.trusted_proxies) = (true, 1, proxies)
        });
        let from = async |chain| {
            JsonReply::from_request(
                host.agent("").build_request("tools/list", json!({})).header("x-forwarded-for", chain),
            )
            .await
            .status
        };
        assert_eq!(
            [from("192.0.2.1").await, from("192.0.2.2").await, from("192.0.2.3, 192.0.2.1").await],
            [200, second, 429]
        );
    }
}

#[actix_web::test]
async fn calls_in_flight_and_streams_are_counted_until_their_clients_disconnect() {
    let host = start_host(|settings| (settings.limits.calls_in_flight, settings.limits.streams) = (2, 2));
    let call = |agent: &TestAgent| {
        agent.build_request("tools/call", json!({ "name": "hang", "_meta": { "progressToken": 1 } }))
    };
    let listen =
        |agent: &TestAgent| agent.build_request("subscriptions/listen", json!({ "notifications": {} }));
    for (open, caller_spec) in [(&call as &dyn Fn(&TestAgent) -> _, "ada"), (&listen, "bo")] {
        let limited_agent = host.agent(caller_spec);
        let status = async |agent: &TestAgent| open(agent).send().await.unwrap().status().as_u16();
        let first = EventReader::open(open(&limited_agent)).await;
        let _second = EventReader::open(open(&limited_agent)).await;
        assert_eq!((status(&limited_agent).await, status(&host.agent("cy")).await), (429, 200));
        drop(first);
        wait_until_some(async || (status(&limited_agent).await == 200).then_some(())).await;
    }
}

async fn send_raw_request(host: &Host, framing: &str, body: &str) -> String {
    let mut socket = tokio::net::TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ada\r\ncontent-type: application/json\r\n{framing}\r\n\r\n"
    );
    socket.write_all(format!("{head}{body}").as_bytes()).await.unwrap();
    let mut status = [0; 12];
    run_with_timeout(socket.read_exact(&mut status)).await.unwrap();
    String::from_utf8_lossy(&status[9..]).into_owned()
}

#[actix_web::test]
async fn a_body_that_is_too_large_or_too_slow_is_refused_without_waiting_for_its_end() {
    let host = start_host(|settings| {
        (settings.limits.message_bytes, settings.limits.body_time) = (100, Duration::from_millis(200))
    });
    assert_eq!(send_raw_request(&host, "content-length: 9999999999", "").await, "413");
    assert_eq!(
        send_raw_request(
            &host,
            "transfer-encoding: chunked",
            &format!("40\r\n{}\r\n", " ".repeat(64)).repeat(2)
        )
        .await,
        "413"
    );
    assert_eq!(send_raw_request(&host, "content-length: 50", "{").await, "408");
}

/// More than the sockets' buffers hold.
#[tool]
async fn flood() -> String {
    "x".repeat(40 << 20)
}

#[actix_web::test]
async fn an_unread_reply_counts_against_its_users_memory_budget() {
    let host = start_host(|settings| settings.limits.user_memory_bytes = 16 << 20);
    let agent = host.agent("ada");
    let unread = agent.build_request("tools/call", json!({ "name": "flood" })).send().await.unwrap();
    let refused = agent.request("tools/list", json!({})).await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
    assert_eq!(host.agent("bo").get_status().await, 200);
    assert!(unread.bytes().await.unwrap().len() > 40 << 20);
    assert_eq!(agent.get_status().await, 200);
}

#[actix_web::test]
async fn past_the_servers_memory_budget_large_requests_get_503_and_small_ones_are_served() {
    let host = start_host(|settings| settings.limits.memory_bytes = 16 << 20);
    let _unread =
        host.agent("ada").build_request("tools/call", json!({ "name": "flood" })).send().await.unwrap();
    let refused = host.agent("bo").request("tools/list", json!({ "padding": "x".repeat(500_000) })).await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, "1"));
    assert_eq!(host.agent("bo").get_status().await, 200);
}

#[actix_web::test]
async fn only_the_allowed_hosts_are_served() {
    let host = start_host(|settings| settings.allowed_hosts = vec!["mandate".to_owned()]);
    for (name, expected_status) in [("Mandate:8080", 200), ("mandate.example", 403)] {
        let request = host.agent("ada").build_request("tools/list", json!({})).header("host", name);
        assert_eq!(JsonReply::from_request(request).await.status, expected_status, "{name}");
    }
}

#[actix_web::test]
async fn small_reservations_succeed_beside_one_that_exceeds_the_users_limit() {
    let mandate = create_module_builder(module_path!()).build().unwrap();
    let budget = mandate.get_memory_budget(&"1".into());
    let _large = budget.reserve(200 << 20).unwrap();
    assert!(budget.reserve(1 << 20).is_ok());
    assert_eq!(budget.reserve(200 << 20).err().map(|error| error.kind()), Some(mandate::ErrorKind::TooMany));
}
