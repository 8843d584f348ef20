//! Real processes: the examples, and servers that listen on a port.

use std::{
    io::{BufRead, BufReader, Seek},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// The example of this name, which `cargo test` has built beside the tests.
pub fn build_example_command(name: &str) -> Command {
    let path = std::env::current_exe().unwrap().with_file_name(format!("../examples/{name}"));
    assert!(
        path.with_extension(std::env::consts::EXE_EXTENSION).exists(),
        "run `cargo build --examples` first"
    );
    Command::new(path)
}

/// The `mandate` program, which Cargo has built beside the tests.
pub fn build_program_command() -> Command {
    Command::new(std::env::current_exe().unwrap().with_file_name("../mandate"))
}

/// A process that listens on `MANDATE_LISTEN`, until it is dropped.
pub struct ServerProcess {
    pub url: String,
    pub child: Child,
    /// A file, since a pipe that nobody reads would fill up and stall the process.
    log: std::fs::File,
}

impl ServerProcess {
    pub async fn start(command: &mut Command) -> Self {
        // An address of its own, so that no other test can take the port before the process does.
        let [a, b, ..] = mandate::UserId::generate().as_str().as_bytes()[..] else { unreachable!() };
        let host = if cfg!(target_os = "linux") { format!("127.1.{a}.{b}") } else { "127.0.0.1".to_owned() };
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        Self::start_at(address, command).await
    }

    /// Another process on the same host, to which a browser sends the same cookies.
    pub async fn start_on_same_host(&self, command: &mut Command) -> Self {
        let own: SocketAddr = self.url.trim_start_matches("http://").parse().unwrap();
        let address = TcpListener::bind((own.ip(), 0)).unwrap().local_addr().unwrap();
        Self::start_at(address, command).await
    }

    pub async fn start_at(address: SocketAddr, command: &mut Command) -> Self {
        let log = tempfile::tempfile().unwrap();
        let child = command
            .env("MANDATE_LISTEN", address.to_string())
            .stdout(Stdio::piped())
            .stderr(log.try_clone().unwrap())
            .spawn();
        let mut this = Self { url: format!("http://{address}"), child: child.unwrap(), log };
        let started = Instant::now();
        while TcpStream::connect(address).is_err() {
            assert!(
                this.child.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 30,
                "{}",
                this.kill()
            );
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        this
    }

    /// Waits for the next line of its standard output that has `text` in it.
    pub fn wait_for_output_line(&mut self, text: &str) -> String {
        let lines = BufReader::new(self.child.stdout.as_mut().unwrap()).lines();
        lines.map(Result::unwrap).find(|line| line.contains(text)).unwrap()
    }

    /// Shuts the process down, and returns its whole log.
    pub fn stop(&mut self) -> String {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.wait_and_read_log()
    }

    /// Kills the process, and returns its log, which may lack the last lines.
    pub fn kill(&mut self) -> String {
        let _ = self.child.kill();
        self.wait_and_read_log()
    }

    fn wait_and_read_log(&mut self) -> String {
        self.child.wait().unwrap();
        self.log.rewind().unwrap();
        std::io::read_to_string(&self.log).unwrap()
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// `VmRSS` is resident memory now, and `VmHWM` at its highest.
pub fn read_memory_megabytes(pid: u32, measure: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(measure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
