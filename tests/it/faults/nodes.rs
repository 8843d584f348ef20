//! Two processes on one database.

use std::cell::Cell;

use futures_util::future::join_all;
use reqwest::redirect::Policy;

use super::*;
use crate::{
    library::shop,
    support::{
        PASSWORD, agent::get_query_parameter, authenticator::Authenticator, browser::BrowserForm,
        host::EventReader,
    },
};

/// Revokes by `revoke` while `node` serves the token under load.
async fn revoke_under_load(
    node: &ServerProcess,
    agent: &TestAgent,
    round: usize,
    revoke: impl Future<Output = ()>,
) {
    let agent = point_agent_at(node, agent);
    let revoked = Cell::new(false);
    let served = tokio::sync::Notify::new();
    let load = async |caller: usize| {
        for number in 0.. {
            let was_revoked = revoked.get();
            let status = match caller {
                0 => {
                    agent
                        .try_call(
                            "create_page",
                            build_page_arguments(&format!("/p{round}-{number}"), "Text."),
                        )
                        .await
                        .status
                }
                _ => agent.request("prompts/list", json!({})).await.status,
            };
            assert!(status == 401 || (status == 200 && !was_revoked), "round {round}: {status}");
            served.notify_one();
            if was_revoked {
                return;
            }
        }
    };
    let revoke = async {
        served.notified().await;
        revoke.await;
        revoked.set(true);
    };
    tokio::join!(join_all((0..3).map(load)), revoke);
}

#[tokio::test]
#[ignore = "slow"]
async fn no_call_that_starts_after_revoke_has_answered_is_accepted_by_another_node() {
    let db = create_postgres_database();
    let (one, browser, client) = start_first_node(&db).await;
    let other = one.start_on_same_host(&mut build_serve_command(&db)).await;
    browser.get("/panel/agents").await.press("Revoke").await;
    for round in 0..200 {
        let agent = client.open_connection(&browser, &["content:prepare"]).await;
        let form = browser.get("/panel/agents").await.form("Revoke");
        let revoke = async { assert_eq!(submit_at(&one, &form).await, 303) };
        revoke_under_load(&other, &agent, round, revoke).await;
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn no_call_is_accepted_after_a_cli_revocation_on_sqlite() {
    let db = TestDb::sqlite();
    let (node, browser, client) = start_first_node(&db).await;
    browser.get("/panel/agents").await.press("Revoke").await;
    for round in 0..200 {
        let agent = client.open_connection(&browser, &["content:prepare"]).await;
        let listed: Value = serde_json::from_slice(
            &db.command().args(["connection", "list", "--json"]).output().unwrap().stdout,
        )
        .unwrap();
        let mut command = tokio::process::Command::from(db.command());
        command.args(["connection", "revoke", listed[0]["id"].as_str().unwrap()]);
        revoke_under_load(&node, &agent, round, async {
            assert!(command.output().await.unwrap().status.success())
        })
        .await;
    }
}

/// The status of the same form, sent to `node`. Its redirect is not followed.
async fn submit_at(node: &ServerProcess, form: &BrowserForm) -> u16 {
    let url = format!("{}{}", node.url, &form.action[url::Position::BeforePath..]);
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .cookie_provider(form.browser.cookies.clone());
    client.build().unwrap().post(url).form(&form.fields).send().await.unwrap().status().as_u16()
}

#[tokio::test]
#[ignore = "slow"]
async fn an_operation_raced_by_two_nodes_takes_effect_once() {
    let db = create_postgres_database();
    let (one, browser, client) = start_first_node(&db).await;
    let other = one.start_on_same_host(&mut build_serve_command(&db)).await;
    let nodes = [&one, &other];
    let mut events = EventReader::open(point_agent_at(&other, &client).build_request(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": ["page:///p0"] } }),
    ))
    .await;
    events.next().await;

    for round in 0..20 {
        let back = browser.get(&client.authorize_url(&[])).await.press("Connect").await;
        let code = get_query_parameter(&back.location(), "code");
        let redeemed =
            join_all(nodes.map(async |node| point_agent_at(node, &client).redeem(&code, &[]).await.status))
                .await;
        assert_eq!(redeemed.iter().filter(|status| **status == 200).count(), 1, "{redeemed:?}");

        let agent = client.open_connection(&browser, &[]).await;
        let refreshed = join_all(
            nodes.map(async |node| point_agent_at(node, &agent).refresh().await.text("refresh_token")),
        )
        .await;
        assert!(refreshed[0] == refreshed[1] && refreshed[0] != agent.refresh_token);

        let set = client.call("create_page", build_page_arguments(&format!("/p{round}"), "Text.")).await;
        let publish =
            browser.get(&set["review_url"].as_str().unwrap().replace(SITE, "")).await.form("Publish");
        join_all(nodes.map(|node| submit_at(node, &publish))).await;
    }
    assert_eq!(events.next().await.unwrap()["params"]["uri"], "page:///p0");
    assert_eq!(browser.get("/panel/audit/export").await.body.matches("\"changes.publish\"").count(), 20);

    let now = mandate::Clock::default().now();
    // The next code is within the allowed drift, and unused. Both sign-ins start on the first node.
    let code = Authenticator::set_up(now, &browser).await.code(now + std::time::Duration::from_secs(30));
    let forms = join_all(nodes.map(async |_| {
        Browser::new(&one.url).sign_in(EMAIL, PASSWORD).await.form("Sign in").set("code", &code)
    }))
    .await;
    let statuses = join_all(nodes.iter().zip(&forms).map(|(node, form)| submit_at(node, form))).await;
    assert_eq!(statuses.iter().filter(|status| **status == 303).count(), 1, "{statuses:?}");
}

#[tokio::test]
#[ignore = "slow"]
async fn a_held_call_that_two_nodes_approve_runs_once() {
    let db = create_postgres_database();
    let one = ServerProcess::start(&mut shop::build_shop_command(&db)).await;
    let other = one.start_on_same_host(&mut shop::build_shop_command(&db)).await;
    let manager = shop::sign_in(&one, "manager").await;
    let agent = TestAgent::connect(&manager, &["orders:place", "orders:refund"]).await;
    agent.call("place_order", json!({ "sku": "kettle", "quantity": 1 })).await;
    for round in 1..=20 {
        let held = agent.call("refund_order", json!({ "id": 1, "reason": "Late." })).await;
        let approve = manager.get(held["review_url"].as_str().unwrap()).await.form("Approve");
        let mut statuses = join_all([&one, &other].map(|node| submit_at(node, &approve))).await;
        statuses.sort();
        assert_eq!(
            (statuses, agent.call("get_order", json!({ "id": 1 })).await["refunds"].take()),
            (vec![303, 409], json!(round))
        );
    }
}
