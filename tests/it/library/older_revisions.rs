//! The revisions that start with `initialize`.

use mandate::{Content, Input, Log, LogLevel, Result, resource, tool};
use serde_json::{Value, json};

use crate::support::{
    agent::JsonReply,
    host::{EventReader, Host, build_rpc_request, create_module_builder},
};

/// Returns what older revisions lack.
#[tool]
async fn newer_content() -> Vec<Content> {
    vec![Content::link("old://notes", "Notes"), Content::audio(b"RIFF", "audio/wav")]
}

/// Asks the client's model.
#[tool]
async fn ask_model(input: Input) -> Result<String> {
    input.sample("joke", "Tell a joke.", 20).await
}

/// Logs at two levels.
#[tool]
async fn chatter(log: Log) {
    log.send(LogLevel::Info, "routine");
    log.send(LogLevel::Error, "alarming");
}

/// Some notes.
#[resource(uri = "old://notes")]
async fn old_notes() -> &'static str {
    "Notes."
}

fn build_call_request(tool: &str) -> Value {
    build_rpc_request(1, "tools/call", json!({ "name": tool }))
}

#[tokio::test]
async fn content_that_a_revision_lacks_becomes_text() {
    let host = Host::start(create_module_builder(module_path!()));
    let kinds = [
        ("2025-11-25", "resource_link audio"),
        ("2025-06-18", "resource_link audio"),
        ("2025-03-26", "text audio"),
        ("2024-11-05", "text text"),
    ];
    for (revision, expected) in kinds {
        let session = host.initialize("ada", revision, json!({})).await;
        let result = JsonReply::from_request(
            host.post("ada", &build_call_request("newer_content")).header("mcp-session-id", session),
        )
        .await
        .body["result"]
            .take();
        assert_eq!(
            [0, 1].map(|index| result["content"][index]["type"].as_str().unwrap()).join(" "),
            expected
        );
        assert_eq!(result.as_object().unwrap().len(), 1, "{result}");
    }
}

#[tokio::test]
async fn a_session_survives_a_restart_and_is_not_found_for_another_user() {
    let session = Host::start(create_module_builder(module_path!()))
        .initialize("ada", "2025-06-18", json!({ "sampling": {} }))
        .await;
    let host = Host::start(create_module_builder(module_path!()));
    let send = |caller_spec, body: &Value| host.post(caller_spec, body).header("mcp-session-id", &session);
    assert_eq!(JsonReply::from_request(send("bo", &build_call_request("ask_model"))).await.status, 404);

    let mut events = EventReader::open(send("ada", &build_call_request("ask_model"))).await;
    let question = events.next().await.unwrap();
    assert_eq!(question["method"], "sampling/createMessage");
    let answer = |text| json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "content": { "type": "text", "text": text } } });
    // Another user's answer, even with the right id, is ignored.
    assert_eq!(JsonReply::from_request(host.post("bo", &answer("forged"))).await.status, 202);
    assert_eq!(JsonReply::from_request(send("ada", &answer("A joke."))).await.status, 202);
    assert_eq!(events.next().await.unwrap()["result"]["content"][0]["text"], "A joke.");
}

#[tokio::test]
async fn a_client_without_input_support_gets_an_explanatory_error() {
    let host = Host::start(create_module_builder(module_path!()));
    let result =
        JsonReply::from_request(host.post("ada", &build_call_request("ask_model"))).await.body["result"]
            .take();
    assert_eq!(result["content"][0]["text"], r#"This needs a client with the capability {"sampling":{}}."#);
}

#[tokio::test]
async fn a_session_sets_its_log_level_and_subscribes_to_resources() {
    let host = Host::start(create_module_builder(module_path!()));
    let session = host.initialize("ada", "2025-11-25", json!({})).await;
    let send = |body: Value| host.post("ada", &body).header("mcp-session-id", &session);
    JsonReply::from_request(send(build_rpc_request(1, "logging/setLevel", json!({ "level": "warning" }))))
        .await;
    assert_eq!(
        EventReader::open(send(build_call_request("chatter"))).await.next().await.unwrap()["params"]["data"],
        "alarming"
    );

    let listen = host
        .agent("")
        .http
        .get(format!("{}/mcp", host.url))
        .bearer_auth("ada")
        .header("mcp-session-id", &session);
    let mut events = EventReader::open(listen).await;
    JsonReply::from_request(send(build_rpc_request(
        2,
        "resources/subscribe",
        json!({ "uri": "old://notes" }),
    )))
    .await;
    host.mandate.resource_updated("old://notes");
    assert_eq!(events.next().await.unwrap()["params"], json!({ "uri": "old://notes" }));

    JsonReply::from_request(send(build_rpc_request(
        3,
        "resources/unsubscribe",
        json!({ "uri": "old://notes" }),
    )))
    .await;
    host.mandate.resource_updated("old://notes");
    host.mandate.remove_tool("chatter").await.unwrap();
    assert_eq!(events.next_method().await, "notifications/tools/list_changed");
    assert_eq!(
        JsonReply::from_request(send(build_rpc_request(4, "resources/read", json!({ "uri": "old://gone" }))))
            .await
            .body["error"]["code"],
        -32002
    );
}

#[tokio::test]
async fn a_batch_gets_a_single_response() {
    let host = Host::start(create_module_builder(module_path!()));
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    // In a batch, this would escape the check of the mirrored headers.
    let modern = build_rpc_request(
        3,
        "tools/list",
        json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } }),
    );
    let replies = JsonReply::from_request(
        host.post("ada", &json!([build_rpc_request(1, "ping", json!({})), notification, 7, modern])),
    )
    .await
    .body;
    let outline: Vec<_> = replies
        .as_array()
        .unwrap()
        .iter()
        .map(|reply| json!([reply["id"], reply["error"]["code"]]))
        .collect();
    assert_eq!(json!(outline), json!([[1, null], [null, -32600], [3, -32600]]));
    assert_eq!(JsonReply::from_request(host.post("ada", &json!([notification]))).await.status, 202);
    assert_eq!(JsonReply::from_request(host.post("ada", &json!(vec![notification; 65]))).await.status, 400);
}
