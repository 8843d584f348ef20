//! Faults, with real processes. These are slow and need root, PostgreSQL and nginx, so `.ci/run`
//! runs them with `--ignored`.

mod crashes;
mod exhaustion;
mod floods;
mod nodes;
mod outages;
mod proxies;
mod stalls;
mod systemd;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{agent::TestAgent, browser::Browser, database::TestDb, process::ServerProcess};

const EMAIL: &str = "admin@example.com";
/// The site URL, shared by all nodes and restarts.
const SITE: &str = "http://localhost:1";

/// A database on the run's PostgreSQL.
fn create_postgres_database() -> TestDb {
    let db = TestDb::new();
    assert!(db.url.starts_with("postgres"), "set MANDATE_TEST_POSTGRES");
    db
}

fn build_serve_command(db: &TestDb) -> Command {
    let mut command = db.command();
    command.arg("serve").envs([("MANDATE_URL", SITE), ("MANDATE_CALLS_PER_MINUTE", "0")]);
    command
}

/// Limits `command` to `bytes` of writable memory. The process aborts if it exceeds the limit.
fn limit_command_memory(command: &Command, bytes: u64) -> Command {
    let mut capped = Command::new("prlimit");
    capped.arg(format!("--data={bytes}")).arg(command.get_program()).args(command.get_args());
    capped
        .envs(command.get_envs().map(|(key, value)| (key, value.unwrap())))
        .env("MIMALLOC_ARENA_RESERVE", "32MiB");
    capped
}

fn build_request_head(agent: &TestAgent, length: usize) -> String {
    let headers = format!("host: localhost\r\ncontent-type: application/json\r\ncontent-length: {length}");
    format!("POST /mcp HTTP/1.1\r\nauthorization: Bearer {}\r\n{headers}\r\n\r\n", agent.token)
}

fn find_free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts the first node, with an admin who is signed in and has connected an agent.
async fn start_first_node(db: &TestDb) -> (ServerProcess, Browser, TestAgent) {
    db.add_user(EMAIL, "admin");
    let node = ServerProcess::start(&mut build_serve_command(db)).await;
    let (browser, agent) = TestAgent::sign_in_and_connect(&node.url, EMAIL).await;
    (node, browser, agent)
}

fn point_agent_at(node: &ServerProcess, agent: &TestAgent) -> TestAgent {
    TestAgent { base: node.url.clone(), ..agent.clone() }
}

fn build_page_arguments(path: &str, body: &str) -> Value {
    json!({ "path": path, "status": "listed", "fields": { "title": path, "body": body } })
}

fn build_version_arguments(set: &Value) -> Value {
    json!({ "change_set": set["change_set"], "version": set["version"] })
}

fn run_program(program: &str, arguments: &[&str]) {
    let output =
        Command::new(program).args(arguments).output().unwrap_or_else(|error| panic!("{program}: {error}"));
    assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}
