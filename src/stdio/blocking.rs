//! Blocking I/O on standard streams that the client has made non-blocking, as Node.js does with its pipes.

use std::io::{self, ErrorKind, Read, Write};

/// Waits until the stream is ready, wherever it would fail with `WouldBlock`.
pub(super) struct BlockingStream<S>(pub(super) S);

#[cfg(unix)]
pub(super) use std::os::fd::AsFd as Pollable;

#[cfg(not(unix))]
pub(super) trait Pollable {}
#[cfg(not(unix))]
impl<S> Pollable for S {}

enum Direction {
    Input,
    Output,
}

impl<S: Pollable> BlockingStream<S> {
    fn retry<T>(
        &mut self,
        direction: Direction,
        mut attempt: impl FnMut(&mut S) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait_until_ready(&direction)?,
                outcome => return outcome,
            }
        }
    }

    #[cfg(unix)]
    fn wait_until_ready(&self, direction: &Direction) -> io::Result<()> {
        use rustix::event::{PollFd, PollFlags, poll};
        let flags = if matches!(direction, Direction::Input) { PollFlags::IN } else { PollFlags::OUT };
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.0, flags)], None))?;
        Ok(())
    }

    #[cfg(not(unix))]
    fn wait_until_ready(&self, _: &Direction) -> io::Result<()> {
        Err(ErrorKind::WouldBlock.into())
    }
}

impl<S: Read + Pollable> Read for BlockingStream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(Direction::Input, |stream| stream.read(buffer))
    }
}

impl<S: Write + Pollable> Write for BlockingStream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(Direction::Output, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.retry(Direction::Output, Write::flush)
    }
}
