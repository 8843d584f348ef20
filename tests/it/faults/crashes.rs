//! The process receives SIGKILL or SIGTERM.

use std::{cell::RefCell, time::Duration};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::support::host::{EventReader, run_with_timeout};

const PAGES_PER_SET: usize = 4;

/// What the server has acknowledged of one change set, whose pages are under `parent_path`.
struct Acknowledged {
    parent_path: String,
    set: Value,
    pages: usize,
    published: bool,
}

/// The result, or `None` once the server has exited.
async fn try_call_tool(agent: &TestAgent, tool: &str, arguments: Value) -> Option<Value> {
    let response = agent
        .build_request("tools/call", json!({ "name": tool, "arguments": arguments }))
        .send()
        .await
        .ok()?;
    let mut reply: Value = response.json().await.ok()?;
    assert!(reply["result"]["structuredContent"].is_object(), "{reply}");
    Some(reply["result"]["structuredContent"].take())
}

async fn write_until_killed(agent: &TestAgent, name: String, log: &RefCell<Vec<Acknowledged>>) -> Option<()> {
    for number in 0.. {
        let parent_path = format!("/{name}-{number}");
        let mut set = try_call_tool(agent, "start_changes", json!({ "title": parent_path })).await?;
        let entry = log.borrow().len();
        log.borrow_mut().push(Acknowledged {
            parent_path: parent_path.clone(),
            set: set["change_set"].clone(),
            pages: 0,
            published: false,
        });
        for number in 0..PAGES_PER_SET {
            let mut page = build_page_arguments(&format!("{parent_path}/{number}"), "Text.");
            page["change_set"] = set["change_set"].clone();
            set = try_call_tool(agent, "create_page", page).await?;
            log.borrow_mut()[entry].pages += 1;
        }
        try_call_tool(agent, "publish_changes", build_version_arguments(&set)).await?;
        log.borrow_mut()[entry].published = true;
    }
    None
}

#[tokio::test]
#[ignore = "slow"]
async fn fifty_kills_lose_no_acknowledged_write_and_leave_no_partial_publication() {
    for db in [TestDb::sqlite(), create_postgres_database()] {
        let ((mut node, _, agent), log) = (start_first_node(&db).await, RefCell::new(Vec::new()));
        for round in 0..50 {
            let agent = point_agent_at(&node, &agent);
            let writers =
                join_all((0..3).map(|writer| write_until_killed(&agent, format!("r{round}w{writer}"), &log)));
            let kill = async {
                // After some progress, however slow the machine, and then at any point of a write.
                let writes =
                    || log.borrow().iter().map(|set| set.pages + usize::from(set.published)).sum::<usize>();
                let enough = writes() + 6 + round % 14;
                while writes() < enough {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                std::thread::sleep(Duration::from_micros(round as u64 * 370 % 5000));
                node.kill();
            };
            tokio::join!(writers, kill);
            node = ServerProcess::start(&mut build_serve_command(&db)).await;
        }

        let agent = point_agent_at(&node, &agent);
        let log = log.into_inner();
        let empty = agent.call("start_changes", json!({ "title": "Nothing" })).await["change_set"].take();
        let count = async |parent_path: &str, set: &Value| {
            agent.call("find_pages", json!({ "under": parent_path, "change_set": set })).await["total"]
                .as_u64()
                .unwrap() as usize
        };
        for Acknowledged { parent_path, set, pages, published } in &log {
            match count(parent_path, &empty).await {
                PAGES_PER_SET => {}
                0 if !published => {
                    assert!(count(parent_path, set).await >= *pages, "{parent_path} lost a page")
                }
                live => panic!("{parent_path} has {live} live pages"),
            }
        }
        let published = log.iter().filter(|set| set.published).count();
        assert!(
            published > 10 && log.len() - published > 10,
            "{published} of {} sets were published",
            log.len()
        );
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn sigterm_ends_streams_cleanly_and_lets_calls_finish() {
    let db = TestDb::sqlite();
    let (mut node, _, agent) = start_first_node(&db).await;
    let mut events =
        EventReader::open(agent.build_request("subscriptions/listen", json!({ "notifications": {} }))).await;
    events.next().await;
    let mut trickle = tokio::net::TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap();
    trickle
        .write_all(b"POST /oauth/token HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n")
        .await
        .unwrap();

    // While this is open, the server's write has to wait.
    let other = mandate::Db::open(&db.url).unwrap();
    let holding = other.begin().await.unwrap();
    let stop = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        run_program("kill", &["-TERM", &node.child.id().to_string()]);
        assert_eq!(
            (events.next().await.unwrap()["result"]["resultType"].take(), events.next().await),
            (json!("complete"), None)
        );
        holding.rollback().await;
    };
    let (created, ()) = tokio::join!(agent.call("create_page", build_page_arguments("/last", "Text.")), stop);
    assert!(created["change_set"].is_string());

    let _ = run_with_timeout(trickle.read_to_end(&mut Vec::new())).await;
    assert!(node.child.wait().unwrap().success());
}
