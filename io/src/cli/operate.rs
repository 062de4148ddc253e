//! `leaseq redrive`, `discard`, `cancel`, `purge`, `drop`, `pause` and `resume`.

use clap::Args;
use leaseq::internal::pending;
use leaseq::{MessageId, QueueStats, QueueStore};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::output::Output;
use super::store::Store;
use super::terminal::Terminal;
use super::units::counted;

/// Return dead letters to their queue, with their attempts reset
#[derive(Debug, Args)]
pub(super) struct Redrive {
    /// The queue's name
    queue: String,
    /// Ids from `leaseq dead`
    #[arg(required_unless_present = "all", value_name = "ID")]
    ids: Vec<MessageId>,
    /// Every dead letter
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

/// Remove ready, delayed or dead messages by id
#[derive(Debug, Args)]
pub(super) struct Discard {
    /// The queue's name
    queue: String,
    /// Ids from `leaseq peek` or `leaseq dead`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<MessageId>,
}

/// Remove messages by id in whatever state; a worker interrupts the job of a leased one
#[derive(Debug, Args)]
pub(super) struct Cancel {
    /// The queue's name
    queue: String,
    /// Ids from `leaseq put` or `leaseq peek`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<MessageId>,
}

#[derive(Debug, Args)]
pub(super) struct RemoveArgs {
    /// The queue's name
    queue: String,
    /// Do not ask, even at a terminal
    #[arg(long, short)]
    yes: bool,
}

#[derive(Debug, Args)]
pub(super) struct PauseArgs {
    /// The queue's name
    queue: String,
}

impl Redrive {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        if self.all {
            return print_count("redriven", store.redrive_all(&self.queue)?, output);
        }
        let redrive = |id| store.redrive(&self.queue, id);
        each_id(self.ids, redrive, "redriven", "no such dead letter", output)
    }
}

impl Discard {
    pub(super) fn run(self, store: &Store, output: &mut Output) -> Outcome {
        let discard = |id| store.discard(&self.queue, id);
        each_id(self.ids, discard, "discarded", "leased, or not in the queue", output)
    }
}

impl Cancel {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        each_id(
            self.ids,
            |id| store.cancel(&self.queue, id),
            "cancelled",
            "not in the queue",
            output,
        )
    }
}

impl RemoveArgs {
    pub(super) fn purge(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        self.confirm("Purge", store)?;
        print_count("purged", store.purge(&self.queue)?, output)
    }

    pub(super) fn drop_queue(self, store: &Store, output: &mut Output) -> Outcome {
        self.confirm("Drop", &store.queue_store())?;
        print_count("dropped", store.drop_queue(&self.queue)?, output)
    }

    fn confirm(&self, verb: &str, store: &dyn QueueStore) -> Outcome {
        if self.yes {
            return Ok(());
        }
        let unasked =
            |error| Failure::io("ask at the terminal", error).noting("--yes goes ahead unasked");
        let Some(terminal) = Terminal::find().map_err(unasked)? else { return Ok(()) };
        let stats = store.stats(&self.queue)?;
        let QueueStats { ready, delayed, leased, dead, .. } = stats;
        let question = format!(
            "{verb} queue {:?}, which holds {} ({ready} ready, {delayed} delayed, {leased} leased, \
             {dead} dead)?",
            self.queue,
            counted(pending(&stats) + dead, "message")
        );
        match terminal.confirms(&question).map_err(unasked)? {
            true => Ok(()),
            false => Err(Failure::Failed("not confirmed, so nothing was removed".into())),
        }
    }
}

impl PauseArgs {
    pub(super) fn set_paused(self, is_paused: bool, store: &Store, output: &mut Output) -> Outcome {
        store.set_paused(&self.queue, is_paused)?;
        let done = if is_paused { "paused" } else { "resumed" };
        output.change(format_args!("{done} {}", self.queue), json!({ "paused": is_paused }))
    }
}

/// Tries every id, and then fails if `change` answered false for any.
fn each_id(
    mut ids: Vec<MessageId>,
    change: impl Fn(MessageId) -> leaseq::Result<bool>,
    done: &str,
    cause: &str,
    output: &mut Output,
) -> Outcome {
    ids.sort_unstable();
    ids.dedup();
    let (mut count, mut missed) = (0, Vec::new());
    for id in ids {
        let stopped = |error| Failure::from(error).noting(format_args!("{count} {done} before"));
        if change(id).map_err(stopped)? { count += 1 } else { missed.push(id.to_string()) }
    }
    print_count(done, count, output)?;
    if missed.is_empty() {
        return Ok(());
    }
    Err(Failure::Failed(format!("{cause}: {}", missed.join(", "))))
}

fn print_count(done: &str, count: u64, output: &mut Output) -> Outcome {
    output.change(format_args!("{done} {count}"), json!({ done: count }))
}
