//! Databases of earlier versions open without data loss. Each release adds a database to `fixtures`, and never
//! changes one that is there.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::tests::{
    site::TestSite,
    support::{PASSWORD, agent::TestAgent, database::TestDb},
};

const PICTURE: &[u8] = include_bytes!("../../../examples/conformance/pixel.png");

/// An imported Markdown site with a translation, a draft and a picture. An editor's agent has
/// published an edit and a move, and has a commented change waiting.
const FIRST: &[u8] = include_bytes!("fixtures/0.1.0.db");

#[tokio::test]
async fn a_database_of_0_1_0_opens_in_place_and_restores_as_a_backup() {
    let in_place = TestDb::sqlite();
    let restored = TestDb::new();
    std::fs::write(&in_place.url, FIRST).unwrap();
    std::fs::write(restored.dir().join("old.db"), FIRST).unwrap();
    assert!(
        restored
            .command()
            .args(["restore", "old.db", "--keep-connections"])
            .output()
            .unwrap()
            .status
            .success()
    );

    for db in [in_place, restored] {
        let site = TestSite::start_on_database(Arc::new(db), Default::default(), |_| ()).await;
        // Connections expire after 30 days, so no list shows these for long.
        let count =
            diesel::dsl::sql::<diesel::sql_types::BigInt>("(SELECT count(*) FROM mandate_connections)");
        let connections = site
            .site
            .db()
            .read(|conn| Ok(diesel::RunQueryDsl::get_result::<i64>(diesel::select(count), conn)?));
        assert_eq!(connections.await.unwrap(), 2);
        assert!(site.run_ok(&["role", "show", "careful"], "").await.contains("content:publish"));
        assert!(site.run_ok(&["client", "list"], "").await.contains("Desk"));

        let editor = site.create_browser();
        editor.sign_in("editor@example.com", PASSWORD).await;
        let agent =
            TestAgent::with_client_id(&site.url, "desk").open_connection(&editor, &["content:prepare"]).await;
        let found = agent.call("find_pages", json!({ "query": "harbour" })).await;
        assert_eq!((&found["total"], &found["pages"][0]["path"]), (&json!(1), &json!("/visit")));
        let german = agent.call("get_page", json!({ "path": "/visit", "language": "de" })).await;
        assert_eq!(german["fields"]["title"], "Besuch");
        assert_eq!(agent.call("get_page", json!({ "path": "/plans" })).await["status"], "draft");
        assert_eq!(editor.get("/old").await.url.path(), "/new");
        editor
            .get("/panel/pages/history?path=/visit")
            .await
            .assert_contains("Import")
            .assert_contains("Desk");
        let trail = editor.get("/panel/audit/export").await.body;
        let actions: Vec<_> =
            trail.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["action"].take()).collect();
        assert!(
            ["content.import", "changes.publish", "connection.create"]
                .iter()
                .all(|action| actions.contains(&json!(action)))
        );

        let waiting = editor.get("/panel/changes").await.attribute("tbody a", "href");
        editor.get(&waiting).await.assert_contains("Ready for review.").press("Publish").await;
        site.run_ok(&["export", "out"], "").await;
        let exported = |name: &str| std::fs::read(site.db.dir().join("out").join(name)).unwrap();
        assert_eq!(
            exported("visit/index.md"),
            b"---\r\ntitle: 'Visit' # kept\r\n---\r\nThe harbour opens at ten, on weekdays.\r\n"
        );
        assert_eq!(exported("visit/map.png"), PICTURE);
    }
}

#[test]
fn a_refused_restore_does_not_migrate_its_target() {
    use diesel::prelude::*;

    let db = TestDb::sqlite();
    let old_database = include_bytes!("fixtures/0.1.0.db");
    std::fs::write(&db.url, old_database).unwrap();
    std::fs::write(db.dir().join("old.db"), old_database).unwrap();
    let output = db.command().args(["restore", "old.db"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("The database is not empty"), "{output:?}");
    let newest_version =
        diesel::dsl::sql::<diesel::sql_types::BigInt>("(SELECT max(version) FROM mandate_schema)");
    let mut conn = SqliteConnection::establish(&db.url).unwrap();
    assert_eq!(diesel::select(newest_version).get_result(&mut conn), Ok(1_i64));
}
