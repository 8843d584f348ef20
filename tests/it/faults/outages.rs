//! The database stops, hangs, or runs out of disk space.

use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::support::{
    agent::JsonReply,
    host::{run_with_timeout, wait_until_some},
};

/// A PostgreSQL of this test's own, which it can stop.
struct Cluster {
    directory: TempDir,
    port: u16,
}

impl Cluster {
    fn start() -> Self {
        let port = find_free_port();
        let cluster = Self { directory: tempfile::tempdir().unwrap(), port };
        run_program("chown", &["postgres", cluster.directory.path().to_str().unwrap()]);
        assert!(cluster.program("initdb", &["--auth", "trust", "--no-sync"]));
        assert!(cluster.control("start"));
        cluster
    }

    fn program(&self, name: &str, arguments: &[&str]) -> bool {
        let programs = std::env::var("MANDATE_TEST_POSTGRES_BIN")
            .expect("MANDATE_TEST_POSTGRES_BIN names the folder of initdb");
        let mut command = Command::new("runuser");
        command
            .args(["-u", "postgres", "--", &format!("{programs}/{name}"), "--pgdata", "data"])
            .args(arguments);
        command.current_dir(&self.directory).stdout(std::process::Stdio::null()).status().unwrap().success()
    }

    fn control(&self, act: &str) -> bool {
        let options =
            format!("-p {} -k {} -c listen_addresses=127.0.0.1", self.port, self.directory.path().display());
        self.program("pg_ctl", &[act, "--wait", "--mode", "immediate", "--log", "log", "--options", &options])
    }

    /// Signals the server and each of its backends, if it is running.
    fn signal(&self, signal: &str) {
        if let Ok(pids) = std::fs::read_to_string(self.directory.path().join("data/postmaster.pid")) {
            run_program("kill", &[signal, pids.lines().next().unwrap()]);
            run_program("pkill", &[signal, "--parent", pids.lines().next().unwrap()]);
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.signal("-CONT");
        self.control("stop");
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn while_postgres_is_down_or_hangs_calls_get_503_and_then_it_recovers_by_itself() {
    let cluster = Cluster::start();
    let mut db = TestDb::sqlite();
    db.url = format!("postgres://postgres@127.0.0.1:{}/postgres", cluster.port);
    let (_node, browser, agent) = start_first_node(&db).await;
    let ready = async || browser.get("/readyz").await.status;

    for hangs in [false, true] {
        let set = agent.call("create_page", build_page_arguments(&format!("/before-{hangs}"), "Text.")).await;
        if hangs {
            cluster.signal("-STOP")
        } else {
            assert!(cluster.control("stop"))
        }
        // After the lease expires, cached credentials no longer authorize requests.
        tokio::time::sleep(Duration::from_millis(210)).await;
        assert_eq!(run_with_timeout(agent.get_status()).await, 503);
        wait_until_some(async || (ready().await == 503).then_some(())).await;
        // These would take minutes if each of them waited for the database.
        let refusals = async {
            for _ in 0..100 {
                let refused = agent.request("tools/list", json!({})).await;
                assert_eq!((refused.status, refused.header("retry-after")), (503, "1"));
                browser.get("/panel/changes").await.assert_status(503);
            }
        };
        run_with_timeout(refusals).await;
        browser.get("/healthz").await.assert_status(200);

        if hangs {
            cluster.signal("-CONT")
        } else {
            assert!(cluster.control("start"))
        }
        wait_until_some(async || (ready().await == 200).then_some(())).await;
        agent.call("publish_changes", build_version_arguments(&set)).await;
    }
}

/// A file system of a few megabytes.
struct SmallDisk(TempDir);

impl SmallDisk {
    fn mount(&self, options: &str) {
        run_program("mount", &["-t", "tmpfs", "-o", options, "tmpfs", self.0.path().to_str().unwrap()]);
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.path()).status();
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn a_full_disk_gives_a_clear_error_and_no_false_acknowledgement() {
    let disk = SmallDisk(tempfile::tempdir().unwrap());
    let mut db = TestDb::sqlite();
    disk.mount("size=6m");
    db.url = disk.0.path().join("mandate.db").display().to_string();
    let (mut node, _, agent) = start_first_node(&db).await;

    // Built first: the server closes a connection that stays idle while a slow client builds its requests.
    let build_request = |number: usize| {
        let arguments = build_page_arguments(&format!("/p{number}"), &"word ".repeat(20_000));
        agent.build_request("tools/call", json!({ "name": "create_page", "arguments": arguments }))
    };
    let requests: Vec<_> = (0..120).map(build_request).collect();
    let create = async |request| {
        let result = JsonReply::from_request(request).await.body["result"].take();
        let is_full = result["content"][0]["text"].as_str().unwrap().contains("disk is full");
        assert_eq!(result["isError"] == true, is_full, "{result}");
        !is_full
    };
    // Concurrently, so that the disk fills in the middle of a shared commit.
    let acknowledged = futures_util::future::join_all(requests.into_iter().map(create)).await;
    assert!(acknowledged.contains(&true) && acknowledged.contains(&false), "{acknowledged:?}");
    assert_eq!(agent.get_status().await, 200);
    node.kill();

    disk.mount("remount,size=64m");
    let node = ServerProcess::start(&mut build_serve_command(&db)).await;
    for (number, acknowledged) in acknowledged.into_iter().enumerate() {
        let read = point_agent_at(&node, &agent)
            .try_call("get_page", json!({ "path": format!("/p{number}") }))
            .await;
        assert_eq!(read.body["result"]["isError"] != true, acknowledged, "page {number}");
    }
    let checked =
        String::from_utf8(db.command().arg("check").env("MANDATE_AGENTS", "false").output().unwrap().stdout)
            .unwrap();
    assert!(checked.contains("mandate.db is whole"), "{checked}");
}
