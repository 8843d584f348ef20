//! The `shop` example: a host's own login, pool and actor, and refunds that are held for review.

use diesel::{Connection, SqliteConnection, connection::SimpleConnection};
use serde_json::{Value, json};

use crate::support::{
    PASSWORD,
    agent::{JsonReply, TestAgent},
    browser::Browser,
    database::TestDb,
    host::EventReader,
    process::{ServerProcess, build_example_command},
};

struct ShopFixture {
    server: ServerProcess,
    clerk: Browser,
    /// The clerk's, with one order placed.
    agent: TestAgent,
    test: TestDb,
}

pub fn build_shop_command(test: &TestDb) -> std::process::Command {
    let mut shop = build_example_command("shop");
    shop.current_dir(test.dir()).env("DATABASE_URL", &test.url).env("SHOP_PASSWORD", PASSWORD);
    shop
}

pub async fn sign_in(server: &ServerProcess, name: &str) -> Browser {
    let browser = Browser::new(&server.url);
    let login = browser.get("/panel/agents").await.form("Sign in");
    login
        .set("email", &format!("{name}@shop.example"))
        .set("password", PASSWORD)
        .submit()
        .await
        .assert_contains("/mcp");
    browser
}

impl ShopFixture {
    async fn start() -> Self {
        let test = TestDb::sqlite();
        let server = ServerProcess::start(&mut build_shop_command(&test)).await;
        let clerk = sign_in(&server, "clerk").await;
        let agent = TestAgent::connect(&clerk, &["orders:place", "orders:refund", "orders:approve"]).await;
        agent.call("place_order", json!({ "sku": "kettle", "quantity": 2 })).await;
        Self { server, clerk, agent, test }
    }

    async fn ask_for_refund(&self) -> Value {
        self.agent.call("refund_order", json!({ "id": 1, "reason": "<b>It leaks</b>" })).await
    }

    async fn refunds(&self) -> Value {
        self.agent.call("get_order", json!({ "id": 1 })).await["refunds"].take()
    }
}

#[tokio::test]
async fn an_agent_works_as_the_shops_user_until_their_password_changes() {
    let ShopFixture { server, clerk, agent, test: _test } = ShopFixture::start().await;
    assert_eq!(agent.scope, "orders:place orders:read orders:refund");
    assert_eq!(agent.call("get_order", json!({ "id": 1 })).await["placed_by"], "clerk@shop.example");

    let listen = json!({ "notifications": { "resourceSubscriptions": ["shop://stock"] } });
    let mut events = EventReader::open(agent.build_request("subscriptions/listen", listen)).await;
    events.next().await;
    let post = |path: &str, body: Value| {
        JsonReply::from_request(clerk.client.post(format!("{}{path}", server.url)).json(&body))
    };
    assert_eq!(post("/orders", json!({ "sku": "teapot", "quantity": 1 })).await.body["id"], 2);
    assert_eq!(events.next_method().await, "notifications/resources/updated");

    for bad in [json!({ "sku": "", "quantity": 100 }), json!({ "sku": "teapot", "quantity": 25 })] {
        assert_eq!(
            agent.call_expecting_error("place_order", bad.clone()).await,
            post("/orders", bad).await.body.to_string()
        );
    }
    assert_eq!(agent.call_expecting_error("get_order", json!({ "id": 3 })).await, "There is no order 3.");

    assert_eq!(post("/password", json!("a new password")).await.status, 200);
    assert_eq!(agent.get_status().await, 401);
}

#[tokio::test]
async fn a_refund_waits_for_a_manager_and_runs_once() {
    let shop = ShopFixture::start().await;
    let held = shop.ask_for_refund().await;
    assert_eq!(
        (&held["state"], shop.refunds().await, &shop.ask_for_refund().await),
        (&json!("waiting"), json!(0), &held)
    );

    let link = held["review_url"].as_str().unwrap();
    let mut forged = shop.clerk.get(link).await.assert_contains("has to approve this").form("Discard");
    forged.action = format!("{link}/approve").parse().unwrap();
    forged.submit().await.assert_status(403);

    let manager = sign_in(&shop.server, "manager").await;
    let page = manager.get("/panel/changes").await.follow("Refund order 1: 2 × kettle").await;
    page.assert_contains("Test Agent (Unverified)")
        .assert_contains("clerk@shop.example")
        .assert_contains("<b>It leaks</b>");
    let (one, other) = tokio::join!(page.press("Approve"), page.press("Approve"));
    assert_eq!(
        (one.status.min(other.status), one.status.max(other.status), shop.refunds().await),
        (200, 409, json!(1))
    );

    let outcome = shop.agent.call("get_held_call", json!({ "id": held["held_call"] })).await;
    assert_eq!(outcome["result"]["content"][0]["text"], "Order 1 is refunded: <b>It leaks</b>");
    let others = TestAgent::connect(&manager, &[]).await;
    assert_eq!(
        others.call_expecting_error("get_held_call", json!({ "id": held["held_call"] })).await,
        "There is no such held call."
    );
}

#[tokio::test]
async fn a_client_with_tasks_follows_a_held_call_as_one() {
    let shop = ShopFixture::start().await;
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "extensions": { "io.modelcontextprotocol/tasks": {} } } });
    let refund =
        json!({ "name": "refund_order", "arguments": { "id": 1, "reason": "Late." }, "_meta": meta });
    let task = shop.agent.request("tools/call", refund).await.body["result"].take();
    assert_eq!((&task["resultType"], &task["status"]), (&json!("task"), &json!("working")));

    let link = task["statusMessage"].as_str().unwrap().rsplit(' ').next().unwrap();
    sign_in(&shop.server, "manager")
        .await
        .get(link)
        .await
        .press("Discard")
        .await
        .assert_contains("It did not run");
    let task = shop.agent.request("tasks/get", json!({ "taskId": task["taskId"], "_meta": meta })).await.body
        ["result"]
        .take();
    assert_eq!(task["result"]["content"][0]["text"], "manager@shop.example rejected this. It did not run.");
    assert_eq!(shop.refunds().await, 0);
}

#[tokio::test]
async fn a_held_call_does_not_run_once_its_user_has_lost_the_permission() {
    let shop = ShopFixture::start().await;
    let manager = sign_in(&shop.server, "manager").await;
    let page = manager.get(shop.ask_for_refund().await["review_url"].as_str().unwrap()).await;
    let mut staff = SqliteConnection::establish(shop.test.dir().join("shop.db").to_str().unwrap()).unwrap();
    staff.batch_execute("UPDATE staff SET role = 'trainee' WHERE role = 'clerk'").unwrap();

    page.press("Approve").await.assert_status(409).assert_contains("lost the permission orders:refund");
    manager.get(page.url.as_str()).await.assert_contains("This was withdrawn");
    assert_eq!(shop.refunds().await, 0);
}
