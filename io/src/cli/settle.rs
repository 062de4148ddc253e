//! `leaseq ack`, `nack`, `extend` and `release`: what a receipt can do.

use std::time::Duration;

use clap::Args;
use leaseq::internal::BATCH_OPERATIONS;
use leaseq::{QueueStore, Receipt};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::output::Output;
use super::units::{counted, parse_duration};

/// Acknowledge leased messages, which removes them for good
#[derive(Debug, Args)]
pub(super) struct Ack {
    /// The queue's name
    queue: String,
    /// Receipts from `leaseq get`
    #[arg(required = true, value_name = "RECEIPT")]
    receipts: Vec<Receipt>,
}

#[derive(Debug, Args)]
struct LeaseArgs {
    /// The queue's name
    queue: String,
    /// A receipt from `leaseq get`
    receipt: Receipt,
}

/// Report a failed attempt, so that the message is retried or becomes a dead letter
#[derive(Debug, Args)]
pub(super) struct Nack {
    #[command(flatten)]
    lease: LeaseArgs,
    /// Retry after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0s")]
    after: Duration,
    /// Make it a dead letter now
    #[arg(long, value_name = "REASON", conflicts_with = "after")]
    dead: Option<String>,
    /// Why the attempt has failed, for `leaseq peek` to show
    #[arg(long, value_name = "TEXT", conflicts_with = "dead")]
    error: Option<String>,
}

/// Give a leased message back without spending the attempt
#[derive(Debug, Args)]
pub(super) struct Release {
    #[command(flatten)]
    lease: LeaseArgs,
    /// Deliver it no sooner than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    after: Option<Duration>,
}

/// Move a lease's deadline
#[derive(Debug, Args)]
pub(super) struct Extend {
    #[command(flatten)]
    lease: LeaseArgs,
    /// How long the lease lasts from now
    #[arg(value_parser = parse_duration)]
    duration: Duration,
}

impl Ack {
    pub(super) fn run(mut self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        self.receipts.sort_unstable_by_key(|receipt| (receipt.id(), receipt.token()));
        self.receipts.dedup();
        let mut stale = Vec::new();
        for batch in self.receipts.chunks(BATCH_OPERATIONS) {
            let answers = batch.iter().zip(store.ack_each(&self.queue, batch)?);
            stale.extend(
                answers.filter(|(_, has_held)| !has_held).map(|(receipt, _)| receipt.to_string()),
            );
        }
        let given = self.receipts.len();
        report("acked", given - stale.len(), given, output).map_err(|failure| {
            if stale.is_empty() { failure } else { failure.noting(stale.join(", ")) }
        })
    }
}

impl Nack {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        let nack = match (self.dead, self.error) {
            (Some(reason), _) => leaseq::Nack::DeadLetter(reason),
            (None, Some(error)) => leaseq::Nack::Retry(self.after, error),
            (None, None) => leaseq::Nack::After(self.after),
        };
        nack.check().map_err(Failure::usage)?;
        let held = store.nack(&self.lease.queue, self.lease.receipt, nack)?;
        report("nacked", held.into(), 1, output)
    }
}

impl Extend {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        let held = store.extend(&self.lease.queue, self.lease.receipt, self.duration)?;
        report("extended", held.into(), 1, output)
    }
}

impl Release {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        let LeaseArgs { queue, receipt } = self.lease;
        let held = match self.after {
            Some(delay) => store.release_after(&queue, receipt, delay)?,
            None => store.release(&queue, receipt)?,
        };
        report("released", held.into(), 1, output)
    }
}

fn report(done: &str, held: usize, given: usize, output: &mut Output) -> Outcome {
    output.change(format_args!("{done} {held}"), json!({ done: held }))?;
    if held == given {
        return Ok(());
    }
    Err(Failure::Failed(format!(
        "{} did not hold: the message was settled or leased again, or is another queue's",
        counted(given.saturating_sub(held), "receipt")
    )))
}
