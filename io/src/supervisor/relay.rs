//! Copies a program's output to the worker's.
//!
//! The program writes to a pipe of its own, so it never meets a closed reader, a full disk or a descriptor
//! that somebody has made non-blocking. The guard meets them instead, and knows whose fault it is. A job that has
//! a working terminal to itself gets it as its standard output, since programs choose colours and buffering by it.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{ioctl_fionread, retry_on_intr};

use super::lines::{Lines, Tail};
use super::protocol::{Sharing, Uptime};
use super::sink::Sink;
use super::watch::Output;

/// What a pipe holds, so that a read ends where a write of the program's did.
const BUFFER_BYTES: usize = 64 << 10;
/// A write that waits this long is held up by its reader.
const STALL: Duration = Duration::from_millis(500);

/// The standard output and error of one attempt.
pub(super) struct Relays {
    states: Vec<Arc<Mutex<State>>>,
    terminals: Vec<File>,
    sharing: Sharing,
    /// Closed to tell the relays that no more is to come.
    finisher: Option<PipeWriter>,
    finished: Arc<PipeReader>,
}

#[derive(Default)]
struct State {
    writing_since: Option<Uptime>,
    outcome: Option<io::Result<()>>,
    tail: Tail,
}

struct Relay {
    source: PipeReader,
    sink: Sink,
    holds_lines: bool,
    /// Diagnostics that cannot be written are dropped. Results are not.
    is_results: bool,
    state: Arc<Mutex<State>>,
}

impl Relays {
    /// Gives `command` its outputs. A byte is written to `waker` whenever a relay ends.
    pub(super) fn start(
        command: &mut Command,
        sharing: Sharing,
        waker: &Arc<UnixStream>,
    ) -> io::Result<Self> {
        let (finished, finisher) = io::pipe()?;
        let (finisher, finished) = (Some(finisher), Arc::new(finished));
        let mut relays =
            Self { states: Vec::new(), terminals: Vec::new(), sharing, finisher, finished };
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let are_one = identity(&stdout)? == identity(&stderr)? && !stdout.is_terminal();
        if let Some(pipe) = relays.add(stdout, true, waker)? {
            // After `2>&1` the two share a pipe, which keeps their order.
            if are_one {
                command.stderr(pipe.try_clone()?).stdout(pipe);
                return Ok(relays);
            }
            command.stdout(pipe);
        }
        if let Some(pipe) = relays.add(stderr, false, waker)? {
            command.stderr(pipe);
        }
        Ok(relays)
    }

    /// Has the relays write what is left and end. They do not wait for the pipes to close, since a
    /// program can send its descriptors to a process that is no part of the attempt, as `ssh` does.
    pub(super) fn finish(&mut self) {
        self.finisher = None;
    }

    /// The end of the standard error, or of both outputs if they share a pipe.
    pub(super) fn last_words(&self) -> String {
        self.states.last().map(|state| state.lock().tail.text()).unwrap_or_default()
    }

    pub(super) fn look(&self, now: Uptime) -> Output {
        let has_lost_terminal = !self.terminals.iter().all(File::is_terminal);
        let mut output = Output { is_drained: true, has_lost_terminal, ..Output::default() };
        for state in self.states.iter().map(|state| state.lock()) {
            output.is_stalled |= state.writing_since.is_some_and(|at| now >= at + STALL);
            output.is_drained &= state.outcome.is_some();
            if let Some(Err(error)) = &state.outcome {
                output.failure = Some(error.to_string());
            }
        }
        output
    }

    /// Returns the pipe that leads to `sink`, or none if the program is to inherit `sink`.
    fn add(
        &mut self,
        sink: File,
        is_results: bool,
        waker: &Arc<UnixStream>,
    ) -> io::Result<Option<PipeWriter>> {
        let holds_lines = self.sharing != Sharing::Alone;
        if sink.is_terminal() && !fcntl_getfl(&sink)?.contains(OFlags::NONBLOCK) {
            self.terminals.push(sink.try_clone()?);
            if is_results && !holds_lines {
                return Ok(None);
            }
        }
        let ((source, pipe), state) = (io::pipe()?, Arc::<Mutex<State>>::default());
        self.states.push(state.clone());
        let (finished, waker) = (self.finished.clone(), waker.clone());
        let relay =
            Relay { source, sink: Sink::new(sink, self.sharing)?, holds_lines, is_results, state };
        thread::Builder::new().spawn(move || {
            // The outcome is set while the pipe is open, so before the program can die of its closing.
            let outcome = relay.run(&finished);
            relay.state.lock().outcome = Some(outcome);
            let _full_only_if_awake = (&*waker).write(&[0]);
        })?;
        Ok(Some(pipe))
    }
}

impl Relay {
    fn run(&self, finished: &PipeReader) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        let (mut left, mut lines) = (None, Lines::default());
        loop {
            if left.is_none() {
                let mut sources = [finished, &self.source].map(|it| PollFd::new(it, PollFlags::IN));
                retry_on_intr(|| poll(&mut sources, None))?;
                if !sources[0].revents().is_empty() {
                    left = Some(ioctl_fionread(&self.source)? as usize);
                }
            }
            let count = match left.unwrap_or(BUFFER_BYTES).min(BUFFER_BYTES) {
                0 => 0,
                most => (&self.source).read(&mut buffer[..most])?,
            };
            let bytes = &buffer[..count];
            self.state.lock().tail.add(bytes);
            let written = if self.holds_lines {
                lines.add(bytes, |it| self.write(it))
            } else {
                self.write(bytes)
            };
            match written {
                Err(error) if self.is_results => return Err(error),
                _ if count == 0 => return Ok(()),
                _ => left = left.map(|left| left - count),
            }
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let begin = || self.state.lock().writing_since = Some(Uptime::now());
        begin();
        let written = self.sink.write(bytes, begin);
        self.state.lock().writing_since = None;
        written
    }
}
