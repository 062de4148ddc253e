//! One socket to a server: requests out, values in.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::DerefMut;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use leaseq::internal::NotInherited;
use rustix::io::Errno;
use rustix::net::RecvFlags;
use socket2::SockRef;

use super::interrupt;
use super::request::Request;
use crate::resp::{ReplyDecoder, Value};
use crate::tls::ClientTls;
use crate::unix_socket;

/// An owner on another processor answers sooner than a sleeping thread is woken.
const SPIN: Duration = Duration::from_micros(50);
const READ_BYTES: usize = 64 << 10;
/// Socket timeouts are kept within these. Zero would mean no timeout at all, and some systems refuse
/// one longer than `i32::MAX` milliseconds.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 24 * 60 * 60);

#[derive(Debug)]
pub(super) enum Endpoint {
    Tcp(String, Option<ClientTls>),
    Unix(PathBuf),
}

trait ByteStream: Read + Write {}
impl<T: Read + Write> ByteStream for T {}

trait Transport: Send + Sync {
    fn bytes(&mut self) -> &mut dyn ByteStream;
    fn as_fd(&self) -> BorrowedFd<'_>;
}

impl<T: Read + Write + AsFd + Send + Sync> Transport for NotInherited<T> {
    fn bytes(&mut self) -> &mut dyn ByteStream {
        self.deref_mut()
    }

    fn as_fd(&self) -> BorrowedFd<'_> {
        T::as_fd(self)
    }
}

pub(super) struct Connection {
    socket: Box<dyn Transport>,
    replies: ReplyDecoder,
    buffer: Box<[u8]>,
    /// The timeout that the socket has now. Most requests use the same one, and skip setting it.
    read_timeout: Duration,
    /// Whether its server confirms changes before they are on the disk, though this client was promised more.
    pub(super) must_sync: bool,
}

impl Connection {
    pub(super) fn open(
        endpoint: &Endpoint,
        timeout: Duration,
        silence: Duration,
    ) -> io::Result<Self> {
        let socket = endpoint.dial(timeout.min(LONGEST_WAIT))?;
        SockRef::from(&socket.as_fd()).set_write_timeout(Some(silence.min(LONGEST_WAIT)))?;
        let (replies, buffer) = (ReplyDecoder::new(), vec![0; READ_BYTES].into());
        Ok(Self { socket, replies, buffer, read_timeout: Duration::ZERO, must_sync: false })
    }

    /// If this fails, the server has not had the request's last byte, and will never run it.
    pub(super) fn send(&mut self, request: &Request) -> io::Result<()> {
        self.socket.bytes().write_all(request.as_bytes()).map_err(name_timeout)
    }

    /// The next value. Fails as `TimedOut`, with nothing lost, if no byte comes for `silence`.
    pub(super) fn receive(&mut self, silence: Duration) -> io::Result<Value> {
        let silence = silence.clamp(SHORTEST_WAIT, LONGEST_WAIT);
        if silence != self.read_timeout {
            SockRef::from(&self.socket.as_fd()).set_read_timeout(Some(silence))?;
            self.read_timeout = silence;
        }
        loop {
            let garbled = |error| io::Error::new(io::ErrorKind::InvalidData, error);
            if let Some(value) = self.replies.decode().map_err(garbled)? {
                return Ok(value);
            }
            match self.socket.bytes().read(&mut self.buffer) {
                Ok(0) => {
                    let text = "the connection was closed";
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, text));
                }
                Ok(count) => self.replies.feed(&self.buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => interrupt::check()?,
                Err(error) => return Err(name_timeout(error)),
            }
        }
    }

    /// Stays awake for a moment, or until input has come. It yields, so that a server on this processor runs.
    pub(super) fn spin(&self) {
        let began = Instant::now();
        while self.is_usable() && began.elapsed() < SPIN {
            thread::yield_now();
        }
    }

    /// Whether an idle connection is still open. A change sent on one that the server has closed gets
    /// no answer, and would fail with an unknown outcome although it never ran.
    pub(super) fn is_usable(&self) -> bool {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        rustix::net::recv(self.socket.as_fd(), &mut [0u8; 1], flags).err() == Some(Errno::AGAIN)
    }
}

impl Endpoint {
    fn dial(&self, timeout: Duration) -> io::Result<Box<dyn Transport>> {
        match self {
            Self::Tcp(name, tls) => {
                let mut failure = io::Error::other("the name has no address");
                for addr in name.to_socket_addrs()? {
                    match TcpStream::connect_timeout(&addr, timeout) {
                        Ok(stream) => return secured(stream, tls.as_ref(), timeout),
                        Err(error) => failure = error,
                    }
                }
                Err(failure)
            }
            Self::Unix(path) => {
                Ok(Box::new(unix_socket::connect(path, timeout).map_err(name_timeout)?))
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(name, _) => write!(f, "the server at {}", name.escape_debug()),
            Self::Unix(path) => write!(f, "the server at {path:?}"),
        }
    }
}

fn secured(
    stream: TcpStream,
    tls: Option<&ClientTls>,
    timeout: Duration,
) -> io::Result<Box<dyn Transport>> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(NotInherited::open(|| Ok(stream))?)) };
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    let stream = tls.connect(stream).map_err(name_timeout)?;
    Ok(Box::new(NotInherited::open(|| Ok(stream))?))
}

fn name_timeout(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::new(io::ErrorKind::TimedOut, "timed out"),
        _ => error,
    }
}
