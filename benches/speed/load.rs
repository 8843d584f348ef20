//! The load generator: one thread, and a number of connections that each send the same request.

use std::{
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub const CONNECTIONS: u32 = 64;

#[derive(clap::Args)]
pub struct Options {
    /// The MCP URL, over plain http
    #[arg(long)]
    url: Url,
    /// An access token
    #[arg(long, default_value = "")]
    token: String,
    /// The tool to call
    #[arg(long)]
    tool: String,
    /// Its arguments, as JSON
    #[arg(long, default_value = "{}", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    arguments: Value,
    #[arg(long, default_value_t = CONNECTIONS, value_parser = clap::value_parser!(u32).range(1..))]
    connections: u32,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Calls a second, in place of as many as possible. Latency then counts from when a call was due
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
}

pub async fn run_load_test(options: Options) {
    let params = json!({ "name": options.tool, "arguments": options.arguments });
    let mut load = Load::new(options.url, &options.token, "tools/call", params);
    (load.connections, load.rate) = (options.connections, options.rate);
    match load.run(Duration::from_secs(options.seconds), |_| true).await {
        Ok(Measurement { rate, p50, p99, .. }) => {
            println!("{rate:.0} calls a second, p50 {p50:.2} ms, p99 {p99:.2} ms")
        }
        Err(error) => {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    }
}

pub struct Load {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    pub connections: u32,
    rate: Option<u32>,
}

/// Latencies are in milliseconds.
pub struct Measurement {
    pub calls: usize,
    pub rate: f64,
    pub p50: f64,
    pub p99: f64,
}

impl Measurement {
    pub fn new(mut latencies: Vec<Duration>, total_duration: Duration) -> Self {
        latencies.sort_unstable();
        let calls = latencies.len();
        let at = |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
        Self { calls, rate: calls as f64 / total_duration.as_secs_f64(), p50: at(50), p99: at(99) }
    }
}

/// A request of revision 2026-07-28, with what clients usually put into `_meta`.
pub fn build_message(id: usize, method: &str, mut params: Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "load", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string()
}

impl Load {
    pub fn new(url: Url, token: &str, method: &str, params: Value) -> Self {
        let mut headers = vec![
            ("content-type", "application/json".to_owned()),
            ("accept", "application/json, text/event-stream".to_owned()),
            ("mcp-protocol-version", "2026-07-28".to_owned()),
            ("mcp-method", method.to_owned()),
        ];
        headers.extend(params["name"].as_str().map(|name| ("mcp-name", name.to_owned())));
        headers.extend((!token.is_empty()).then(|| ("authorization", format!("Bearer {token}"))));
        Self { url, headers, body: build_message(1, method, params), connections: CONNECTIONS, rate: None }
    }

    pub fn request(&self) -> Vec<u8> {
        let Self { url, body, .. } = self;
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!(
            "POST {} HTTP/1.1\r\nhost: {}\r\n{headers}content-length: {}\r\n\r\n{body}",
            url.path(),
            url.authority(),
            body.len()
        )
        .into()
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        if self.url.scheme() != "http" {
            return Err(io::Error::other("the generator speaks plain http; aim it behind the proxy"));
        }
        let socket = TcpStream::connect(&*self.url.socket_addrs(|| None)?).await?;
        socket.set_nodelay(true).map(|()| socket)
    }

    /// Fails at the first reply that is an error, or whose result `is_expected` refuses.
    pub async fn run(&self, time: Duration, is_expected: fn(&Value) -> bool) -> io::Result<Measurement> {
        let sockets = try_join_all((0..self.connections).map(|_| self.connect())).await?;
        let request = Rc::<[u8]>::from(self.request());
        let started = Instant::now();
        let gap = self.rate.map(|rate| Duration::from_secs(1) / rate);
        let connection = |(socket, number): (TcpStream, u32)| {
            let schedule = gap.map(|gap| (started + gap * number, gap * self.connections));
            let work = drive_connection(socket, Rc::clone(&request), schedule, started + time, is_expected);
            async { actix::spawn(work).await? }
        };
        let all = tokio::time::timeout(
            time + Duration::from_secs(60),
            try_join_all(sockets.into_iter().zip(0..).map(connection)),
        );
        Ok(Measurement::new(all.await??.concat(), started.elapsed().max(time)))
    }
}

async fn drive_connection(
    mut socket: TcpStream,
    request: Rc<[u8]>,
    mut schedule: Option<(Instant, Duration)>,
    until: Instant,
    is_expected: fn(&Value) -> bool,
) -> io::Result<Vec<Duration>> {
    let mut latencies = Vec::new();
    let mut buffer = Vec::with_capacity(16 << 10);
    let mut checked = Vec::new();
    loop {
        let due = schedule.map_or_else(Instant::now, |(due, _)| due);
        if due >= until {
            return Ok(latencies);
        }
        if let Some((next, gap)) = &mut schedule {
            tokio::time::sleep_until(due.into()).await;
            *next += *gap;
        }
        socket.write_all(&request).await?;
        let body = read_response(&mut socket, &mut buffer).await?;
        latencies.push(due.elapsed());
        // A reply that repeats the last one, byte for byte, needs no second parse.
        if body != checked {
            let result = &serde_json::from_slice::<Value>(body)?["result"];
            if !result.is_object() || result["isError"] == true || !is_expected(result) {
                return Err(io::Error::other(format!(
                    "a wrong reply: {:.500}",
                    String::from_utf8_lossy(body)
                )));
            }
            checked = body.to_vec();
        }
    }
}

async fn read_response<'a>(socket: &mut TcpStream, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    buffer.clear();
    let mut body = None;
    while body.as_ref().is_none_or(|body: &std::ops::Range<usize>| buffer.len() < body.end) {
        if socket.read_buf(buffer).await? == 0 {
            return Err(io::Error::other("the server closed the connection"));
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut headers);
        if body.is_none()
            && let httparse::Status::Complete(start) = head.parse(buffer).map_err(io::Error::other)?
        {
            let length =
                head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
            let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse::<usize>().ok());
            let length = length.filter(|_| head.code == Some(200));
            let refused = || {
                io::Error::other(format!("not a 200 with a length: {:.800}", String::from_utf8_lossy(buffer)))
            };
            body = Some(start..start + length.ok_or_else(refused)?);
        }
    }
    Ok(&buffer[body.unwrap_or_default()])
}
