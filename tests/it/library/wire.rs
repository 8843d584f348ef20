//! Wire-level tests with valid and invalid messages.

use futures_util::future::join_all;
use mandate::{Caller, Progress, Trace, Valid, tool};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::{
    agent::{JsonReply, TestAgent},
    host::{EventReader, Host, build_test_settings, create_module_builder},
};

/// Says the text back.
#[tool]
async fn say(text: String) -> String {
    text
}

/// Reports the caller's name as progress, and returns it with the trace context.
#[tool]
async fn report_self(caller: Caller, progress: Progress, trace: Trace) -> String {
    progress.report(1.0, None, Some(caller.name()));
    progress.report(1.0, None, Some("no further"));
    tokio::task::yield_now().await;
    std::mem::forget(progress);
    format!("{} {}", caller.name(), trace.parent.unwrap_or_default())
}

#[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
#[garde(allow_unvalidated)]
struct Routed {
    #[schemars(extend("x-mcp-header" = "Shard"))]
    shard: Option<u32>,
}

/// Has an argument that a proxy may route by.
#[tool]
async fn routed(arguments: Valid<Routed>) -> String {
    format!("{:?}", arguments.shard)
}

fn start_host() -> Host {
    Host::start(
        create_module_builder(module_path!())
            .instructions("Be brief.")
            .settings(build_test_settings(|settings| settings.calls_per_minute = 0)),
    )
}

#[tokio::test]
async fn call_and_discovery_responses_match_the_spec() {
    let host = start_host();
    let text = "quotes \" and \\ and \n and \u{0} and \u{2028} and 🦀";
    let reply = host.agent("ada").try_call("say", json!({ "text": text })).await;
    let meta = json!({ "io.modelcontextprotocol/serverInfo": { "name": "test", "version": "1" } });
    let result =
        json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }], "_meta": meta });
    assert_eq!(reply.body, json!({ "jsonrpc": "2.0", "id": 1, "result": result }));

    let found = host.agent("ada").request("server/discover", json!({})).await.body["result"].take();
    assert_eq!(
        (&found["supportedVersions"][0], &found["instructions"]),
        (&json!("2026-07-28"), &json!("Be brief."))
    );
}

#[tokio::test]
async fn a_bad_message_gets_an_error_that_names_the_cause() {
    let host = start_host();
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{params}}}"#).into_bytes()
    };
    let cases: [(Vec<u8>, i32, Value, &str); 12] = [
        (
            call(&json!({ "arguments": vec![0; 100_001] }).to_string()),
            -32600,
            json!("a"),
            "at most 100000 values",
        ),
        (br#"{"jsonrpc":"2.0","id":1,"#.into(), -32700, Value::Null, "line 1"),
        (b"\x0c{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}".into(), -32700, Value::Null, "line 1"),
        (b"\xff\xfe".into(), -32700, Value::Null, "utf-8"),
        (b"42".into(), -32600, Value::Null, "a JSON-RPC message"),
        (b"[]".into(), -32600, Value::Null, "A batch has 1 to 64"),
        (br#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#.into(), -32600, json!(1), "jsonrpc must be"),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), -32600, Value::Null, "id must be"),
        (br#"{"jsonrpc":"2.0","id":1,"method":"no/such"}"#.into(), -32601, json!(1), "no/such"),
        (call(r#"{"name":7}"#), -32602, json!("a"), "params.name"),
        (call(r#"{"name":"say","name":"routed"}"#), -32602, json!("a"), "duplicate field `name`"),
        (call(r#"{"name":"absent"}"#), -32602, json!("a"), "Unknown tool: absent"),
    ];
    for (body, code, id, cause) in cases {
        let reply = JsonReply::from_request(host.post("ada", &Value::Null).body(body)).await.body;
        assert_eq!((&reply["error"]["code"], &reply["id"]), (&json!(code), &id), "{reply}");
        assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{reply}");
    }

    let deep = call(&format!(
        r#"{{"name":"say","arguments":{{"text":{}{}}}}}"#,
        "[".repeat(90_000),
        "]".repeat(90_000)
    ));
    let reply = JsonReply::from_request(host.post("ada", &Value::Null).body(deep)).await.body;
    assert!(reply["result"]["content"][0]["text"].as_str().unwrap().contains("recursion limit"), "{reply}");
}

#[tokio::test]
async fn nonconforming_but_unambiguous_requests_are_served() {
    let host = start_host();
    let ping = "\u{feff} {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":null}\r\n";
    let request = host
        .agent("")
        .http
        .post(format!("{}/mcp/", host.url))
        .bearer_auth("ada")
        .header("accept", "application/json");
    assert_eq!(
        JsonReply::from_request(request.header("content-type", "application/json").body(ping)).await.body["result"],
        json!({})
    );
}

#[tokio::test]
async fn headers_must_mirror_the_body() {
    let host = start_host();
    let call = |arguments: Value| {
        host.agent("ada").build_request("tools/call", json!({ "name": "routed", "arguments": arguments }))
    };
    let wrong = [
        call(json!({})).header("mcp-name", "say"),
        call(json!({})).header("mcp-param-shard", "1"),
        call(json!({ "shard": 1 })),
        call(json!({ "shard": 1 })).header("mcp-param-shard", "2"),
        // Coercion of stringified arguments does not bypass the check.
        call(json!("{\"shard\":1}")),
    ];
    for request in wrong {
        let reply = JsonReply::from_request(request).await;
        assert_eq!((reply.status, &reply.body["error"]["code"]), (400, &json!(-32020)), "{reply:?}");
    }
    for header in ["1", "1.0", "=?base64?MQ==?="] {
        let reply =
            JsonReply::from_request(call(json!({ "shard": 1 })).header("mcp-param-shard", header)).await;
        assert_eq!(reply.body["result"]["content"][0]["text"], "Some(1)");
    }
}

#[tokio::test]
async fn progress_is_streamed_only_when_asked_for_and_replies_never_cross() {
    let host = start_host();
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let plain = host
        .agent("ada")
        .request("tools/call", json!({ "name": "report_self", "_meta": { "traceparent": parent } }))
        .await;
    assert_eq!(plain.body["result"]["content"][0]["text"], format!("ada {parent}"));

    let shared = &host.agent("");
    let call = |name: String| async move {
        let agent = TestAgent { token: name.clone(), ..shared.clone() };
        let mut events =
            EventReader::open(agent.build_request(
                "tools/call",
                json!({ "name": "report_self", "_meta": { "progressToken": 1 } }),
            ))
            .await;
        assert_eq!(
            events.next().await.unwrap()["params"],
            json!({ "progressToken": 1, "progress": 1.0, "message": name })
        );
        assert_eq!(events.next().await.unwrap()["result"]["content"][0]["text"], format!("{name} "));
        assert_eq!(events.next().await, None);
    };
    join_all((0..50).map(|number| call(format!("user{number}")))).await;
}

#[test]
fn any_corrupted_message_gets_a_well_formed_response() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let host = runtime.block_on(async { start_host() });
    let http = host.agent("").http;
    let valid_body = br#"[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"say","arguments":{"text":"a\u00e9"},"_meta":{"progressToken":2}}}]"#;
    let edits =
        prop::collection::vec((0..valid_body.len(), prop::sample::select(&b"\"\\{}[]:,0n \xc3"[..])), 0..4);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    };
    proptest!(config, |(edits in edits, trimmed in 0..2usize)| {
        let mut body = valid_body.to_vec();
        edits.into_iter().for_each(|(at, byte)| body[at] = byte);
        let request = http.post(format!("{}/mcp", host.url)).bearer_auth("ada").header("content-type", "application/json");
        let reply = runtime.block_on(JsonReply::from_request(request.body(body[trimmed..body.len() - trimmed].to_vec())));
        let is_answer = reply.body["jsonrpc"] == "2.0" || reply.body[0]["jsonrpc"] == "2.0";
        prop_assert!(reply.status == 202 || (matches!(reply.status, 200 | 400) && is_answer), "{:?}", reply);
        prop_assert!(!reply.body.to_string().contains("-32603"));
    });
}
