//! Client-facing handler errors reach the agent. All other errors produce one fixed message.

use std::sync::Arc;

use mandate::{Client, Error, Json, Result, prompt, resource, tool};
use serde_json::json;

use crate::support::host::{create_module_builder, parse_caller};

const SECRET: &str = "the database password is hunter2";

/// Fails in the way it is told to.
#[tool]
async fn fail(how: String) -> Result<Json<Unwritable>> {
    match how.as_str() {
        "on purpose" => Err(Error::not_found("There is no such order.")),
        "foreign" => Err(std::io::Error::other(SECRET))?,
        "panic" => panic!("{SECRET}"),
        _ => Ok(Json(Unwritable(how))),
    }
}

/// Panics on the blocking pool.
#[tool]
fn fail_sync() {
    panic!("{SECRET}")
}

#[derive(schemars::JsonSchema)]
struct Unwritable(String);

impl serde::Serialize for Unwritable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        assert_eq!(self.0, "serialiser error", "{SECRET}");
        Err(serde::ser::Error::custom(SECRET))
    }
}

/// Fails.
#[resource(uri = "broken://{how}")]
async fn broken_resource(how: String) -> Result<String> {
    fail(how).await.map(|_| String::new())
}

/// Fails.
#[prompt]
async fn broken_prompt(how: String) -> Result<String> {
    broken_resource(how).await
}

fn create_client() -> Client {
    create_module_builder(module_path!()).build().unwrap().client(parse_caller("ada"))
}

#[tokio::test]
async fn only_an_error_that_is_meant_for_the_agent_reaches_it() {
    let client = create_client();
    let unexpected = ["foreign", "panic", "serialiser error", "serialiser panic"]
        .map(|how| ("fail", json!({ "how": how })));
    for (tool, arguments) in unexpected.into_iter().chain([("fail_sync", json!({}))]) {
        let answer = client.call(tool, arguments).await.unwrap();
        assert_eq!((answer.is_error(), answer.text()), (true, "Tool execution failed."));
        assert!(!answer.0.to_string().contains("hunter2"));
    }
    assert_eq!(
        client.call("fail", json!({ "how": "on purpose" })).await.unwrap().text(),
        "There is no such order."
    );
}

#[tokio::test]
async fn a_resource_or_prompt_that_breaks_is_an_internal_error() {
    let client = create_client();
    for how in ["foreign", "panic"] {
        let read = client.request("resources/read", json!({ "uri": format!("broken://{how}") })).await;
        let got = client
            .request("prompts/get", json!({ "name": "broken_prompt", "arguments": { "how": how } }))
            .await;
        for error in [read.unwrap_err(), got.unwrap_err()] {
            assert_eq!(error.to_string(), r#"{"code":-32603,"message":"Internal error"}"#);
        }
    }
}

/// A log writer that captures the output and then panics. It is set for one thread, where the call is served.
struct Panicking(Arc<parking_lot::Mutex<String>>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Panicking {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        if event.metadata().target().starts_with("mandate") {
            *self.0.lock() += &format!("{event:?}");
            panic!("the log is broken");
        }
    }
}

#[actix_web::test]
async fn the_detail_goes_to_the_log_and_a_log_that_panics_changes_nothing() {
    use actix_web::{App, HttpMessage, test};
    use tracing_subscriber::prelude::*;

    let log = Arc::default();
    let _guard =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(Panicking(Arc::clone(&log))));
    // With one subscriber only, `tracing` caches the call-site interest of other threads, which have no subscriber.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let app = test::init_service(
        App::new().configure(create_module_builder(module_path!()).build().unwrap().route()),
    )
    .await;
    for (how, text) in [("foreign", "Tool execution failed."), ("on purpose", "There is no such order.")] {
        let body = crate::support::host::build_rpc_request(
            1,
            "tools/call",
            json!({ "name": "fail", "arguments": { "how": how } }),
        );
        let request = test::TestRequest::post().uri("/mcp").set_json(body).to_request();
        request.extensions_mut().insert(parse_caller("ada"));
        let reply: serde_json::Value = test::call_and_read_body_json(&app, request).await;
        assert_eq!(reply["result"]["content"][0]["text"], text);
    }
    assert!(log.lock().contains(SECRET), "{}", log.lock());
}
