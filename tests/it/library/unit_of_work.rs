//! Every way that a message can end, with the database read afterwards.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use mandate::{Cancellation, Db, Error, Result, Scope, State, tool};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::{
    agent::JsonReply,
    database::TestDb,
    host::{
        Host, build_rpc_request, build_test_settings, create_module_builder, run_with_timeout,
        wait_until_some,
    },
    notes::{add_note, list_notes, open_database},
};

#[derive(Default)]
struct Probe {
    started: Notify,
    made: AtomicUsize,
    disposed: AtomicUsize,
    kept: Mutex<Option<Db>>,
}

/// Writes a note in a transaction, and ends as it is told to.
#[tool]
async fn transact(end: String, leak: bool, db: Db, probe: State<Arc<Probe>>) -> Result<&'static str> {
    let tx = db.begin().await?;
    tx.run(|conn| add_note(conn, "from the tool")).await?;
    let open = match end.as_str() {
        "commit" => return tx.commit().await.map(|()| "Committed."),
        "rollback" => {
            tx.rollback().await;
            return Ok("Rolled back.");
        }
        _ => Arc::new(tx),
    };
    if leak {
        std::mem::forget(Arc::clone(&open));
    }
    match end.as_str() {
        "error" => Err(Error::invalid("Refused.")),
        "write" => db.write(|conn| add_note(conn, "inside")).await.map(|()| "Wrote."),
        "panic" => panic!("with a transaction open"),
        "wait" => {
            probe.started.notify_one();
            std::future::pending().await
        }
        _ => Ok("Returned."),
    }
}

struct Fixture {
    host: Host,
    db: Db,
    probe: Arc<Probe>,
    _test: TestDb,
}

impl Fixture {
    async fn start(call_time: Duration) -> Self {
        let test = TestDb::new();
        let probe = Arc::<Probe>::default();
        let db = open_database(&test).await;
        let settings = build_test_settings(|settings| settings.limits.call_time = call_time);
        let host = Host::start(
            create_module_builder(module_path!()).settings(settings).db(db.clone()).state(Arc::clone(&probe)),
        );
        Self { host, db, probe, _test: test }
    }

    async fn text(&self, tool: &str, arguments: Value) -> Value {
        self.host.agent("ada").try_call(tool, arguments).await.body["result"]["content"][0]["text"].take()
    }

    /// The tool's write is gone, and its locks with it, before the transaction's own deadline could
    /// have released them.
    async fn assert_rolled_back(&self) {
        let same = self
            .db
            .write(|conn| add_note(conn, "from the tool").and(Err::<(), _>(Error::invalid("got through"))));
        let same = tokio::time::timeout(Duration::from_secs(4), same).await.expect("the locks are free");
        assert_eq!(same.unwrap_err().to_string(), "got through");
        assert!(list_notes(&self.db).await.is_empty());
    }
}

const LONG_TIMEOUT: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_commit_is_kept() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    assert_eq!(fixture.text("transact", json!({ "end": "commit", "leak": false })).await, "Committed.");
    assert_eq!(list_notes(&fixture.db).await, ["from the tool"]);
}

#[tokio::test]
async fn an_open_transaction_is_rolled_back_on_return_error_and_panic() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    let failed = "Tool execution failed.";
    for (end, error_text) in [
        ("return", failed),
        ("error", "Refused."),
        ("panic", failed),
        ("write", failed),
        ("rollback", "Rolled back."),
    ] {
        for leak in [false, true] {
            assert_eq!(
                fixture.text("transact", json!({ "end": end, "leak": leak })).await,
                error_text,
                "{end}"
            );
            fixture.assert_rolled_back().await;
        }
    }
}

#[tokio::test]
async fn an_open_transaction_is_rolled_back_at_the_deadline() {
    let fixture = Fixture::start(Duration::from_millis(200)).await;
    for leak in [false, true] {
        let error_text = fixture.text("transact", json!({ "end": "wait", "leak": leak })).await;
        assert!(error_text.as_str().unwrap().starts_with("The call took too long"), "{error_text}");
        fixture.assert_rolled_back().await;
    }
}

#[tokio::test]
async fn an_open_transaction_is_rolled_back_when_the_client_disconnects() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    for leak in [false, true] {
        tokio::select! {
            error_text = fixture.text("transact", json!({ "end": "wait", "leak": leak })) => panic!("{error_text}"),
            () = fixture.probe.started.notified() => {}
        }
        fixture.assert_rolled_back().await;
    }
}

#[tokio::test]
async fn an_open_transaction_is_rolled_back_when_the_client_cancels() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    let session = fixture.host.initialize("ada", "2025-11-25", json!({})).await;
    let send = |body: Value| fixture.host.post("ada", &body).header("mcp-session-id", &session).send();
    for leak in [false, true] {
        let call = send(build_rpc_request(
            7,
            "tools/call",
            json!({ "name": "transact", "arguments": { "end": "wait", "leak": leak } }),
        ));
        let cancel = async {
            fixture.probe.started.notified().await;
            send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } })).await
        };
        let (call, cancel) = run_with_timeout(async { tokio::join!(call, cancel) }).await;
        assert_eq!(
            (cancel.unwrap().status().as_u16(), call.unwrap().text().await.unwrap().as_str()),
            (202, "")
        );
        fixture.assert_rolled_back().await;
    }
}

/// Keeps its `Db` past the end of its call.
#[tool]
async fn keep_db(db: Db, probe: State<Arc<Probe>>) {
    *probe.kept.lock() = Some(db);
}

#[tokio::test]
async fn a_call_that_has_ended_can_no_longer_write() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    assert_eq!(fixture.text("keep_db", json!({})).await, "Done.");
    let kept = fixture.probe.kept.lock().take().unwrap();
    assert!(kept.write(|conn| add_note(conn, "late")).await.is_err() && kept.begin().await.is_err());
    assert!(list_notes(&kept).await.is_empty());
}

struct Scoped(usize, Arc<Probe>);

impl Drop for Scoped {
    fn drop(&mut self) {
        self.1.disposed.fetch_add(1, SeqCst);
        panic!("even a value that panics as it goes disturbs nothing");
    }
}

/// Tells which values it finds in its scope, and leaks its handle on it.
#[tool]
async fn use_scope(scope: Scope, probe: State<Arc<Probe>>) -> String {
    let number =
        || scope.get_or_insert_with(|| Scoped(probe.made.fetch_add(1, SeqCst), Arc::clone(&probe))).0;
    std::mem::forget(scope.clone());
    format!("{} {}", number(), number())
}

#[tokio::test]
async fn each_message_has_a_fresh_scope_that_is_disposed_of() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    for expected in ["0 0", "1 1"] {
        assert_eq!(fixture.text("use_scope", json!({})).await, expected);
    }
    wait_until_some(async || (fixture.probe.disposed.load(SeqCst) == 2).then_some(())).await;
}

/// Blocks its thread until its call is over.
#[tool]
fn block(cancellation: Cancellation, probe: State<Arc<Probe>>) {
    probe.started.notify_one();
    while !cancellation.is_cancelled() {
        std::thread::sleep(Duration::from_millis(5));
    }
    probe.disposed.fetch_add(1, SeqCst);
}

#[tokio::test]
async fn a_sync_tool_blocks_no_worker_and_observes_cancellation() {
    let fixture = Fixture::start(LONG_TIMEOUT).await;
    let meanwhile = async {
        fixture.probe.started.notified().await;
        JsonReply::from_request(fixture.host.agent("bo").build_request("tools/list", json!({}))).await.status
    };
    tokio::select! {
        error_text = fixture.text("block", json!({})) => panic!("{error_text}"),
        status = run_with_timeout(meanwhile) => assert_eq!(status, 200),
    }
    wait_until_some(async || (fixture.probe.disposed.load(SeqCst) == 1).then_some(())).await;
}
