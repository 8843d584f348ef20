//! Task ownership, and task recovery after a server stops.

use actix_web::web::Data;
use mandate::{Cancellation, Client, Db, Input, Mandate, Question, Result, State, tool};
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};

use crate::support::{
    agent::JsonReply,
    database::TestDb,
    host::{
        Host, build_test_settings, create_module_builder, parse_caller, run_with_timeout, wait_until_some,
    },
};

struct Gate {
    open: Semaphore,
    started: Notify,
    stopped: Notify,
}

/// Waits for the gate, and is safe to run again.
#[tool(task, idempotent)]
async fn rebuild(gate: State<Gate>, cancellation: Cancellation) -> Result<&'static str> {
    let watched = gate.clone();
    actix::spawn(async move {
        cancellation.cancelled().await;
        watched.stopped.notify_one();
    });
    gate.started.notify_one();
    Ok(gate.open.acquire().await.map(|_| "Rebuilt.")?)
}

/// Waits for the gate, and must not run twice.
#[tool(task)]
async fn charge(gate: State<Gate>, cancellation: Cancellation) -> Result<&'static str> {
    rebuild(gate, cancellation).await
}

/// Asks from inside its task.
#[tool(task)]
async fn list_roots(input: Input) -> Result<String> {
    Ok(input.ask("roots", Question::Roots).await?["roots"].to_string())
}

fn start_node(test: &TestDb, open: usize) -> (Mandate, Data<Gate>) {
    let gate = Data::new(Gate { open: Semaphore::new(open), started: Notify::new(), stopped: Notify::new() });
    let builder = create_module_builder(module_path!())
        .settings(build_test_settings(|settings| settings.limits.tasks = 3))
        .data(gate.clone());
    (builder.tasks_in(Db::open(&test.url).unwrap()).build().unwrap(), gate)
}

async fn send_request(client: &Client, method: &str, mut params: Value) -> Result<Value> {
    let capabilities = json!({ "roots": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
    client.request(method, params).await
}

async fn start_task(client: &Client, tool: &str) -> Value {
    json!({ "taskId": send_request(client, "tools/call", json!({ "name": tool })).await.unwrap()["taskId"] })
}

async fn wait_until_settled(client: &Client, task: &Value) -> Value {
    wait_until_some(async || {
        Some(send_request(client, "tasks/get", task.clone()).await.unwrap())
            .filter(|task| task["status"] != "working")
    })
    .await
}

#[tokio::test]
async fn a_task_is_private_to_its_caller_and_a_client_without_tasks_waits() {
    let test = TestDb::new();
    let (mandate, gate) = start_node(&test, 0);
    let ada = mandate.client(parse_caller("ada"));
    let bo = mandate.client(parse_caller("bo"));
    let task = start_task(&ada, "rebuild").await;
    for method in ["tasks/get", "tasks/cancel", "tasks/update"] {
        assert!(
            send_request(&bo, method, task.clone()).await.unwrap_err().to_string().contains("Unknown task")
        );
    }
    gate.open.add_permits(1);
    assert_eq!(wait_until_settled(&ada, &task).await["result"]["content"][0]["text"], "Rebuilt.");
    assert_eq!(ada.call("rebuild", json!({})).await.unwrap().text(), "Rebuilt.");
}

#[tokio::test]
async fn tasks_survive_a_restart_and_only_a_safe_one_runs_again() {
    let test = TestDb::new();
    let (before, _) = start_node(&test, 0);
    let ada = before.client(parse_caller("ada"));
    let mut asking = start_task(&ada, "list_roots").await;
    let safe = start_task(&ada, "rebuild").await;
    let risky = start_task(&ada, "charge").await;
    assert_eq!(wait_until_settled(&ada, &asking).await["inputRequests"]["roots"]["method"], "roots/list");
    before.shutdown().await;

    let ada = start_node(&test, 1).0.client(parse_caller("ada"));
    assert_eq!(wait_until_settled(&ada, &safe).await["result"]["content"][0]["text"], "Rebuilt.");
    let failed = wait_until_settled(&ada, &risky).await;
    assert!(failed["error"]["message"].as_str().unwrap().starts_with("The server stopped"), "{failed}");
    asking["inputResponses"] = json!({ "roots": { "roots": [{ "uri": "file:///a" }] } });
    send_request(&ada, "tasks/update", asking.clone()).await.unwrap();
    assert_eq!(
        wait_until_settled(&ada, &asking).await["result"]["content"][0]["text"],
        r#"[{"uri":"file:///a"}]"#
    );
}

#[tokio::test]
async fn a_task_can_be_cancelled_from_another_node() {
    let test = TestDb::new();
    let ((one, gate), (other, _)) = (start_node(&test, 0), start_node(&test, 0));
    let task = start_task(&one.client(parse_caller("ada")), "charge").await;
    run_with_timeout(gate.started.notified()).await;
    send_request(&other.client(parse_caller("ada")), "tasks/cancel", task.clone()).await.unwrap();
    run_with_timeout(gate.stopped.notified()).await;
    assert_eq!(wait_until_settled(&one.client(parse_caller("ada")), &task).await["status"], "cancelled");
}

#[tokio::test]
async fn running_tasks_are_limited_per_connection() {
    let test = TestDb::new();
    let (mandate, _gate) = start_node(&test, 0);
    let ada = mandate.client(parse_caller("ada"));
    for _ in 0..3 {
        start_task(&ada, "charge").await;
    }
    assert!(
        send_request(&ada, "tools/call", json!({ "name": "charge" }))
            .await
            .unwrap_err()
            .to_string()
            .contains("limit of 3 running tasks")
    );
    assert!(start_task(&mandate.client(parse_caller("bo")), "charge").await["taskId"].is_string());
}

#[tokio::test]
async fn tasks_awaiting_input_are_bounded_and_finished_tasks_are_evicted() {
    let mandate = create_module_builder(module_path!())
        .settings(build_test_settings(|settings| settings.limits.tasks = 1000))
        .build()
        .unwrap();
    let ada = mandate.client(parse_caller("ada"));
    let mut last = Value::Null;
    for _ in 0..256 {
        last = start_task(&ada, "list_roots").await;
    }
    let refused = send_request(&ada, "tools/call", json!({ "name": "list_roots" })).await.unwrap();
    assert_eq!(refused["content"][0]["text"], "You have too many unfinished tasks. Answer or cancel some.");
    send_request(&ada, "tasks/cancel", last.clone()).await.unwrap();
    assert!(
        start_task(&ada, "list_roots").await["taskId"].is_string()
            && send_request(&ada, "tasks/get", last).await.is_err()
    );
}

#[tokio::test]
async fn one_visitors_unanswered_tasks_leave_other_visitors_their_own() {
    let host = Host::start(create_module_builder(module_path!()).settings(build_test_settings(|settings| {
        settings.http_public = true;
        settings.trusted_proxies = vec!["127.0.0.1/32".parse().unwrap()];
        settings.limits.tasks = 1000;
    })));
    let visitor = host.agent("");
    let is_task_started = async |address: &str| {
        let capabilities = json!({ "roots": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        let call = json!({ "name": "list_roots", "_meta": { "io.modelcontextprotocol/clientCapabilities": capabilities } });
        let request = visitor.build_request("tools/call", call).header("x-forwarded-for", address);
        JsonReply::from_request(request).await.body["result"]["taskId"].is_string()
    };
    for _ in 0..256 {
        assert!(is_task_started("192.0.2.1").await);
    }
    assert_eq!([is_task_started("192.0.2.1").await, is_task_started("192.0.2.2").await], [false, true]);
}

/// Only for some.
#[tool(task, permission = "payroll")]
async fn export_payroll() {}

#[tokio::test]
async fn a_task_is_not_shown_to_a_connection_that_may_not_use_its_tool() {
    let mandate = create_module_builder(module_path!()).build().unwrap();
    let task = start_task(&mandate.client(parse_caller("ada payroll")), "export_payroll").await;
    assert!(
        send_request(&mandate.client(parse_caller("ada")), "tasks/get", task)
            .await
            .unwrap_err()
            .to_string()
            .contains("Unknown task")
    );
}
