//! A write checks its connection again, inside its own transaction.

use actix_web::web::Data;
use mandate::{Db, Result, State, tool};
use serde_json::json;
use tokio::sync::Barrier;

use crate::tests::{
    site::TestSite,
    support::{
        agent::TestAgent,
        host::Host,
        notes::{add_note, list_notes, open_database},
    },
};

/// Meets the test twice, and then writes.
#[tool(permission = "content:prepare")]
async fn write_later(db: Db, barrier: State<Barrier>) -> Result<()> {
    barrier.wait().await;
    barrier.wait().await;
    db.write(|conn| add_note(conn, "late")).await
}

#[tokio::test]
async fn a_call_that_lost_any_permission_meanwhile_writes_nothing() {
    let site = TestSite::start().await;
    let barrier = Data::new(Barrier::new(2));
    let db = open_database(&site.db).await;
    let mandate = crate::app::create_builder(&site.site)
        .discover([module_path!()])
        .data(barrier.clone())
        .build()
        .unwrap();
    let host = Host::without_middleware(mandate);
    let (user, agent) = site.create_user_with_agent("editor").await;
    let agent = TestAgent { base: host.url.clone(), ..agent };

    let narrow = async {
        barrier.wait().await;
        let form = user.get("/panel/agents").await.follow("Change permissions").await.form("Save");
        form.set_all("permission", &["content:prepare", "content:publish"]).submit().await;
        barrier.wait().await;
    };
    let (refusal, ()) = tokio::join!(agent.call_expecting_error("write_later", json!({})), narrow);
    assert_eq!(refusal, "This connection lost the permission content:delete during the call.");

    let revoke = async {
        barrier.wait().await;
        user.get("/panel/agents").await.press("Revoke").await;
    };
    assert_eq!(tokio::join!(agent.try_call("write_later", json!({})), revoke).0.status, 401);
    assert!(list_notes(&db).await.is_empty());
}
