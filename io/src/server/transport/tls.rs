//! TLS on a socket that never blocks.
//!
//! 1. Input may wait in the session, where no event tells of it. [`Tls::has_input`] does.
//! 2. Output is encrypted one record at a time, and counts as written only once the socket has taken all of that record.
//!    A client can read nothing of a partial one, so the leases that count as unsent are those that it has not seen.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

use super::reactor::Readiness;
use super::socket::ByteStream;

const RECORD_BYTES: usize = 16 << 10;

pub(super) struct Tls {
    session: ServerConnection,
    has_input: bool,
    /// How many bytes of the output are in the record that waits for room in the socket.
    encrypted_bytes: usize,
}

/// Notes whether a read has emptied the socket.
struct Reader<'a>(&'a mut dyn ByteStream, &'a Readiness);

impl Tls {
    pub(super) fn new(config: Arc<ServerConfig>) -> io::Result<Box<Self>> {
        let session = ServerConnection::new(config).map_err(io::Error::other)?;
        Ok(Box::new(Self { session, has_input: false, encrypted_bytes: 0 }))
    }

    /// Whether a read would give bytes or the end of the input, whatever the socket has.
    pub(super) fn has_input(&self) -> bool {
        self.has_input
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.session.is_handshaking()
    }

    /// Fills `buffer` from the session and from a bounded number of reads. The end of the input is an `UnexpectedEof`.
    pub(super) fn read(
        &mut self,
        stream: &mut dyn ByteStream,
        ready: &Readiness,
        buffer: &mut [u8],
    ) -> io::Result<usize> {
        let (mut count, mut reads_left) = (0, (buffer.len() + RECORD_BYTES) / 4096);
        loop {
            match self.session.reader().read(&mut buffer[count..]) {
                Ok(more @ 1..) => count += more,
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.has_input = false,
                _ if count > 0 => return Ok(count),
                _ => return Err(ErrorKind::UnexpectedEof.into()),
            }
            if count == buffer.len() {
                return Ok(count);
            }
            if !self.has_input {
                if !ready.can_read.get() || reads_left == 0 {
                    return Ok(count);
                }
                reads_left -= 1;
                self.receive(stream, ready)?;
            }
        }
    }

    /// Reads the socket once. It is called only while the session has no input.
    pub(super) fn receive(
        &mut self,
        stream: &mut dyn ByteStream,
        ready: &Readiness,
    ) -> io::Result<()> {
        let has_ended = match self.session.read_tls(&mut Reader(stream, ready)) {
            Ok(count) => count == 0,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                false
            }
            Err(error) => return Err(error),
        };
        let state = self
            .session
            .process_new_packets()
            .map_err(|it| io::Error::new(ErrorKind::InvalidData, it))?;
        if state.peer_has_closed() {
            ready.has_hung_up.set(true);
        }
        self.has_input =
            has_ended || state.peer_has_closed() || state.plaintext_bytes_to_read() > 0;
        Ok(())
    }

    /// As a socket's `write`. After a `WouldBlock`, the next call must start with the same bytes.
    pub(super) fn write(&mut self, stream: &mut dyn ByteStream, bytes: &[u8]) -> io::Result<usize> {
        if self.encrypted_bytes == 0 {
            self.encrypted_bytes =
                self.session.writer().write(&bytes[..bytes.len().min(RECORD_BYTES)])?;
        }
        debug_assert!(self.encrypted_bytes <= bytes.len());
        self.flush(stream).map(|()| std::mem::take(&mut self.encrypted_bytes))
    }

    pub(super) fn flush(&mut self, mut stream: &mut dyn ByteStream) -> io::Result<()> {
        while self.session.wants_write() {
            if self.session.write_tls(&mut stream)? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }

    /// Sends the alert of a failure, or else `close_notify`, if the socket has room.
    pub(super) fn close(&mut self, stream: &mut dyn ByteStream) {
        self.session.send_close_notify();
        self.flush(stream).ok();
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(&mut self.0, buffer)
    }
}
