//! `leaseq get`, `peek`, `dead` and `find`: the commands that show messages.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use leaseq::internal::state_of;
use leaseq::{DeadLetter, Lease, MessageId, Page, Peeked, QueueStore, Receive};
use leaseq_io::operator::json::{self, with_attributes, with_bytes};
use leaseq_io::operator::{Filter, Listed};
use serde_json::{Value, json};

use super::escape;
use super::failure::{Failure, Outcome};
use super::output::{self, Output, Row};
use super::stdio;
use super::store_args::StoreArgs;
use super::table::or_dash;
use super::units::{self, parse_duration, parse_queues};

const PAGE_MESSAGES: usize = 100;
/// How much of a payload or a reason a terminal is shown.
const BRIEF_BYTES: usize = 80;

/// Lease messages, and print them with their receipts
///
/// They are delivered again unless `leaseq ack` gets the receipts in time.
#[derive(Debug, Args)]
pub(super) struct Get {
    /// The queue's name, or several with weights, as in mail:3,images
    queue: String,
    /// Lease up to this many
    #[arg(long, short = 'n', value_name = "N", default_value = "1")]
    count: NonZeroUsize,
    /// How long the lease lasts [default: the queue's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    visibility: Option<Duration>,
    /// Wait this long for the first message
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// A name for `leaseq peek` to show
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Acknowledge the messages once they are printed, and synced if the output is a file
    #[arg(long)]
    ack: bool,
    /// Print one payload byte for byte, and its receipt on standard error; exit 1 if there is none
    #[arg(long, conflicts_with = "count")]
    raw: bool,
}

#[derive(Debug, Args)]
pub(super) struct List {
    /// The queue's name
    queue: String,
    /// List up to this many
    #[arg(long, short = 'n', value_name = "N", default_value = "100")]
    count: NonZeroUsize,
    /// List them all
    #[arg(long, conflicts_with = "count")]
    all: bool,
    /// Start after this message
    #[arg(long, value_name = "ID")]
    after: Option<MessageId>,
    #[command(flatten)]
    filter: Filter,
}

/// Show one message in whatever state, and lease nothing
#[derive(Debug, Args)]
pub(super) struct Find {
    /// The queue's name
    queue: String,
    /// The id that `leaseq put` printed
    id: MessageId,
}

/// A lease from a set, with the name of its queue.
struct LeaseOf<'a>(&'a str, &'a Lease);

/// A message that was asked for by its id.
struct Found(Peeked);

impl Get {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        // clap would miss a `--json` that stands before the command.
        if self.raw && output.is_json() {
            return Err(Failure::Usage("--raw cannot be used with --json".into()));
        }
        if stdio::is_stdout_closed() {
            return Err(Failure::Failed("standard output is closed, so nothing was leased".into()));
        }
        let mut request = Receive::up_to(self.count.get());
        request = self.visibility.into_iter().fold(request, Receive::visibility);
        request = self.wait.into_iter().fold(request, Receive::wait);
        request = self.consumer.iter().fold(request, Receive::consumer);
        request.check().map_err(Failure::usage)?;
        args.with_any(|store| self.take(store, request, output))
    }

    fn take(&self, store: &dyn QueueStore, request: Receive, output: &mut Output) -> Outcome {
        let set = parse_queues(&self.queue)?;
        let leases = match set.queues().collect::<Vec<_>>()[..] {
            [(only, _)] => {
                store.receive(only, request)?.into_iter().map(|lease| (only, lease)).collect()
            }
            _ => store.receive_any(&set, request)?,
        };
        // The ack is durable, so the only copy of the payloads must be durable before it.
        let is_last_copy = self.ack && !leases.is_empty();
        let printed = self.print(&leases, set.queues().len() > 1, output);
        if let Err(failure) =
            printed.and_then(|()| if is_last_copy { output.sync() } else { Ok(()) })
        {
            // Nobody is known to have seen them, so they spend no attempt.
            for (queue, lease) in &leases {
                store.release(queue, lease.receipt())?;
            }
            return Err(failure);
        }
        let ack = |run: &[(&str, Lease)]| {
            store.ack_batch(run[0].0, &run.iter().map(|it| it.1.receipt()).collect::<Vec<_>>())
        };
        if self.ack
            && leases.chunk_by(|a, b| a.0 == b.0).map(ack).sum::<leaseq::Result<usize>>()?
                < leases.len()
        {
            let text = "a lease ended before it was acknowledged; use a longer --visibility";
            return Err(Failure::Failed(text.into()));
        }
        Ok(())
    }

    fn print(&self, leases: &[(&str, Lease)], is_set: bool, output: &mut Output) -> Outcome {
        let none = format!("queue {:?} has no message to deliver", self.queue);
        if !self.raw {
            let mut listing = output.listing();
            match is_set {
                true => listing.add(&Vec::from_iter(
                    leases.iter().map(|(queue, lease)| LeaseOf(queue, lease)),
                ))?,
                false => {
                    listing.add(&Vec::from_iter(leases.iter().map(|(_, lease)| lease.clone())))?
                }
            }
            return listing.finish(none);
        }
        // An empty payload prints nothing too, so only the exit code can tell them apart.
        let (queue, lease) = leases.first().ok_or(Failure::Failed(none))?;
        output.bytes(lease.payload())?;
        output.flush()?;
        if !self.ack {
            output::note(if is_set {
                format!("{queue} {}", lease.receipt())
            } else {
                lease.receipt().to_string()
            });
        }
        Ok(())
    }
}

impl List {
    pub(super) fn peek(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        self.run(output, "messages", |page| store.peek(&self.queue, page))
    }

    pub(super) fn dead(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        self.run(output, "dead letters", |page| store.dead_letters(&self.queue, page))
    }

    fn run<R: Row + Listed>(
        &self,
        output: &mut Output,
        nouns: &str,
        fetch: impl Fn(Page) -> leaseq::Result<Vec<R>>,
    ) -> Outcome {
        let page =
            |count, after: Option<_>| after.into_iter().fold(Page::first(count), Page::after);
        let mut wanted = if self.all { usize::MAX } else { self.count.get() };
        let (mut listing, mut after) = (output.listing(), self.after);
        while wanted > 0 {
            let count =
                if self.filter.is_empty() { wanted.min(PAGE_MESSAGES) } else { PAGE_MESSAGES };
            let rows = fetch(page(count, after))?;
            let Some(last) = rows.last().map(|last| last.id()) else { break };
            let rows: Vec<_> =
                rows.into_iter().filter(|it| self.filter.has(it)).take(wanted).collect();
            wanted -= rows.len();
            after = Some(rows.last().filter(|_| wanted == 0).map_or(last, |last| last.id()));
            listing.add(&rows)?;
        }
        listing.finish(format_args!("queue {:?} has no {nouns} to list", self.queue))?;
        if let (0, Some(id)) = (wanted, after)
            && !output.is_json()
            && !fetch(page(1, after))?.is_empty()
        {
            let are = if self.filter.is_empty() { "are" } else { "may be" };
            output::note(format_args!("there {are} more: add --all, or --after {id}"));
        }
        Ok(())
    }
}

impl Find {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        let gone = || {
            Failure::Failed(format!(
                "queue {:?} has no message {}; it may have been acknowledged",
                self.queue, self.id
            ))
        };
        let found = Found(store.find(&self.queue, self.id)?.ok_or_else(gone)?);
        if output.is_json() { output.json(&found.json()) } else { output.table(&[found]) }
    }
}

impl Row for Found {
    const TITLES: &[&str] = &[
        "ID",
        "STATE",
        "TIME",
        "NOTE",
        "ATTEMPTS",
        "PRIORITY",
        "GROUP",
        "TENANT",
        "LAST-ERROR",
        "PAYLOAD",
    ];

    fn cells(&self, _: bool) -> Vec<String> {
        let mut cells = self.0.cells(false);
        cells.insert(cells.len() - 2, or_dash(self.0.tenant().map(escape::cell)));
        cells
    }

    fn json(&self) -> Value {
        self.0.json()
    }
}

impl Row for LeaseOf<'_> {
    const TITLES: &'static [&'static str] = &["QUEUE", "ID", "RECEIPT", "ATTEMPT", "PAYLOAD"];

    fn cells(&self, is_brief: bool) -> Vec<String> {
        [vec![self.0.to_owned()], self.1.cells(is_brief)].concat()
    }

    fn json(&self) -> Value {
        let mut object = self.1.json();
        object["queue"] = self.0.into();
        object
    }
}

impl Row for Lease {
    const TITLES: &[&str] = &["ID", "RECEIPT", "ATTEMPT", "PAYLOAD"];

    /// Never cut, since with `--ack` this is the last that is seen of the payload.
    fn cells(&self, _: bool) -> Vec<String> {
        let (id, receipt) = (self.id().to_string(), self.receipt().to_string());
        vec![id, receipt, self.attempt().to_string(), escape::cell(self.payload())]
    }

    fn json(&self) -> Value {
        let (receipt, attempt, deliveries) =
            (self.receipt().to_string(), self.attempt(), self.deliveries());
        let own = json!({ "receipt": receipt, "attempt": attempt, "deliveries": deliveries });
        with_bytes(with_attributes(self, own), "payload", self.payload())
    }
}

impl Row for Peeked {
    const TITLES: &[&str] = &[
        "ID",
        "STATE",
        "UNTIL",
        "CONSUMER",
        "ATTEMPTS",
        "PRIORITY",
        "GROUP",
        "LAST-ERROR",
        "PAYLOAD",
    ];

    fn cells(&self, is_brief: bool) -> Vec<String> {
        let (state, until, consumer) = state_of(self.state());
        vec![
            self.id().to_string(),
            state.into(),
            or_dash(until.map(units::date)),
            or_dash(consumer.map(escape::cell)),
            self.attempts().to_string(),
            self.priority().to_string(),
            or_dash(self.group().map(escape::cell)),
            or_dash(self.last_error().map(|error| long_cell(error.as_bytes(), is_brief))),
            long_cell(self.payload(), is_brief),
        ]
    }

    fn json(&self) -> Value {
        with_bytes(json::peeked(self), "payload", self.payload())
    }
}

impl Row for DeadLetter {
    const TITLES: &[&str] = &["ID", "DIED", "ATTEMPTS", "REASON", "PAYLOAD"];

    fn cells(&self, is_brief: bool) -> Vec<String> {
        let reason = self.failures().into_iter().flatten().collect::<Vec<_>>().join(": ");
        vec![
            self.id().to_string(),
            units::date(self.died_at()),
            self.attempts().to_string(),
            long_cell(reason.as_bytes(), is_brief),
            long_cell(self.payload(), is_brief),
        ]
    }

    fn json(&self) -> Value {
        with_bytes(json::dead_letter(self), "payload", self.payload())
    }
}

pub(super) fn long_cell(bytes: &[u8], is_brief: bool) -> String {
    if !is_brief || bytes.len() <= BRIEF_BYTES {
        return escape::cell(bytes);
    }
    let starts_character = |&index: &usize| bytes[index] & 0xc0 != 0x80;
    let end = (BRIEF_BYTES - 3..=BRIEF_BYTES).rfind(starts_character).unwrap_or(BRIEF_BYTES);
    format!("{}… ({})", escape::cell(&bytes[..end]), units::size(bytes.len() as u64))
}
