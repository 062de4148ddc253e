//! An accepted socket that never blocks.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::task::Poll;
use std::time::Instant;

use futures_lite::future::yield_now;
use mio::event::Source;
use mio::net::{TcpStream, UnixStream};

use super::reactor::Watch;

pub(super) trait Stream: Read + Write + Source {
    fn shutdown_write(&self) -> io::Result<()>;
}

impl Stream for TcpStream {
    fn shutdown_write(&self) -> io::Result<()> {
        self.shutdown(Shutdown::Write)
    }
}

impl Stream for UnixStream {
    fn shutdown_write(&self) -> io::Result<()> {
        self.shutdown(Shutdown::Write)
    }
}

pub(super) struct Socket {
    stream: Box<dyn Stream>,
    pub(super) watch: Watch,
}

impl Socket {
    pub(super) fn new(stream: Box<dyn Stream>, watch: Watch) -> Self {
        Self { stream, watch }
    }

    pub(super) fn can_read(&self) -> bool {
        self.watch.ready().can_read.get()
    }

    pub(super) fn can_write(&self) -> bool {
        !self.watch.ready().is_write_blocked.get()
    }

    /// Reads once, and returns how many bytes `take` was given: 0 if none have come. The end of the
    /// input is an `UnexpectedEof`.
    pub(super) fn read(&mut self, take: impl FnOnce(&[u8])) -> io::Result<usize> {
        let (ready, mut scratch) = (self.watch.ready(), self.watch.reactor.scratch.borrow_mut());
        let count = match self.stream.read(&mut scratch) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(0),
            Err(error) => return Err(error),
        };
        // A short read has emptied the socket, which saves the call that would only say so.
        ready.can_read.set(count == scratch.len() || (count > 0 && ready.has_hung_up.get()));
        take(&scratch[..count]);
        Ok(count)
    }

    /// Writes what the socket has room for, and returns how much that was.
    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < bytes.len() && self.can_write() {
            match self.stream.write(&bytes[written..]) {
                Ok(count @ 1..) => written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.watch.ready().is_write_blocked.set(true);
                }
                // The next call meets the failure again, and this one reports what went out.
                _ if written > 0 => break,
                Ok(_) => return Err(ErrorKind::WriteZero.into()),
                Err(error) => return Err(error),
            }
        }
        Ok(written)
    }

    /// Waits for `is_ready`, which looks at this socket or its watch.
    pub(super) async fn until(
        &self,
        deadline: Option<Instant>,
        is_ready: impl Fn(&Self) -> bool,
    ) -> io::Result<()> {
        poll_fn(|_| match self.watch.has_passed(deadline) {
            true => Poll::Ready(Err(ErrorKind::TimedOut.into())),
            false if is_ready(self) => Poll::Ready(Ok(())),
            false => Poll::Pending,
        })
        .await
    }

    /// Closes the socket. Closing one with unread input resets it, which can destroy replies that the
    /// peer has not read yet. So a peer that is still sending is heard out, until `deadline`.
    pub(super) async fn close(mut self, deadline: Option<Instant>) {
        if self.stream.shutdown_write().is_err() || !matches!(self.read(|_| {}), Ok(1..)) {
            return;
        }
        while self.until(deadline, Self::can_read).await.is_ok() && self.read(|_| {}).is_ok() {
            yield_now().await;
        }
    }
}
