//! `leaseq put`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use clap::{ArgGroup, Args};
use indicatif::ProgressBar;
use leaseq::internal::{ALL_FEATURES, BATCH_OPERATIONS};
use leaseq::{Enqueued, ErrorKind, Message, QueueStore};
use serde_json::json;

use super::failure::{Failure, Outcome, even_if_unread};
use super::lines::{Lines, Split};
use super::output::{self, Output};
use super::units::{counted, parse_duration};

/// Store one message, or one for each line of standard input
///
/// Prints each message's id once it is stored. If a line is refused, those before it are stored and
/// none after it.
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("single").args(["payload", "whole"])))]
pub(super) struct Put {
    /// The queue's name
    queue: String,
    /// The payload [default: standard input]
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    /// Store all of standard input as one message, byte for byte
    #[arg(long)]
    whole: bool,
    /// Split standard input at NUL bytes, as `find -print0` writes it
    #[arg(long, short = '0', conflicts_with = "single")]
    null: bool,
    /// Leave out empty lines, which are otherwise empty messages
    #[arg(long, conflicts_with = "single")]
    skip_empty: bool,
    /// From 0 to 9; higher goes first
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u8).range(..=9))]
    priority: u8,
    /// Deliver it no sooner than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Expire it if it has waited this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Messages of one group are delivered one at a time, in order
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Store nothing if the queue knows this key; for one message only
    #[arg(long, value_name = "KEY", requires = "single")]
    dedupe_key: Option<String>,
    /// Add a header; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
}

/// A put from standard input, and how far it has come.
struct Feed<'a> {
    put: &'a Put,
    store: &'a dyn QueueStore,
    output: &'a mut Output,
    progress: ProgressBar,
}

/// A payload, and the line that it came from.
type Line = (u64, Vec<u8>);

impl Put {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        ALL_FEATURES.check_batch(&[self.message(b"")], usize::MAX).map_err(Failure::usage)?;
        if let Some(payload) = &self.payload {
            let sent = store.enqueue(&self.queue, self.message(payload.as_bytes()))?;
            return print(&[sent], output);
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
        Feed { put: &self, store, output, progress }.run()
    }

    fn message<'a>(&'a self, payload: &'a [u8]) -> Message<'a> {
        let mut message = Message::new(payload).priority(self.priority);
        message = self.delay.into_iter().fold(message, Message::delay);
        message = self.ttl.into_iter().fold(message, Message::ttl);
        message = self.group.iter().fold(message, Message::group);
        message = self.dedupe_key.iter().fold(message, Message::dedupe_key);
        self.headers.iter().fold(message, |message, (name, value)| message.header(name, value))
    }

    fn split(&self) -> Split {
        match (self.whole, self.null) {
            (true, _) => Split::Never,
            (_, true) => Split::Nul,
            _ => Split::Lines,
        }
    }
}

impl Feed<'_> {
    /// Lines that have arrived together share a sync, and none waits for a line yet to come.
    fn run(mut self) -> Outcome {
        let mut lines = Lines::new(io::stdin().lock(), self.put.split());
        let (mut batch, mut empties) = (Vec::new(), 0u64);
        for number in 1.. {
            let line = lines.read().map_err(|failure| self.stopped_at(number, failure))?;
            let Some(payload) = line else { break };
            if !(self.put.skip_empty && payload.is_empty()) {
                empties += u64::from(payload.is_empty());
                batch.push((number, payload));
            }
            if batch.len() == BATCH_OPERATIONS || !lines.is_ready() {
                self.send(&batch)?;
                batch.clear();
            }
        }
        self.send(&batch)?;
        self.progress.finish_and_clear();
        if empties > 0 && !self.put.whole {
            let stored = counted(empties, "empty message");
            output::note(format_args!("stored {stored}; --skip-empty leaves empty lines out"));
        }
        Ok(())
    }

    fn send(&mut self, batch: &[Line]) -> Outcome {
        let (Some(&(first, _)), Some(&(last, _))) = (batch.first(), batch.last()) else {
            return Ok(());
        };
        let messages: Vec<_> = batch.iter().map(|(_, payload)| self.put.message(payload)).collect();
        let error = match self.store.enqueue_batch(&self.put.queue, &messages) {
            Ok(sent) => {
                self.progress.inc(sent.len() as u64);
                let printed = even_if_unread(print(&sent, self.output));
                return printed.map_err(|failure| self.stopped_at(last + 1, failure));
            }
            Err(error) => error,
        };
        match error.kind() {
            // A refused batch stores nothing, so halving it finds the very line.
            ErrorKind::Full | ErrorKind::TooLarge if batch.len() > 1 => {
                let (front, back) = batch.split_at(batch.len() / 2);
                self.send(front).and_then(|()| self.send(back))
            }
            _ if error.kind() == ErrorKind::Io || error.is_outcome_unknown() => Err(self
                .stopped_at(first, error.into())
                .noting(format_args!("lines {first} to {last} may be stored as well"))),
            _ => Err(self.stopped_at(first, error.into())),
        }
    }

    fn stopped_at(&self, line: u64, failure: Failure) -> Failure {
        let stored = counted(self.progress.position(), "message");
        failure.noting(format_args!("stopped at line {line}, with {stored} stored"))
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

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a header like trace=7f3a")?;
    Ok((name.into(), value.into()))
}
