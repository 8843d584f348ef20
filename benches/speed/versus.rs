//! Mandate, with authentication, beside `rmcp`, with none.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    load::{self, Load, Measurement},
    machine::{self, compute_median},
    servers::{self, Kind, Server},
    work,
};

pub const SMALL_TEXT: &str = "Thirty-two bytes of plain text..";
/// How many stdio requests may be unanswered.
const WINDOW: usize = 1024;

#[derive(clap::Parser)]
pub struct Options {
    /// Only the rows whose name has this in it
    #[arg(default_value = "")]
    only: String,
    /// Runs of each server, in turn; the median counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// The length of one run
    #[arg(long, default_value_t = 2)]
    seconds: u64,
    /// Repeat the first row with `wrk`, to show that the generator is not the limit
    #[arg(long)]
    wrk: bool,
}

pub struct BenchmarkCase {
    name: &'static str,
    method: &'static str,
    params: Value,
    pub is_expected: fn(&Value) -> bool,
    stdio: bool,
}

fn get_result_text(result: &Value) -> &Value {
    &result["content"][0]["text"]
}

fn build_call_case(
    name: &'static str,
    tool: &str,
    arguments: Value,
    is_expected: fn(&Value) -> bool,
) -> BenchmarkCase {
    BenchmarkCase {
        name,
        method: "tools/call",
        params: json!({ "name": tool, "arguments": arguments }),
        is_expected,
        stdio: false,
    }
}

pub fn build_small_echo_case() -> BenchmarkCase {
    build_call_case("Echo, 32 bytes", "echo", json!({ "text": SMALL_TEXT }), |result| {
        get_result_text(result) == SMALL_TEXT
    })
}

fn build_cases() -> [BenchmarkCase; 6] {
    let has_all =
        |result: &Value| result["tools"].as_array().is_some_and(|tools| tools.len() == work::TOOL_COUNT);
    [
        build_small_echo_case(),
        build_call_case(
            "Echo, 64 KiB with many escapes",
            "echo",
            json!({ "text": work::build_markup_text() }),
            |result| *get_result_text(result) == work::build_markup_text(),
        ),
        build_call_case(
            "Durable 2 KB insert",
            "insert",
            json!({ "text": work::build_note_text() }),
            |result| get_result_text(result) == "1",
        ),
        build_call_case("Read of one 2 KB row", "read", json!({ "id": 1 }), |result| {
            *get_result_text(result) == work::build_note_text()
        }),
        BenchmarkCase { name: "Pipelined echo over stdio", stdio: true, ..build_small_echo_case() },
        BenchmarkCase {
            name: "`tools/list` of 100 tools",
            method: "tools/list",
            params: json!({}),
            is_expected: has_all,
            stdio: false,
        },
    ]
}

impl BenchmarkCase {
    pub fn load(&self, server: &Server) -> Load {
        Load::new(
            format!("{}/mcp", server.process.url).parse().unwrap(),
            &server.agent.token,
            self.method,
            self.params.clone(),
        )
    }
}

/// Calls a second, p50, p99, the server's CPU for each call in microseconds, and its peak memory.
type Metrics = [f64; 5];

fn compute_metrics(measured: &Measurement, cpu: Duration, pid: u32) -> Metrics {
    let cpu = cpu.as_secs_f64() * 1e6 / measured.calls as f64;
    [measured.rate, measured.p50, measured.p99, cpu, machine::read_memory_megabytes(pid, "VmHWM")]
}

pub async fn run_comparison(options: Options) {
    let cores = machine::select_cores();
    let time = Duration::from_secs(options.seconds);
    println!(
        "| Work | Server | Calls/s | p50 ms | p99 ms | CPU µs/call | Peak MB | Ratio |\n|---|---|--:|--:|--:|--:|--:|--:|"
    );
    for row in build_cases().iter().filter(|row| row.name.contains(&options.only)) {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..options.runs {
            for (kind, runs) in [Kind::Rmcp, Kind::Mandate].into_iter().zip(&mut runs) {
                runs.push(if row.stdio {
                    measure_over_stdio(kind, row, cores, time)
                } else {
                    measure_over_http(kind, row, cores, time).await
                });
            }
        }
        let [rival, own] = runs.map(|runs| {
            std::array::from_fn(|column| compute_median(runs.iter().map(|run: &Metrics| run[column])))
        });
        let cells = |[rate, p50, p99, cpu, peak]: Metrics| {
            format!("{rate:.0} | {p50:.2} | {p99:.2} | {cpu:.1} | {peak:.0}")
        };
        println!(
            "| {} | rmcp | {} | |\n| | Mandate | {} | **{:.2}×** |",
            row.name,
            cells(rival),
            cells(own),
            own[0] / rival[0]
        );
    }
    for kind in [Kind::Rmcp, Kind::Mandate].into_iter().filter(|_| options.wrk) {
        let server = Server::start(kind, cores).await;
        let row = build_small_echo_case();
        let load = row.load(&server);
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..options.runs {
            rates[0].push(load.run(time, row.is_expected).await.unwrap().rate);
            rates[1].push(run_wrk(&server, &load, time));
        }
        let [own, wrk] = rates.map(compute_median);
        println!(
            "\n{}, {kind:?}: {own:.0} calls a second from this generator, and {wrk:.0} from wrk.",
            row.name
        );
    }
}

async fn measure_over_http(
    kind: Kind,
    row: &BenchmarkCase,
    cores: (usize, usize),
    time: Duration,
) -> Metrics {
    let server = Server::start(kind, cores).await;
    let load = row.load(&server);
    let pid = server.process.child.id();
    load.run(time / 6, row.is_expected).await.unwrap();
    let before = machine::read_cpu_time(pid);
    let measured = load.run(time, row.is_expected).await.unwrap();
    compute_metrics(&measured, machine::read_cpu_time(pid) - before, pid)
}

/// Keeps [`WINDOW`] requests unanswered, writing them a quarter at a time.
fn measure_over_stdio(kind: Kind, row: &BenchmarkCase, cores: (usize, usize), time: Duration) -> Metrics {
    let (mut command, _db) = servers::build_server_command(kind);
    machine::pin_to_core(cores.0);
    let mut child = command.arg("stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    machine::pin_to_core(cores.1);
    let mut input = child.stdin.take().unwrap();
    let output = child.stdout.take().unwrap();
    let pid = child.id();
    let mut replies = BufReader::with_capacity(1 << 16, output).lines().map(Result::unwrap);
    writeln!(input, "{}", load::build_message(0, row.method, row.params.clone())).unwrap();
    let first = replies.next().unwrap();
    assert!((row.is_expected)(&serde_json::from_str::<Value>(&first).unwrap()["result"]), "{first}");

    // Requests and replies differ from the first only in their id.
    let request = load::build_message(0, row.method, row.params.clone());
    let id = "\"id\":0";
    let (before_id, after_id) =
        first.split_once(id).map(|(before, after)| (format!("{before}\"id\":"), after)).unwrap();
    let before = machine::read_cpu_time(pid);
    let started = Instant::now();
    let (batches, sent_at) = std::sync::mpsc::sync_channel(3);
    let writer = std::thread::spawn(move || {
        for first_id in (1..).step_by(WINDOW / 4).take_while(|_| started.elapsed() < time) {
            let batch: String = (first_id..first_id + WINDOW / 4)
                .map(|number| request.replacen(id, &format!("\"id\":{number}"), 1) + "\n")
                .collect();
            batches.send(Instant::now()).unwrap();
            input.write_all(batch.as_bytes()).unwrap();
        }
        input
    });
    let mut latencies = Vec::new();
    for sent_at in sent_at {
        for reply in replies.by_ref().take(WINDOW / 4) {
            let number = reply.strip_prefix(&before_id).and_then(|rest| rest.strip_suffix(after_id));
            assert!(number.is_some_and(|number| number.parse::<u64>().is_ok()), "{reply}");
            latencies.push(sent_at.elapsed());
        }
    }
    let figures = compute_metrics(
        &Measurement::new(latencies, started.elapsed()),
        machine::read_cpu_time(pid) - before,
        pid,
    );
    drop(writer.join().unwrap());
    assert!(child.wait().unwrap().success());
    figures
}

fn run_wrk(server: &Server, load: &Load, time: Duration) -> f64 {
    let headers = load.headers.iter().map(|(name, value)| format!("wrk.headers[{name:?}] = {value:?}\n"));
    let script = server.db.dir().join("request.lua");
    std::fs::write(
        &script,
        format!("wrk.method = 'POST'\nwrk.body = {:?}\n{}", load.body, headers.collect::<String>()),
    )
    .unwrap();
    let connections = format!("-c{}", load.connections);
    let seconds = format!("-d{}", time.as_secs());
    let output = Command::new("wrk")
        .args(["-t1", &connections, &seconds, "-s"])
        .arg(script)
        .arg(load.url.as_str())
        .output();
    let report = String::from_utf8(output.expect("wrk is installed").stdout).unwrap();
    assert!(!report.contains("Non-2xx"), "{report}");
    report.split_once("Requests/sec:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
