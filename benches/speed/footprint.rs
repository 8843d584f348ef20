//! What the server costs at rest, and what open streams and stored connections cost its calls.

use std::time::{Duration, Instant};

use diesel::{Connection, SqliteConnection, connection::SimpleConnection};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    load::Load,
    machine::{self, compute_median, read_memory_megabytes},
    servers::{Kind, Server, USER},
    support::{agent::JsonReply, database::TestDb, process::ServerProcess},
    versus::build_small_echo_case,
};

const STREAM_COUNT: usize = 10_000;

/// Copies the one connection, and its token, 100,000 times.
const MANY_CONNECTIONS: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
    INSERT INTO mandate_connections
    SELECT id || n, user_id, client_id, site_url, randomblob(32), agent_name, provenance, scope, created_at, active_at, used, scope, site_key
    FROM mandate_connections, numbers;
    INSERT INTO mandate_tokens
    SELECT randomblob(32), id, TRUE, (SELECT max(expires_at) FROM mandate_tokens), NULL FROM mandate_connections;";

pub async fn measure_footprint() {
    machine::raise_file_limit();
    let db = TestDb::sqlite();
    let http = reqwest::Client::new();
    let mut starts = Vec::new();
    db.add_user(USER, "admin");
    for _ in 0..5 {
        let started = Instant::now();
        let server = ServerProcess::start(db.command().arg("serve")).await;
        assert_eq!(JsonReply::from_request(http.get(format!("{}/readyz", server.url))).await.status, 200);
        let ready = started.elapsed();
        tokio::time::sleep(Duration::from_secs(2)).await;
        starts.push((ready.as_secs_f64() * 1e3, read_memory_megabytes(server.child.id(), "VmRSS")));
    }
    println!("| Measure | Result |\n|---|--:|");
    println!(
        "| `mandate serve`, until `/readyz` answers | {:.0} ms |",
        compute_median(starts.iter().map(|start| start.0))
    );
    println!("| Its memory when idle | {:.0} MB |", compute_median(starts.iter().map(|start| start.1)));

    let cores = machine::select_cores();
    let plain = Server::start(Kind::Mandate, cores).await;
    let loaded = Server::start(Kind::Mandate, cores).await;
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let listen = Load::new(
        build_small_echo_case().load(&loaded).url,
        &loaded.agent.token,
        "subscriptions/listen",
        filter,
    );
    let mut streams = Vec::new();
    for _ in 0..STREAM_COUNT {
        let mut socket = listen.connect().await.unwrap();
        let mut status = [0; 12];
        socket.write_all(&listen.request()).await.unwrap();
        socket.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        streams.push(socket);
    }
    println!(
        "| Memory with 10,000 open streams | {:.0} MB |",
        read_memory_megabytes(loaded.process.child.id(), "VmRSS")
    );
    println!(
        "| Echo beside them, against none | {:+.1}% |",
        measure_throughput_change(&plain, &loaded).await
    );
    drop((streams, loaded));

    let loaded = Server::start(Kind::Mandate, cores).await;
    SqliteConnection::establish(&loaded.db.url)
        .unwrap()
        .batch_execute(&format!("PRAGMA busy_timeout = 5000; {MANY_CONNECTIONS}"))
        .unwrap();
    println!(
        "| Echo with 100,000 stored connections, against one | {:+.1}% |",
        measure_throughput_change(&plain, &loaded).await
    );
}

/// Throughput of `loaded` relative to `plain`, as a percentage change over alternating runs.
async fn measure_throughput_change(plain: &Server, loaded: &Server) -> f64 {
    let row = build_small_echo_case();
    let mut ratios = Vec::new();
    let rate =
        async |server| row.load(server).run(Duration::from_secs(2), row.is_expected).await.unwrap().rate;
    for _ in 0..7 {
        ratios.push(rate(loaded).await / rate(plain).await);
    }
    (compute_median(ratios) - 1.0) * 100.0
}
