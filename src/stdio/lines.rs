//! Splits the input into lines, on a thread of its own, in bounded memory.

use std::io::{BufRead, BufReader, Read};

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::error::log;

pub(super) enum InputLine {
    Whole(Bytes),
    /// A line past the limit, which was read to its end and dropped.
    TooLong,
}

/// The lines of `input` that are not blank. Those that arrived together come as one chunk.
pub(super) fn spawn_line_reader(
    input: impl Read + Send + 'static,
    max_line_bytes: usize,
) -> mpsc::Receiver<Vec<InputLine>> {
    let (chunks, receiver) = mpsc::channel(2);
    std::thread::spawn(move || {
        let mut input = BufReader::with_capacity(64 << 10, input);
        let mut chunk = Vec::new();
        loop {
            let has_more = read_next_line(&mut input, max_line_bytes, &mut chunk).unwrap_or_else(|error| {
                log!(error, %error, "standard input could not be read");
                false
            });
            // The next read may block, and the client may be waiting for these to be answered.
            let is_last_buffered = !has_more || !input.buffer().contains(&b'\n');
            if (is_last_buffered && chunks.blocking_send(std::mem::take(&mut chunk)).is_err()) || !has_more {
                return;
            }
        }
    });
    receiver
}

/// Adds the next line to `chunk`, and tells whether there was one.
fn read_next_line(
    input: &mut impl BufRead,
    max_line_bytes: usize,
    chunk: &mut Vec<InputLine>,
) -> std::io::Result<bool> {
    let mut line = Vec::new();
    let length = input.take(max_line_bytes as u64 + 1).read_until(b'\n', &mut line)?;
    if length > max_line_bytes && !line.ends_with(b"\n") {
        chunk.push(InputLine::TooLong);
        input.skip_until(b'\n')?;
    } else if !line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii().is_empty() {
        chunk.push(InputLine::Whole(line.into()));
    }
    Ok(length > 0)
}
