//! `leaseq stream declare`, `append`, `drop` and `positions`.

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use leaseq::{ErrorKind, NamedPosition, NewEvent, StreamPosition, StreamSpec};
use leaseq_io::AnyStore;
use leaseq_io::operator::json::stream_settings;
use serde_json::{Value, json};

use super::choose::print_count;
use super::failure::{Failure, Outcome};
use super::input::{self, Split};
use super::message_args::parse_header;
use super::output::{self, Output, Row};
use super::stdio::Blocking;
use super::store_args::StoreArgs;
use super::table::or_dash;
use super::units::{self, counted, parse_duration, parse_size};
use super::{escape, look, terminal};

/// Lines that one read brings share a sync.
const READ_BYTES: usize = 1 << 20;

#[derive(Debug, Subcommand)]
pub(super) enum StreamCommand {
    Declare(Declare),
    Append(Append),
    /// Remove a stream with its events and its followers' positions
    Drop {
        /// The stream's name
        stream: String,
        /// Do not ask, even at a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// List where a stream's named followers stand
    Positions {
        /// The stream's name
        stream: String,
    },
}

/// Create a stream, or change its settings
///
/// A setting that is left out stays as it is, or in a new stream has its default.
#[derive(Debug, Args)]
pub(super) struct Declare {
    /// 1 to 64 characters of a-z 0-9 . _ -
    stream: String,
    /// Remove the oldest events while the payloads add up to more than this
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_bytes: Option<u64>,
    /// Remove each event at this age
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// How long an event's dedupe key is remembered [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    dedupe_window: Option<Duration>,
    /// Return every setting that is left out to its default
    #[arg(long)]
    reset: bool,
}

/// Store one event, or one for each line of standard input that is not blank
///
/// Prints the sequence of the last.
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("single").args(["payload", "whole"])))]
pub(super) struct Append {
    /// The stream's name
    stream: String,
    /// The payload; write -- before one that may start with a dash [default: standard input]
    payload: Option<OsString>,
    /// Store all of standard input as one event, byte for byte
    #[arg(long)]
    whole: bool,
    /// Store nothing if the stream has had this key within its window; for one event only
    #[arg(long, value_name = "KEY", requires = "single")]
    dedupe_key: Option<String>,
    /// Add a header; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
}

impl StreamCommand {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        match self {
            Self::Declare(declare) => declare.run(args, output),
            Self::Append(append) => args.with(|store| append.run(store, output)),
            Self::Drop { stream, yes } => args.with(|store| {
                let stats = store.stream_stats(&stream)?;
                let events = counted(stats.tip + 1 - stats.first, "event");
                if !yes {
                    terminal::confirm(|| {
                        Ok(format!("Drop stream {stream:?}, which holds {events}?"))
                    })?;
                }
                print_count("dropped", store.drop_stream(&stream)?, output)
            }),
            Self::Positions { stream } => look::at(args, |store| {
                let (stats, mut listing) = (store.stream_stats(&stream)?, output.listing());
                listing.add(&stats.positions)?;
                listing.finish(format_args!(
                    "no follower of stream {stream:?} has committed a position"
                ))
            }),
        }
    }
}

impl Declare {
    fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let mut spec = self.changed(StreamSpec::new(&self.stream));
        spec.check().map_err(Failure::usage)?;
        args.with_new(|store| {
            match store.stream_spec(&self.stream) {
                Ok(old) if !self.reset => spec = self.changed(old),
                Err(error) if error.kind() != ErrorKind::NoStream => return Err(error.into()),
                _ => {}
            }
            Ok(store.declare_stream(spec.clone())?)
        })?;
        if output.is_json() { output.json(&spec.json()) } else { output.table(&[spec]) }
    }

    fn changed(&self, spec: StreamSpec) -> StreamSpec {
        let spec = self.max_bytes.into_iter().fold(spec, StreamSpec::max_bytes);
        let spec = self.max_age.into_iter().fold(spec, StreamSpec::max_age);
        self.dedupe_window.into_iter().fold(spec, StreamSpec::dedupe_window)
    }
}

impl Append {
    fn run(self, store: &AnyStore, output: &mut Output) -> Outcome {
        // A mistyped name fails now, and not when the first line comes.
        _ = store.stream_spec(&self.stream)?;
        let (progress, mut last) = (output::progress("{spinner} {human_pos} events stored"), None);
        let mut append = |payloads: Vec<&[u8]>| {
            let events: Vec<_> = payloads.into_iter().map(|payload| self.event(payload)).collect();
            if !events.is_empty() {
                last = Some(store.append_batch(&self.stream, &events)?);
                progress.inc(events.len() as u64);
            }
            Ok(())
        };
        let stored = match &self.payload {
            Some(payload) => append(vec![payload.as_bytes()]),
            None => {
                let input = BufReader::with_capacity(READ_BYTES, Blocking(io::stdin()));
                input::for_each_batch(
                    input,
                    if self.whole { Split::Never } else { Split::Lines },
                    |lines| {
                        append(
                            lines
                                .iter()
                                .map(Vec::as_slice)
                                .filter(|it| self.whole || !it.trim_ascii().is_empty())
                                .collect(),
                        )
                    },
                )
            }
        };
        let count = progress.position();
        drop(progress);
        stored.map_err(|failure| {
            failure.noting(format_args!("{} stored before", counted(count, "event")))
        })?;
        let (seq, position) = (last.map(StreamPosition::seq), last.map(|it| it.to_string()));
        output.change(or_dash(seq), json!({ "seq": seq, "position": position, "events": count }))
    }

    fn event<'a>(&self, payload: &'a [u8]) -> NewEvent<&'a [u8]> {
        let event =
            self.dedupe_key.iter().fold(NewEvent::new(payload), |event, key| event.dedupe_key(key));
        self.headers.iter().fold(event, |event, (name, value)| event.header(name, value))
    }
}

impl Row for StreamSpec {
    const TITLES: &[&str] = &["STREAM", "MAX-BYTES", "MAX-AGE", "WINDOW"];

    fn cells(&self, _: bool) -> Vec<String> {
        let settings = self.settings();
        vec![
            settings.name.clone(),
            or_dash(settings.max_bytes.map(units::size)),
            or_dash(settings.max_age.map(units::duration)),
            units::duration(settings.dedupe_window),
        ]
    }

    fn json(&self) -> Value {
        stream_settings(self.settings())
    }
}

impl Row for NamedPosition {
    const TITLES: &[&str] = &["FOLLOWER", "SEQ", "LAG", "MISSED"];

    fn cells(&self, _: bool) -> Vec<String> {
        let numbers = [self.position.seq(), self.lag, self.missed].map(|it| it.to_string());
        [&[escape::cell(&self.name)], &numbers[..]].concat()
    }

    fn json(&self) -> Value {
        let (seq, position) = (self.position.seq(), self.position.to_string());
        json!({ "name": self.name, "seq": seq, "position": position, "lag": self.lag, "missed": self.missed })
    }
}
