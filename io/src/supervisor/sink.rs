//! One of the worker's outputs, to which the guards of all its jobs write.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::{Errno, retry_on_intr};

use super::protocol::Sharing;

/// Takes a line of progress off a terminal.
pub(crate) const WIPE_LINE: &[u8] = b"\r\x1b[K";

pub(super) struct Sink {
    file: File,
    /// A write to a file is never mixed with another, but one to a pipe, a socket or a terminal may stop halfway.
    needs_lock: bool,
    is_regular: bool,
    has_progress: bool,
}

impl Sink {
    pub(super) fn new(file: File, sharing: Sharing) -> io::Result<Self> {
        let (kind, is_terminal) = (file.metadata()?.file_type(), file.is_terminal());
        let needs_lock =
            sharing != Sharing::Alone && (kind.is_fifo() || kind.is_socket() || is_terminal);
        Ok(Self {
            file,
            needs_lock,
            is_regular: kind.is_file(),
            has_progress: is_terminal && sharing == Sharing::Progress,
        })
    }

    /// Writes `bytes` with nothing of another job between them. It calls `on_progress` each time that some are taken.
    pub(super) fn write(&self, bytes: &[u8], on_progress: impl Fn()) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let is_locked = self.needs_lock && self.lock();
        let written = match self.has_progress {
            true => self.write_all(&[WIPE_LINE, bytes].concat(), on_progress),
            false => self.write_all(bytes, on_progress),
        };
        if is_locked {
            fcntl_lock(&self.file, FlockOperation::Unlock)?;
        }
        written
    }

    /// The lock is the process's, and goes if that dies. False where the system has none for a pipe.
    fn lock(&self) -> bool {
        loop {
            match fcntl_lock(&self.file, FlockOperation::LockExclusive) {
                Err(Errno::INTR) => {}
                // The kernel sees a circle where two guards each hold one output and wait for the other, though those
                // are different threads.
                Err(Errno::DEADLK) => std::thread::sleep(Duration::from_millis(1)),
                locked => return locked.is_ok(),
            }
        }
    }

    fn write_all(&self, mut bytes: &[u8], on_progress: impl Fn()) -> io::Result<()> {
        while !bytes.is_empty() {
            // Small pieces tell a slow reader from one that takes nothing.
            let piece = if self.is_regular { bytes } else { first_lines(bytes) };
            match (&self.file).write(piece) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    bytes = &bytes[count..];
                    on_progress();
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None))?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// As many whole lines as a pipe takes in one piece, so that short lines stay whole beside writers that take no lock.
fn first_lines(bytes: &[u8]) -> &[u8] {
    let Some(most) = bytes.get(..libc::PIPE_BUF) else { return bytes };
    most.iter().rposition(|&byte| byte == b'\n').map_or(most, |end| &most[..=end])
}
