//! The response to a call that is stopped says what happened to its writes.

use std::{sync::mpsc, time::Duration};

use diesel::{connection::SimpleConnection, dsl::sql, prelude::*, sql_types::BigInt};
use mandate::{Db, Result, tool};
use serde_json::json;

use crate::support::{
    database::TestDb,
    host::{build_test_settings, create_module_builder, parse_caller},
};

const CALL_TIMEOUT: Duration = Duration::from_millis(500);

/// Inserts a note. Another write, which is queued meanwhile, joins its transaction and outlasts the timeout.
#[tool]
async fn insert_beside_slow_write(db: Db, other_db: mandate::State<Db>) -> Result<String> {
    let (queued, is_queued) = mpsc::channel();
    let blocker = other_db.write(move |_| Ok(is_queued.recv()?));
    let others = async {
        let slow_write = async {
            tokio::task::yield_now().await;
            let block_writer = |_: &mut _| {
                std::thread::sleep(2 * CALL_TIMEOUT);
                Ok(())
            };
            other_db.write(block_writer).await
        };
        let release = async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            queued.send(()).unwrap();
        };
        drop(tokio::join!(blocker, slow_write, release));
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = others => never,
        inserted = db.write(|conn| Ok(conn.batch_execute("INSERT INTO notes VALUES (1)")?)) => inserted.map(|()| "Inserted.".into()),
    }
}

/// Inserts a note, and never returns.
#[tool]
async fn insert_and_hang(db: Db) -> Result<String> {
    db.write(|conn| Ok(conn.batch_execute("INSERT INTO notes VALUES (1)")?)).await?;
    std::future::pending().await
}

/// Calls `tool`, and returns its text with the number of notes afterwards.
async fn call_and_count(tool: &str) -> (String, i64) {
    let file = TestDb::sqlite();
    let db = Db::open(&file.url).unwrap();
    db.write(|conn| Ok(conn.batch_execute("CREATE TABLE notes (id BIGINT)")?)).await.unwrap();
    let settings = build_test_settings(|settings| settings.limits.call_time = CALL_TIMEOUT);
    let mandate = create_module_builder(module_path!()).settings(settings).db(db.clone()).build().unwrap();
    let text = mandate.client(parse_caller("ada")).call(tool, json!({})).await.unwrap().text().to_owned();
    let count =
        db.write(|conn| Ok(diesel::select(sql::<BigInt>("(SELECT count(*) FROM notes)")).get_result(conn)?));
    (text, count.await.unwrap())
}

#[tokio::test]
async fn a_write_that_commits_after_the_timeout_gets_its_result() {
    assert_eq!(call_and_count("insert_beside_slow_write").await, ("Inserted.".into(), 1));
}

#[tokio::test]
async fn a_call_that_times_out_after_a_commit_reports_the_commit() {
    let (text, count) = call_and_count("insert_and_hang").await;
    assert!(text.contains("had already committed changes") && count == 1, "{text}");
}
