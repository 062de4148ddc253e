//! An accepted socket that never blocks.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::task::Poll;
use std::time::Instant;

use futures_lite::future::yield_now;
use mio::event::Source;
use socket2::SockRef;

use super::reactor::{READ_BYTES, TaskHandle};

pub(super) trait ByteStream: Read + Write + Source + AsFd {}
impl<T: Read + Write + Source + AsFd> ByteStream for T {}

pub(super) struct Socket {
    stream: Box<dyn ByteStream>,
    task: TaskHandle,
}

impl Socket {
    pub(super) fn new(stream: Box<dyn ByteStream>, task: TaskHandle) -> Self {
        Self { stream, task }
    }

    pub(super) fn task(&self) -> &TaskHandle {
        &self.task
    }

    pub(super) fn can_read(&self) -> bool {
        self.task.ready().can_read.get()
    }

    /// Whether input has come, and the peer may be waiting to send more.
    pub(super) fn is_peer_sending(&self) -> bool {
        self.can_read() && !self.task.ready().has_hung_up.get()
    }

    pub(super) fn can_write(&self) -> bool {
        !self.task.ready().is_write_blocked.get()
    }

    /// Reads once, and returns how many bytes `take` was given: 0 if none have come. The end of the
    /// input is an `UnexpectedEof`.
    pub(super) fn read(&mut self, take: impl FnOnce(&[u8])) -> io::Result<usize> {
        self.read_up_to(READ_BYTES, take)
    }

    /// As [`read`](Self::read), for 1 to [`READ_BYTES`] bytes.
    pub(super) fn read_up_to(
        &mut self,
        most: usize,
        take: impl FnOnce(&[u8]),
    ) -> io::Result<usize> {
        let (ready, mut buffer) = (self.task.ready(), self.task.read_buffer());
        let buffer = &mut buffer[..most];
        let count = match self.stream.read(buffer) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(0),
            Err(error) => return Err(error),
        };
        // A read that does not fill the buffer has emptied the socket, so no further call is spent on a
        // `WouldBlock`. But after a hang-up no event follows, and only another read finds the end.
        ready.can_read.set(count == buffer.len() || (count > 0 && ready.has_hung_up.get()));
        take(&buffer[..count]);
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
                    self.task.ready().is_write_blocked.set(true);
                }
                // The caller must learn what was sent, to know which leases were not. So the error is
                // left for the next call, which meets it again.
                _ if written > 0 => break,
                Ok(_) => return Err(ErrorKind::WriteZero.into()),
                Err(error) => return Err(error),
            }
        }
        Ok(written)
    }

    /// Waits for `is_ready`, which looks at this socket or its task.
    pub(super) async fn until(
        &self,
        deadline: Option<Instant>,
        is_ready: impl Fn(&Self) -> bool,
    ) -> io::Result<()> {
        poll_fn(|_| match self.task.has_passed(deadline) {
            true => Poll::Ready(Err(ErrorKind::TimedOut.into())),
            false if is_ready(self) => Poll::Ready(Ok(())),
            false => Poll::Pending,
        })
        .await
    }

    /// Closes the socket. Closing one with unread input resets it, which can destroy replies that the
    /// peer has not read yet. So input is read and dropped until the peer closes, or `deadline`.
    pub(super) async fn close(mut self, deadline: Option<Instant>) {
        let shutdown = SockRef::from(&self.stream).shutdown(Shutdown::Write);
        if shutdown.is_err() || !matches!(self.read(|_| {}), Ok(1..)) {
            return;
        }
        while self.until(deadline, Self::can_read).await.is_ok() && self.read(|_| {}).is_ok() {
            yield_now().await;
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.task.deregister(&mut self.stream);
    }
}
