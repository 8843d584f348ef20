//! `subscriptions/listen`, and how streams and calls end at shutdown.

use mandate::{State, resource, tool};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::host::{EventReader, Host, create_module_builder};

/// For everyone.
#[resource(uri = "news://{topic}")]
async fn news(topic: String) -> String {
    topic
}

/// For some.
#[resource(uri = "payroll://all", permission = "payroll")]
async fn payroll() -> &'static str {
    "Salaries."
}

/// Meets the test twice.
#[tool]
async fn meet(barrier: State<Barrier>) {
    barrier.wait().await;
    barrier.wait().await;
}

async fn open_listen_stream(host: &Host, notifications: Value) -> EventReader {
    EventReader::open(
        host.agent("ada").build_request("subscriptions/listen", json!({ "notifications": notifications })),
    )
    .await
}

#[tokio::test]
async fn a_listener_receives_only_subscribed_and_permitted_notifications() {
    let host = Host::start(create_module_builder(module_path!()));
    let mut events = open_listen_stream(
        &host,
        json!({ "resourcesListChanged": true, "resourceSubscriptions": ["news://rust", "payroll://all"] }),
    )
    .await;
    let acknowledged = events.next().await.unwrap();
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 1 });
    let agreed = json!({ "resourcesListChanged": true, "resourceSubscriptions": ["news://rust"] });
    assert_eq!(acknowledged["params"], json!({ "_meta": meta, "notifications": agreed }));

    host.mandate.remove_tool("meet").await.unwrap();
    ["payroll://all", "news://go", "news://rust"]
        .into_iter()
        .for_each(|uri| host.mandate.resource_updated(uri));
    assert_eq!(events.next().await.unwrap()["params"], json!({ "_meta": meta, "uri": "news://rust" }));
    host.mandate.remove_resource("news://{topic}").await.unwrap();
    assert_eq!(events.next_method().await, "notifications/resources/list_changed");
}

#[tokio::test]
async fn shutdown_ends_streams_cleanly_refuses_new_calls_and_lets_running_ones_finish() {
    let barrier = actix_web::web::Data::new(Barrier::new(2));
    let host = Host::start(create_module_builder(module_path!()).data(barrier.clone()));
    let mut events = open_listen_stream(&host, json!({ "toolsListChanged": true })).await;
    let agent = host.agent("ada");
    events.next().await;

    let during = async {
        let closing = events.next().await.unwrap();
        assert_eq!((&closing["result"]["resultType"], events.next().await), (&json!("complete"), None));
        assert_eq!(agent.get_status().await, 503);
        barrier.wait().await;
    };
    let shut_down = async {
        barrier.wait().await;
        tokio::join!(host.mandate.shutdown(), during);
    };
    let (running, ()) = tokio::join!(agent.try_call("meet", json!({})), shut_down);
    assert_eq!(running.body["result"]["content"][0]["text"], "Done.");
}
