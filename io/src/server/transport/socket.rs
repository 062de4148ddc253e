//! An accepted socket that never blocks.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_lite::future::yield_now;
use leaseq::internal::NotInherited;
use mio::event::Source;
use rustix::net::{RecvFlags, recv};
use rustls::ServerConfig;
use socket2::SockRef;

use super::reactor::{READ_BYTES, TaskHandle};
use super::tls::Tls;
use crate::resp::{Encoder, TLS_ONLY};

pub(super) trait ByteStream: Read + Write + Source + AsFd {}
impl<T: Read + Write + Source + AsFd> ByteStream for T {}

pub(super) type OwnStream = NotInherited<Box<dyn ByteStream>>;

pub(super) struct Socket {
    stream: OwnStream,
    task: TaskHandle,
    tls: Option<Box<Tls>>,
}

impl Socket {
    pub(super) fn new(stream: OwnStream, task: TaskHandle) -> Self {
        Self { stream, task, tls: None }
    }

    /// Does the server's side of a handshake, after which all input and output is encrypted.
    pub(super) async fn start_tls(
        &mut self,
        config: Arc<ServerConfig>,
        deadline: Option<Instant>,
    ) -> io::Result<()> {
        self.until_or_stop(deadline, Self::can_read).await?;
        let mut first = [0];
        if recv(&*self.stream, &mut first, RecvFlags::PEEK).is_ok() && first == *b"*" {
            self.write(Encoder::new().error("ERR", TLS_ONLY).as_bytes())?;
            return Err(io::Error::new(ErrorKind::InvalidData, "it does not speak TLS"));
        }
        self.tls = Some(Tls::new(config)?);
        while let Some(tls) = &mut self.tls {
            let ready = self.task.ready();
            let can_go_on: fn(&Self) -> bool = match tls.flush(&mut **self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready.is_write_blocked.set(true);
                    Self::can_write
                }
                Err(error) => return Err(error),
                Ok(()) if !tls.is_handshaking() => break,
                Ok(()) if tls.has_input() => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(()) if ready.can_read.get() => {
                    tls.receive(&mut **self.stream, ready)?;
                    |_: &Self| true
                }
                Ok(()) => Self::can_read,
            };
            yield_now().await;
            self.until_or_stop(deadline, can_go_on).await?;
        }
        Ok(())
    }

    pub(super) fn task(&self) -> &TaskHandle {
        &self.task
    }

    pub(super) fn can_read(&self) -> bool {
        self.task.ready().can_read.get() || self.tls.as_deref().is_some_and(Tls::has_input)
    }

    /// Whether input has come, and the peer may be waiting to send more.
    pub(super) fn is_peer_sending(&self) -> bool {
        self.can_read() && !self.task.ready().has_hung_up.get()
    }

    /// For while no input is wanted. A client of TLS may say that it has closed and keep its socket open, which only a read
    /// finds out.
    pub(super) fn poll_hang_up(&mut self, cx: &Context<'_>) -> bool {
        let ready = self.task.ready();
        if let Some(tls) = self.tls.as_mut().filter(|tls| !tls.has_input() && ready.can_read.get())
        {
            if tls.receive(&mut **self.stream, ready).is_err() {
                ready.has_hung_up.set(true);
            }
            cx.waker().wake_by_ref();
        }
        ready.has_hung_up.get()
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
        let count = match &mut self.tls {
            Some(tls) => tls.read(&mut **self.stream, ready, buffer)?,
            None => match ready.read(&mut *self.stream, buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    0
                }
                read => read?,
            },
        };
        take(&buffer[..count]);
        Ok(count)
    }

    /// Writes what the socket has room for, and returns how much that was.
    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < bytes.len() && self.can_write() {
            let outcome = match &mut self.tls {
                Some(tls) => tls.write(&mut **self.stream, &bytes[written..]),
                None => self.stream.write(&bytes[written..]),
            };
            match outcome {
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

    /// As `until`, but fails once the server is stopping.
    async fn until_or_stop(
        &self,
        deadline: Option<Instant>,
        is_ready: fn(&Self) -> bool,
    ) -> io::Result<()> {
        self.until(deadline, |socket| is_ready(socket) || socket.task.is_stopping()).await?;
        if self.task.is_stopping() { Err(ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }

    /// Closes the socket. Closing one with unread input resets it, which can destroy replies that the
    /// peer has not read yet. So input is read and dropped until the peer closes, or `deadline`.
    pub(super) async fn close(mut self, deadline: Option<Instant>) {
        if let Some(mut tls) = self.tls.take() {
            tls.close(&mut **self.stream);
        }
        let shutdown = SockRef::from(&*self.stream).shutdown(Shutdown::Write);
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
        self.task.deregister(&mut *self.stream);
    }
}
