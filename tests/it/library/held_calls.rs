//! A held call belongs to the connection that made it, and its outcome is what happened.

use std::{sync::Arc, time::Duration};

use mandate::{Error, Result, Role, State, tool};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::sites::SiteFixture;
use crate::support::{
    agent::TestAgent,
    host::{run_with_timeout, wait_until_some},
};

pub(super) const REFUND: &str = "orders:refund";

/// Each run of `refund` without a delay sends a receiver, which closes when that run is dropped.
pub(super) type Runs = mpsc::UnboundedSender<oneshot::Receiver<()>>;

/// Refund an order.
#[tool(permission = "orders:refund", review = "orders:approve")]
async fn refund(cents: i64, runs: State<Runs>) -> Result<String> {
    match cents {
        ..0 => Err(Error::invalid("A refund cannot be negative.")),
        0 => {
            let (_alive, watched) = oneshot::channel();
            runs.send(watched).unwrap();
            std::future::pending().await
        }
        _ => Ok("Refunded.".into()),
    }
}

/// Takes longer than the site's calls may.
#[tool(permission = "orders:refund", review = "orders:approve", task)]
async fn export_orders() -> String {
    tokio::time::sleep(Duration::from_millis(2500)).await;
    "Exported.".into()
}

async fn get_outcome(agent: &TestAgent, held: &Value) -> Value {
    agent.call("get_held_call", json!({ "id": held["held_call"] })).await
}

#[derive(Clone, Copy, Debug)]
enum AuthorizationEnd {
    Revoke,
    UntickPermission,
    ChangePassword,
    ChangeRole,
}

const AUTHORIZATION_ENDS: [AuthorizationEnd; 4] = [
    AuthorizationEnd::Revoke,
    AuthorizationEnd::UntickPermission,
    AuthorizationEnd::ChangePassword,
    AuthorizationEnd::ChangeRole,
];

async fn end_authorization(fixture: &SiteFixture, ending: AuthorizationEnd) {
    let agents = fixture.sign_in("clerk").get(&fixture.site.url().join("/panel/agents")).await;
    match ending {
        AuthorizationEnd::Revoke => drop(agents.press("Revoke").await),
        AuthorizationEnd::UntickPermission => {
            agents.follow("Change permissions").await.form("Save").set_all("permission", &[]).submit().await;
        }
        AuthorizationEnd::ChangePassword => fixture.site.credentials_changed("clerk").await.unwrap(),
        AuthorizationEnd::ChangeRole => {
            let role: &Arc<Mutex<Role>> = &fixture.staff.0;
            role.lock().agents.withhold = [REFUND].into();
            fixture.site.roles_changed().await.unwrap();
        }
    }
}

#[actix_web::test]
async fn a_pending_call_is_withdrawn_when_its_connection_loses_the_permission() {
    for ending in AUTHORIZATION_ENDS {
        let fixture = SiteFixture::start_alone().await;
        let held = fixture.connect_clerk().await.call("refund", json!({ "cents": 5 })).await;
        let manager = fixture.sign_in("manager");
        let page = manager.get(held["review_url"].as_str().unwrap()).await;
        end_authorization(&fixture, ending).await;

        manager.get(&fixture.site.url().join("/panel/changes")).await.assert_contains("Nothing is waiting");
        page.press("Approve").await.assert_status(409).assert_contains("This was withdrawn: its");
        let outcome = get_outcome(&TestAgent::connect(&fixture.sign_in("clerk"), &[]).await, &held).await;
        assert_eq!(outcome["state"], "withdrawn", "{ending:?}");
        assert_eq!(fixture.list_audited_call_actions().await, ["call.hold", "call.withdraw"]);
    }
}

#[actix_web::test]
async fn a_running_call_is_cancelled_when_its_connection_loses_the_permission() {
    for ending in AUTHORIZATION_ENDS {
        let mut fixture = SiteFixture::start_alone().await;
        let held = fixture.connect_clerk().await.call("refund", json!({ "cents": 0 })).await;
        let approval =
            fixture.sign_in("manager").get(held["review_url"].as_str().unwrap()).await.form("Approve");
        let approval = tokio::spawn(approval.submit());
        let run = fixture.runs.recv().await.unwrap();
        end_authorization(&fixture, ending).await;

        run_with_timeout(run).await.unwrap_err();
        approval.await.unwrap().assert_contains("it was withdrawn while it ran");
        assert_eq!(fixture.list_audited_call_actions().await, ["call.hold", "call.approve", "call.withdraw"]);
    }
}

#[actix_web::test]
async fn a_withdrawn_call_keeps_no_arguments() {
    let fixture = SiteFixture::start_alone().await;
    let held = fixture.connect_clerk().await.call("refund", json!({ "cents": 5 })).await;
    let manager = fixture.sign_in("manager");
    let review_url = held["review_url"].as_str().unwrap();
    manager.get(review_url).await.assert_contains("cents5");
    end_authorization(&fixture, AuthorizationEnd::Revoke).await;
    manager.get(review_url).await.assert_status(200).assert_not_contains("cents5");
}

#[actix_web::test]
async fn identical_calls_from_two_connections_are_not_deduplicated() {
    let fixture = SiteFixture::start_alone().await;
    let first = fixture.connect_clerk().await.call("refund", json!({ "cents": 5 })).await;
    let second = fixture.connect_clerk().await.call("refund", json!({ "cents": 5 })).await;
    assert_ne!(first["held_call"], second["held_call"]);
}

#[actix_web::test]
async fn an_approved_call_that_fails_is_reported_as_failed() {
    let fixture = SiteFixture::start_alone().await;
    let agent = fixture.connect_clerk().await;
    let held = agent.call("refund", json!({ "cents": -1 })).await;
    let page = fixture.sign_in("manager").get(held["review_url"].as_str().unwrap()).await;
    page.press("Approve").await.assert_contains("and it failed").assert_contains("cannot be negative");
    assert_eq!(get_outcome(&agent, &held).await["state"], "failed");
    assert_eq!(fixture.list_audited_call_actions().await, ["call.hold", "call.approve", "call.fail"]);
}

#[actix_web::test]
async fn an_approved_task_has_a_tasks_timeout() {
    let fixture =
        SiteFixture::start_alone_with(|settings| settings.limits.call_time = Duration::from_secs(2)).await;
    let agent = fixture.connect_clerk().await;
    let held = agent.call("export_orders", json!({})).await;
    fixture.sign_in("manager").get(held["review_url"].as_str().unwrap()).await.press("Approve").await;
    let outcome = wait_until_some(async || {
        Some(get_outcome(&agent, &held).await).filter(|outcome| outcome["state"] != "running")
    })
    .await;
    assert_eq!(outcome["state"], "done");
}

#[tokio::test]
async fn the_inbox_pages_through_all_waiting_calls() {
    let fixture = SiteFixture::start_alone().await;
    let agent = TestAgent::connect(&fixture.sign_in("clerk"), &[REFUND]).await;
    for cents in 1..=130 {
        agent.call("refund", json!({ "cents": cents })).await;
    }
    let first_page = fixture.sign_in("manager").get(&fixture.site.url().join("/panel/changes")).await;
    let second_page = first_page.follow("More calls").await;
    let links = [first_page, second_page].map(|page| page.attributes("a[href*='/held/']", "href"));
    assert_eq!(std::collections::HashSet::<&String>::from_iter(links.iter().flatten()).len(), 130);
}
