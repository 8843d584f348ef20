//! Runs another program with a timeout, in a process group of its own, and keeps the end of its output.

use std::{
    collections::VecDeque,
    io::{self, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How long a stopped program has to remove its lock files, and how long a daemon may keep its output open.
const GRACE_PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct ProcessLimits {
    pub(crate) timeout: Duration,
    /// For each of its two streams.
    pub(crate) max_output_bytes: usize,
}

pub(crate) struct ProcessOutput {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// `None` if it did not exit by itself.
    pub(crate) exit_code: Option<i32>,
    /// Unless it succeeded: what became of it, such as `timed out after 600s`.
    pub(crate) failure: Option<String>,
}

/// The last bytes of a stream.
struct OutputTail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    /// It disconnects at the end of the stream.
    end: mpsc::Receiver<()>,
}

impl OutputTail {
    fn start(stream: Option<impl Read + Send + 'static>, max_bytes: usize) -> Self {
        let bytes = Arc::<Mutex<VecDeque<u8>>>::default();
        let tail = Arc::clone(&bytes);
        let (end_guard, end) = mpsc::channel();
        thread::spawn(move || {
            let _end_guard = end_guard;
            let Some(mut stream) = stream else { return };
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = stream.read(&mut buffer) {
                let mut tail = tail.lock();
                tail.extend(buffer.get(..count).unwrap_or_default());
                let excess = tail.len().saturating_sub(max_bytes);
                tail.drain(..excess);
            }
        });
        Self { bytes, end }
    }

    fn finish(self) -> String {
        let _ = self.end.recv_timeout(GRACE_PERIOD);
        String::from_utf8_lossy(self.bytes.lock().make_contiguous()).into_owned()
    }
}

/// Blocks until `command` ends. Its group is killed at the timeout, or when `find_stop_reason` returns one.
pub(crate) fn run_process(
    command: &mut Command,
    limits: &ProcessLimits,
    mut find_stop_reason: impl FnMut() -> Option<String>,
) -> io::Result<ProcessOutput> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdout = OutputTail::start(child.stdout.take(), limits.max_output_bytes);
    let stderr = OutputTail::start(child.stderr.take(), limits.max_output_bytes);
    let started = Instant::now();
    let (exit_code, failure) = loop {
        if let Some(status) = child.try_wait()? {
            break (status.code(), (!status.success()).then(|| format!("ended with {status}")));
        }
        let timeout =
            (started.elapsed() > limits.timeout).then(|| format!("timed out after {:?}", limits.timeout));
        if let Some(reason) = timeout.or_else(&mut find_stop_reason) {
            kill_group(&mut child)?;
            break (None, Some(reason));
        }
        thread::sleep(POLL_INTERVAL);
    };
    drop(child);
    Ok(ProcessOutput { stdout: stdout.finish(), stderr: stderr.finish(), exit_code, failure })
}

fn kill_group(child: &mut Child) -> io::Result<()> {
    // The child is reaped last, so that its id cannot be reused before the signals.
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process_group};
        let _ = kill_process_group(Pid::from_child(child), Signal::TERM);
        thread::sleep(GRACE_PERIOD);
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    }
    child.kill()?;
    child.wait().map(drop)
}
