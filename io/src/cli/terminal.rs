//! The terminal of whoever typed the command, wherever its input and output have been sent.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

use super::escape;
use super::failure::{Failure, Outcome};
use super::stdio::Blocking;

const ANSWER_BYTES: u64 = 4096;

struct Terminal(File);

/// Fails unless the answer is yes. With no terminal nobody is asked, and `question` is not called.
pub(super) fn confirm(question: impl FnOnce() -> Outcome<String>) -> Outcome {
    let unasked =
        |error| Failure::io("ask at the terminal", error).noting("--yes goes ahead unasked");
    let Some(terminal) = Terminal::find().map_err(unasked)? else { return Ok(()) };
    match terminal.confirms(&question()?).map_err(unasked)? {
        true => Ok(()),
        false => Err(Failure::Failed("not confirmed, so nothing was removed".into())),
    }
}

impl Terminal {
    /// `None` if no standard stream is a terminal: a program that has taken all three runs the command,
    /// and a question on `/dev/tty` would hang it.
    fn find() -> io::Result<Option<Self>> {
        let (stdin, stderr, stdout) = (io::stdin(), io::stderr(), io::stdout());
        let streams = [stdin.as_fd(), stderr.as_fd(), stdout.as_fd()];
        let mut terminals = streams.into_iter().filter(IsTerminal::is_terminal).peekable();
        if terminals.peek().is_none() {
            return Ok(None);
        }
        // A redirection such as `</dev/tty` opens it in one direction only.
        let is_two_way = |stream: &BorrowedFd<'_>| {
            fcntl_getfl(stream).is_ok_and(|flags| flags & OFlags::ACCMODE == OFlags::RDWR)
        };
        Ok(Some(Self(match terminals.find(is_two_way) {
            Some(stream) => stream.try_clone_to_owned()?.into(),
            None => File::options().read(true).write(true).open("/dev/tty")?,
        })))
    }

    /// Whether the answer is yes. A background job fails, since its read would stop it unseen, with a
    /// directory's lock held.
    fn confirms(&self, question: &str) -> io::Result<bool> {
        if is_background(&self.0) {
            return Err(io::Error::other("the command runs in the background"));
        }
        let mut terminal = Blocking(&self.0);
        terminal.write_all(format!("{} [y/N] ", escape::message(question)).as_bytes())?;
        // A terminal in raw mode ends the line with CR.
        let line = BufReader::new(terminal.take(ANSWER_BYTES)).bytes();
        let answer: Vec<_> =
            line.take_while(|byte| !matches!(byte, Ok(b'\r' | b'\n'))).collect::<Result<_, _>>()?;
        Ok(matches!(&answer.trim_ascii().to_ascii_lowercase()[..], b"y" | b"yes"))
    }
}

/// Whether `stream` is this process's terminal, and another job has it.
pub(super) fn is_background(stream: impl AsFd) -> bool {
    tcgetpgrp(stream).is_ok_and(|foreground| foreground != getpgrp())
}
