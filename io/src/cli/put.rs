//! `leaseq put`.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufReader, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use clap::{ArgGroup, Args};
use indicatif::ProgressBar;
use leaseq::internal::ALL_FEATURES;
use leaseq::{Enqueued, ErrorKind, Message, QueueStore};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::input::{self, Split};
use super::message_args::MessageArgs;
use super::output::{self, Output};
use super::stdio::{self, Blocking};
use super::units::{counted, parse_time};

/// Lines that one read brings share a sync.
const READ_BYTES: usize = 1 << 20;

/// Store one message, or one for each line of standard input
///
/// Prints each message's id once it is stored. If a line is refused, those before it are stored and
/// none after it.
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("single").args(["payload", "whole"])))]
#[command(mut_arg("dedupe_key", |arg| arg.requires("single")))]
pub(super) struct Put {
    /// The queue's name
    queue: String,
    /// The payload; write -- before one that may start with a dash [default: standard input]
    payload: Option<OsString>,
    /// Store all of standard input as one message, byte for byte
    #[arg(long)]
    whole: bool,
    /// Split standard input at NUL bytes, as `find -print0` writes it
    #[arg(long, short = '0', conflicts_with = "single")]
    null: bool,
    /// Store blank lines too
    #[arg(long, conflicts_with = "single")]
    keep_empty: bool,
    /// Leave out blank lines, which is the default; undoes an earlier --keep-empty
    #[arg(long, conflicts_with = "single", overrides_with = "keep_empty")]
    skip_empty: bool,
    #[command(flatten)]
    options: MessageArgs,
    /// Deliver it no sooner than this time, such as 2030-01-31T09:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "delay")]
    at: Option<SystemTime>,
}

/// A put from standard input, and how far it has come.
struct StdinPut<'a> {
    put: &'a Put,
    store: &'a dyn QueueStore,
    output: &'a mut Output,
    progress: ProgressBar,
    /// The first line that is not known to be stored or skipped, counted from 1.
    next_line: u64,
    /// Once an id could not be printed, no more are. The input is still stored, since it cannot be read twice.
    printed: Outcome,
}

/// A line's number and its payload.
type Line = (u64, Vec<u8>);

impl Put {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        ALL_FEATURES.check_batch(&[self.message(b"")], usize::MAX).map_err(Failure::usage)?;
        if let Some(payload) = &self.payload {
            // Many programs take a dash for standard input, which would be dropped here.
            if payload == "-" && !env::args_os().any(|argument| argument == "--") {
                let text = "leave the - out to read standard input, or write -- - to store a dash";
                return Err(Failure::Usage(text.into()));
            }
            let sent = store.enqueue(&self.queue, self.message(payload.as_bytes()))?;
            return print(&[sent], output).map_err(|it| it.noting("stored all the same"));
        }
        if stdio::is_stdin_closed() {
            return Err(Failure::Failed(
                "standard input is closed, and no payload is given".into(),
            ));
        }
        // A mistyped name fails now, and not when the first line comes.
        store.stats(&self.queue)?;
        let is_typed = io::stdin().is_terminal();
        if is_typed {
            output::note("reading messages from the terminal; end with Ctrl-D");
        }
        let progress = if is_typed || output.is_terminal() {
            ProgressBar::hidden()
        } else {
            output::progress("{spinner} {human_pos} messages stored")
        };
        StdinPut { put: &self, store, output, progress, next_line: 1, printed: Ok(()) }.run()
    }

    fn message<'a>(&'a self, payload: &'a [u8]) -> Message<'a> {
        self.at.into_iter().fold(self.options.message(payload), Message::deliver_at)
    }

    /// Spaces are blank in a line of text, but between NUL bytes they may be a file's name.
    fn leaves_out(&self, payload: &[u8]) -> bool {
        match self.split() {
            Split::Lines => !self.keep_empty && payload.trim_ascii().is_empty(),
            Split::Nul => !self.keep_empty && payload.is_empty(),
            Split::Never => false,
        }
    }

    fn split(&self) -> Split {
        match (self.whole, self.null) {
            (true, _) => Split::Never,
            (_, true) => Split::Nul,
            _ => Split::Lines,
        }
    }
}

impl StdinPut<'_> {
    fn run(mut self) -> Outcome {
        let (input, mut lines_read) =
            (BufReader::with_capacity(READ_BYTES, Blocking(io::stdin())), 0);
        let sent = input::for_each_batch(input, self.put.split(), |payloads| {
            let mut batch: Vec<Line> = (lines_read + 1..).zip(payloads).collect();
            lines_read += batch.len() as u64;
            batch.retain(|(_, payload)| !self.put.leaves_out(payload));
            self.send(&batch).map(|()| self.next_line = lines_read + 1)
        });
        let stored = counted(self.progress.position(), "message");
        sent.map_err(|failure| {
            failure.noting(format_args!("stopped at line {}, with {stored} stored", self.next_line))
        })?;
        self.printed.map_err(|it| it.noting(format_args!("all of the input is stored: {stored}")))
    }

    fn send(&mut self, batch: &[Line]) -> Outcome {
        let (Some(&(first, _)), Some(&(last, _))) = (batch.first(), batch.last()) else {
            return Ok(());
        };
        self.next_line = first;
        let messages: Vec<_> = batch.iter().map(|(_, payload)| self.put.message(payload)).collect();
        match self.store.enqueue_batch(&self.put.queue, &messages) {
            Ok(sent) => {
                self.next_line = last + 1;
                self.progress.inc(sent.len() as u64);
                if self.printed.is_ok() {
                    self.printed = print(&sent, self.output);
                }
                Ok(())
            }
            Err(error) if error.is_outcome_unknown() => Err(Failure::from(error)
                .noting(format_args!("lines {first} to {last} may be stored as well"))),
            // A refused batch stores nothing, so sending its halves in turn finds the line at fault.
            Err(error)
                if first < last
                    && matches!(error.kind(), ErrorKind::Full | ErrorKind::TooLarge) =>
            {
                let (front, back) = batch.split_at(batch.len() / 2);
                self.send(front).and_then(|()| self.send(back))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn print(answers: &[Enqueued], output: &mut Output) -> Outcome {
    for sent in answers {
        let (id, is_duplicate) = (sent.id().to_string(), sent.is_duplicate());
        if is_duplicate && !output.is_json() {
            output::note("a duplicate: nothing was stored, and this is the first one's id");
        }
        output.result(&id, json!({ "id": id, "duplicate": is_duplicate }))?;
    }
    output.flush()
}
