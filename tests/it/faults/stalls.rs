//! What the server waits for stops answering: the database's write lock, or whoever reads the log.

use std::{process::Stdio, time::Duration};

use diesel::{Connection, SqliteConnection, connection::SimpleConnection};
use futures_util::future::join_all;

use super::*;
use crate::support::host::{run_with_timeout, wait_until_some};

#[tokio::test]
#[ignore = "slow"]
async fn writes_behind_another_process_lock_share_one_timeout_and_fail_readiness() {
    let db = TestDb::sqlite();
    let (_node, browser, agent) = start_first_node(&db).await;
    let mut other_process = SqliteConnection::establish(&db.url).unwrap();
    other_process.batch_execute("PRAGMA busy_timeout = 10000; BEGIN IMMEDIATE").unwrap();

    let writes = join_all(
        (0..4).map(|number| agent.try_call("start_changes", json!({ "title": format!("Set {number}") }))),
    );
    let meanwhile = async {
        wait_until_some(async || (browser.get("/readyz").await.status == 503).then_some(())).await;
        agent.call("get_site", json!({})).await;
        let second_node = ServerProcess::start(&mut build_serve_command(&db)).await;
        run_with_timeout(point_agent_at(&second_node, &agent).call("get_site", json!({}))).await;
    };
    // Two timeouts in sequence would take a minute.
    let (replies, ()) =
        tokio::time::timeout(Duration::from_secs(50), async { tokio::join!(writes, meanwhile) })
            .await
            .unwrap();
    for reply in replies {
        assert!(reply.body.to_string().contains("The database is busy"), "{reply:?}");
    }

    other_process.batch_execute("ROLLBACK").unwrap();
    agent.call("start_changes", json!({ "title": "Afterwards" })).await;
    wait_until_some(async || (browser.get("/readyz").await.status == 200).then_some(())).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_log_that_nobody_reads_stops_neither_calls_nor_shutdown() {
    let db = TestDb::sqlite();
    let address = format!("127.0.0.1:{}", find_free_port());
    let mut command = tokio::process::Command::from(build_serve_command(&db));
    command.envs([("MANDATE_LISTEN", &*address), ("MANDATE_LOG_JSON", "true"), ("MCP_HTTP_PUBLIC", "true")]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    wait_until_some(async || tokio::net::TcpStream::connect(&address).await.ok()).await;

    let agent = TestAgent::with_client_id(&format!("http://{address}"), "");
    for _ in 0..3000 {
        assert_eq!(run_with_timeout(agent.get_status()).await, 200);
    }
    run_program("kill", &["-TERM", &child.id().unwrap().to_string()]);
    assert!(run_with_timeout(child.wait()).await.unwrap().success());
}

#[tokio::test]
#[ignore = "slow"]
async fn an_interrupted_backup_leaves_no_file() {
    let db = TestDb::sqlite();
    let (node, _, agent) = start_first_node(&db).await;
    let link = agent.call("upload_file", json!({ "path": "/film.mp3" })).await;
    let url = link["upload_url"].as_str().unwrap().replace(SITE, &node.url);
    assert_eq!(agent.http.put(url).body(vec![1; 45 << 20]).send().await.unwrap().status(), 201);

    let output_directory = tempfile::tempdir().unwrap();
    let count_files = || output_directory.path().read_dir().unwrap().count();
    for signal in ["-INT", "-TERM"] {
        let mut backup =
            db.command().arg("backup").arg(output_directory.path().join("site.backup")).spawn().unwrap();
        wait_until_some(async || (count_files() > 0).then_some(())).await;
        run_program("kill", &[signal, &backup.id().to_string()]);
        assert!(!backup.wait().unwrap().success());
        assert_eq!(count_files(), 0, "{signal}");
    }
}
