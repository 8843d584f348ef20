//! The stdio transport, with real processes.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::{
    host::{build_rpc_request, run_with_timeout},
    process::build_example_command,
};

/// Writes `input` to an example and closes it. Returns its output messages and its
/// standard error.
async fn run_stdio_session(name: &str, input: Vec<u8>) -> (Vec<Value>, String) {
    let mut command = tokio::process::Command::from(build_example_command(name));
    command.arg("stdio").env("MANDATE_CALLS_PER_MINUTE", "0").kill_on_drop(true);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let write = async move { stdin.write_all(&input).await.unwrap() };
    let output = run_with_timeout(async { tokio::join!(write, child.wait_with_output()) }).await.1.unwrap();
    assert!(output.status.success());
    let messages = String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    (messages, String::from_utf8(output.stderr).unwrap())
}

fn encode_lines(messages: impl IntoIterator<Item = Value>) -> Vec<u8> {
    messages.into_iter().flat_map(|message| format!("{message}\n").into_bytes()).collect()
}

fn build_call_request(id: usize, tool: &str, arguments: Value) -> Value {
    build_rpc_request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

fn build_initialize_request(revision: &str) -> Value {
    build_rpc_request(
        0,
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": { "sampling": {} } }),
    )
}

fn collect_ids(messages: &[Value]) -> Value {
    messages.iter().map(|message| message["id"].clone()).collect()
}

#[tokio::test]
async fn an_invalid_line_does_not_affect_adjacent_messages() {
    let echo = |id| build_call_request(id, "echo", json!({ "text": "hi" }));
    let long = build_call_request(9, "echo", json!({ "text": "x".repeat(5 << 20) }));
    let mut input =
        format!("\u{feff}{}\r\n\r\n{{broken\n{}\n{long}\n", build_initialize_request("2024-11-05"), echo(1))
            .into_bytes();
    input.extend([&b"\xff\n"[..], echo(2).to_string().as_bytes()].concat());

    let (messages, _) = run_stdio_session("hello", input).await;
    assert_eq!(messages[0]["result"]["protocolVersion"], "2024-11-05");
    let outline = |message: &Value| json!([message["id"], message["error"]["code"]]).to_string();
    let mut outline: Vec<_> = messages.iter().map(outline).collect();
    outline.sort();
    assert_eq!(
        outline,
        ["[0,null]", "[1,null]", "[2,null]", "[null,-32600]", "[null,-32700]", "[null,-32700]"]
    );
}

#[tokio::test]
async fn a_client_that_pipelines_is_never_refused() {
    let (messages, _) = run_stdio_session(
        "conformance",
        encode_lines((0..3000).map(|id| build_call_request(id, "test_simple_text", json!({})))),
    )
    .await;
    let mut served: Vec<_> = messages
        .iter()
        .filter(|message| message["result"].is_object())
        .map(|message| message["id"].as_u64().unwrap())
        .collect();
    served.sort();
    assert_eq!(served, (0..3000).collect::<Vec<_>>());
}

#[tokio::test]
async fn calls_run_concurrently_and_all_but_the_cancelled_are_answered_before_the_exit() {
    let slow = |id, seconds: u32| build_call_request(id, "slow_compute", json!({ "seconds": seconds }));
    let cancel =
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 3 } });
    let (messages, _) = run_stdio_session(
        "conformance",
        encode_lines([
            slow(1, 1),
            build_call_request(2, "greet", json!({ "name": "Ada" })),
            slow(3, 600),
            cancel,
        ]),
    )
    .await;
    assert_eq!(collect_ids(&messages), json!([2, 1]));
}

#[tokio::test]
async fn the_end_of_input_ends_subscriptions_and_questions() {
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let listen = build_rpc_request(1, "subscriptions/listen", json!({ "notifications": {}, "_meta": meta }));
    let (messages, _) = run_stdio_session(
        "conformance",
        encode_lines([
            build_initialize_request("2025-06-18"),
            listen,
            build_call_request(2, "test_sampling", json!({ "prompt": "Hi" })),
        ]),
    )
    .await;
    let answer = |id: u32| &messages.iter().find(|message| message["id"] == id).unwrap()["result"];
    assert_eq!((&answer(1)["resultType"], &answer(2)["isError"]), (&json!("complete"), &json!(true)));
}

#[cfg(unix)]
#[tokio::test]
async fn a_tool_that_prints_does_not_disturb_the_protocol() {
    let (messages, printed) = run_stdio_session(
        "conformance",
        encode_lines([build_call_request(1, "print", json!({ "text": "stray output" }))]),
    )
    .await;
    assert_eq!((collect_ids(&messages), printed.as_str()), (json!([1]), "stray output\n"));
}

#[tokio::test]
async fn more_questions_than_the_limit_on_calls_do_not_stop_the_reading() {
    let asking = (1..=300).map(|id| build_call_request(id, "test_sampling", json!({ "prompt": "Hi" })));
    let (messages, _) = run_stdio_session(
        "conformance",
        encode_lines([build_initialize_request("2025-11-25")].into_iter().chain(asking)),
    )
    .await;
    assert_eq!(messages.iter().filter(|message| message["id"].is_number()).count(), 301);
}

#[tokio::test]
async fn cancellations_are_read_behind_more_calls_than_the_limit() {
    let slow_calls = (1..=300).map(|id| build_call_request(id, "slow_compute", json!({ "seconds": 600 })));
    let cancellations = (1..=300).map(
        |id| json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
    );
    let last_call = build_call_request(301, "greet", json!({ "name": "Ada" }));
    let input = encode_lines(slow_calls.chain(cancellations).chain([last_call]));
    assert_eq!(collect_ids(&run_stdio_session("conformance", input).await.0), json!([301]));
}

#[cfg(unix)]
#[tokio::test]
async fn non_blocking_standard_streams_lose_no_message() {
    use std::os::fd::OwnedFd;

    use tokio::{io::AsyncReadExt, net::UnixStream};

    // A socket from tokio is non-blocking, as are the pipes that Node gives a child.
    let (client, server) = UnixStream::pair().unwrap();
    let server = OwnedFd::from(server.into_std().unwrap());
    let mut command = tokio::process::Command::from(build_example_command("hello"));
    command.arg("stdio").stdin(server.try_clone().unwrap()).stdout(server).kill_on_drop(true);
    let _child = command.spawn().unwrap();
    drop(command);

    let text = "x".repeat(2 << 20);
    let input = encode_lines((0..3).map(|id| build_call_request(id, "echo", json!({ "text": text }))));
    let (mut reader, mut writer) = client.into_split();
    let mut output = String::new();
    let write = async move { writer.write_all(&input).await.unwrap() };
    run_with_timeout(async { tokio::join!(write, reader.read_to_string(&mut output)) }).await.1.unwrap();
    assert_eq!(output.lines().filter(|line| line.contains(&text)).count(), 3);
}
