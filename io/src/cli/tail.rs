//! `leaseq tail`.

use std::time::Duration;

use clap::Args;
use leaseq::{StreamPosition, Update};
use serde_json::json;

use super::escape::{self, with_bytes};
use super::failure::Outcome;
use super::output::{self, Output};
use super::store::Store;

/// Print a stream's last events, and then follow it until interrupted
///
/// Each line has a sequence, or "-" for a delta, and a payload. On a directory nothing can be
/// appended meanwhile, so it ends at the newest event.
#[derive(Debug, Args)]
pub(super) struct Tail {
    /// The stream's name
    stream: String,
    /// Start with this many past events
    #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
    last: u64,
    /// Start with the oldest event that is kept
    #[arg(long, conflicts_with = "last")]
    all: bool,
    /// Start after this sequence, or this position from --json
    #[arg(long, value_name = "POSITION", conflicts_with_all = ["last", "all"])]
    after: Option<StreamPosition>,
    /// End at the newest event
    #[arg(long)]
    no_follow: bool,
}

impl Tail {
    pub(super) fn run(self, store: &Store, output: &mut Output) -> Outcome {
        let stats = store.stream_stats(&self.stream)?;
        let last = if self.all { u64::MAX } else { self.last };
        let start = stats.tip.saturating_sub(last).max(stats.first.saturating_sub(1));
        let after = self.after.unwrap_or(start.into());
        match store {
            Store::Directory(engine) => {
                let mut follower = engine.stream(&self.stream)?.follow(after)?;
                copy(|wait| follower.receive_timeout(wait), Some(stats.tip), output)
            }
            Store::Server(client) => {
                let mut follower = client.follow(&self.stream, after)?;
                let end = self.no_follow.then_some(stats.tip);
                copy(|wait| follower.receive_timeout(wait), end, output)
            }
        }
    }
}

/// Prints updates up to the sequence `end`, or for ever.
fn copy(
    mut receive: impl FnMut(Duration) -> leaseq::Result<Option<Update>>,
    end: Option<u64>,
    output: &mut Output,
) -> Outcome {
    let mut wait = Duration::ZERO;
    loop {
        let Some(update) = receive(wait)? else {
            output.flush()?;
            wait = Duration::from_secs(3600);
            continue;
        };
        wait = Duration::ZERO;
        match (&update, end) {
            (Update::Tip(_), Some(_)) => return Ok(()),
            (Update::Event(event), Some(end)) if event.seq() > end => return Ok(()),
            _ => print(&update, output)?,
        }
    }
}

fn print(update: &Update, output: &mut Output) -> Outcome {
    match (update, output.is_json()) {
        (Update::Event(event), true) => {
            let (seq, position) = (event.seq(), event.position().to_string());
            let object = json!({ "kind": "event", "sequence": seq, "position": position });
            output.json(&with_bytes(object, "payload", event.payload()))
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
