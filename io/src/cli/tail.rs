//! `leaseq tail`.

use std::time::{Duration, SystemTime};

use clap::Args;
use leaseq::{ErrorKind, StreamPosition, Update};
use leaseq_io::AnyStore;
use leaseq_io::operator::json::{headers, unix_ms, with_bytes};
use serde_json::json;

use super::escape;
use super::failure::Outcome;
use super::output::{self, Output};
use super::units::{self, parse_date_or_age};

/// Print a stream's last events, and then follow it until interrupted
///
/// Each line has a sequence, or "-" for a delta, and a payload. On a directory that nobody has
/// open, it ends at the newest event.
#[derive(Debug, Args)]
pub(super) struct Tail {
    /// The stream's name
    stream: String,
    /// Start with this many past events [default: 10, or all with --until]
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<u64>,
    /// Start with the oldest event that is kept
    #[arg(long, conflicts_with = "last")]
    all: bool,
    /// Start after this sequence, or this position from --json
    #[arg(long, value_name = "POSITION", conflicts_with_all = ["last", "all"])]
    after: Option<StreamPosition>,
    /// End at the newest event
    #[arg(long)]
    no_follow: bool,
    /// Start at this time: an age like 15m, or a date like 2030-01-31, in local time unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = parse_date_or_age, conflicts_with_all = ["last", "all", "after"])]
    since: Option<SystemTime>,
    /// End before this time
    #[arg(long, value_name = "TIME", value_parser = parse_date_or_age)]
    until: Option<SystemTime>,
    /// Show each event's time and headers too
    #[arg(long)]
    full: bool,
}

impl Tail {
    pub(super) fn run(self, store: &AnyStore, output: &mut Output) -> Outcome {
        let mut updates = match store.follow(&self.stream, self.start(store)?) {
            Err(error) if error.kind() == ErrorKind::Trimmed && self.after.is_none() => {
                store.follow(&self.stream, StreamPosition::OLDEST)?
            }
            updates => updates?,
        };
        // Read after the follow has begun, or retention could leave no event before the end.
        let ends = self.no_follow || store.engine().is_some();
        let end = ends.then(|| store.stream_stats(&self.stream).map(|it| it.tip)).transpose()?;
        // Whether no history is left to come.
        let mut is_live = false;
        let mut wait = Duration::ZERO;
        loop {
            let update = match updates.receive_timeout(wait) {
                Ok(Some(update)) => update,
                Ok(None) => {
                    output.flush()?;
                    let left = self
                        .until
                        .filter(|_| is_live)
                        .map(|it| it.duration_since(SystemTime::now()));
                    let Ok(left) = left.transpose() else { return Ok(()) };
                    wait = left.unwrap_or(Duration::from_secs(3600));
                    continue;
                }
                // Whoever resumes with `--after` counts on every event, and gets the error.
                Err(error) if error.kind() == ErrorKind::Trimmed && self.after.is_none() => {
                    output.flush()?;
                    output::note(
                        "retention has removed the next events; the oldest one left follows",
                    );
                    updates = store.follow(&self.stream, StreamPosition::OLDEST)?;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            wait = Duration::ZERO;
            match (&update, end) {
                (Update::Tip(_), Some(_)) => return Ok(()),
                (Update::Event(event), Some(end)) if event.seq() > end => return Ok(()),
                (Update::Event(event), _)
                    if self.until.is_some_and(|it| event.appended_at() >= it) =>
                {
                    return Ok(());
                }
                // The time is still to come.
                (Update::Event(event), _)
                    if self.since.is_some_and(|it| unix_ms(event.appended_at()) < unix_ms(it)) => {}
                (Update::Tip(_), None) => is_live = true,
                _ => print(&update, self.full, output)?,
            }
            is_live &= !matches!(update, Update::Reset { .. });
        }
    }

    fn start(&self, store: &AnyStore) -> leaseq::Result<StreamPosition> {
        let position_at = |time| store.position_at(&self.stream, time);
        let end = match (self.after, self.since, self.until, self.last) {
            (Some(after), ..) => return Ok(after),
            (_, Some(since), ..) => return position_at(since),
            (.., Some(until), Some(_)) => position_at(until)?.seq(),
            (.., None, _) if !self.all => store.stream_stats(&self.stream)?.tip,
            _ => return Ok(StreamPosition::OLDEST),
        };
        Ok(end.saturating_sub(self.last.unwrap_or(10)).into())
    }
}

fn print(update: &Update, is_full: bool, output: &mut Output) -> Outcome {
    match (update, output.is_json()) {
        (Update::Event(event), true) => {
            let (seq, position) = (event.seq(), event.position().to_string());
            let object = json!({
                "kind": "event",
                "sequence": seq,
                "position": position,
                "appended_at": unix_ms(event.appended_at()),
                "headers": headers(event.headers()),
            });
            output.json(&with_bytes(object, "payload", event.payload()))
        }
        (Update::Event(event), false) if is_full => {
            let header =
                |(name, value)| format!("{}={}  ", escape::cell(name), escape::cell(value));
            let headers: String = event.headers().map(header).collect();
            let (time, payload) =
                (units::exact_date(event.appended_at()), escape::cell(event.payload()));
            output.line(format_args!("{}  {time}  {headers}{payload}", event.seq()))
        }
        (Update::Event(event), false) => {
            output.line(format_args!("{}  {}", event.seq(), escape::cell(event.payload())))
        }
        (Update::Delta(payload), true) => {
            output.json(&with_bytes(json!({ "kind": "delta" }), "payload", payload))
        }
        (Update::Delta(payload), false) => {
            output.line(format_args!("-  {}", escape::cell(payload)))
        }
        (Update::Reset { delivered, tip, .. }, true) => {
            output.json(&json!({ "kind": "reset", "delivered": delivered, "tip": tip }))
        }
        (Update::Reset { delivered, .. }, false) => {
            output::note(format_args!("deltas were missed; the events after {delivered} follow"));
            Ok(())
        }
        _ => Ok(()),
    }
}
