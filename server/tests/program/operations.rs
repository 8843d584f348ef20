//! Health, metrics and logs.

use serde_json::{Value, json};

use crate::tests::{
    site::TestSite,
    support::{agent::TestAgent, database::TestDb, process::ServerProcess},
};

#[tokio::test]
async fn metrics_are_closed_by_default_and_count_calls_by_tool() {
    let closed = TestSite::start().await;
    closed.create_browser().get("/metrics").await.assert_status(404);
    closed.create_browser().get("/healthz").await.assert_status(200);
    closed.create_browser().get("/readyz").await.assert_status(200);

    let site = closed.start_node(|settings| settings.metrics_token = Some("open sesame".into())).await;
    let agent = TestAgent { base: site.url.clone(), ..closed.create_user_with_agent("viewer").await.1 };
    agent.call("get_site", json!({})).await;
    agent.call_expecting_error("get_page", json!({ "path": "/missing" })).await;
    let browser = site.create_browser();
    let scrape = |token| browser.send(browser.client.get(browser.url("/metrics")).bearer_auth(token));
    scrape("guess").await.assert_status(401);
    let metrics = scrape("open sesame").await.body;
    for line in [
        r#"mandate_tool_calls_total{tool="get_site"} 1.0"#,
        r#"mandate_tool_errors_total{tool="get_site"} 0.0"#,
        r#"mandate_tool_errors_total{tool="get_page"} 1.0"#,
        r#"mandate_tool_seconds_bucket{le="+Inf",tool="get_page"} 1"#,
        r#"mandate_actor_restarts_total{actor="permission"} 0.0"#,
        r#"mandate_open{kind="call"} 0.0"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} in {metrics}");
    }
}

#[tokio::test]
async fn json_logs_carry_a_request_id_and_the_callers_trace_context() {
    let db = TestDb::new();
    let mut server = ServerProcess::start(
        db.command().arg("serve").envs([("MANDATE_LOG_JSON", "true"), ("MCP_HTTP_PUBLIC", "true")]),
    )
    .await;
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    TestAgent::with_client_id(&server.url, "")
        .request("tools/call", json!({ "name": "get_site", "_meta": { "traceparent": parent } }))
        .await;

    let entries: Vec<Value> = server.stop().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let call =
        &entries.iter().find(|entry| entry["message"] == "answered").unwrap_or_else(|| panic!("{entries:?}"))
            ["span"];
    assert_eq!((&call["target"], &call["traceparent"]), (&json!("get_site"), &json!(parent)));
    assert_eq!(call["request_id"].as_str().unwrap().len(), 16);
}

#[tokio::test]
async fn an_unknown_address_is_not_found_by_any_method() {
    let site = TestSite::with_config(|settings| settings.agents = false).await;
    let browser = site.create_browser();
    for path in ["/mcp", "/oauth/token", "/anything"] {
        browser.send(browser.client.post(browser.url(path))).await.assert_status(404);
    }
}

#[tokio::test]
async fn a_misspelled_setting_is_named_in_the_log() {
    let db = TestDb::new();
    let settings = [("MANDATE_SITE_PUBLIK", "true"), ("MANDATE_USER_QUOTA_MIB", "64")];
    let mut server = ServerProcess::start(db.command().arg("serve").envs(settings)).await;
    server.wait_for_output_line("/panel/setup");
    let log = server.stop();
    assert!(log.contains("MANDATE_SITE_PUBLIK") && !log.contains("MANDATE_USER_QUOTA_MIB"), "{log}");
}
