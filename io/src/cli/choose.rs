//! `leaseq redrive`, `discard`, `cancel` and `move`: the commands that act on chosen messages.

use std::collections::BTreeSet;

use clap::{ArgGroup, Args};
use leaseq::{MessageId, QueueStore};
use leaseq_io::AnyStore;
use leaseq_io::operator::{Action, Filter};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::output::{self, Output};
use super::store_args::StoreArgs;
use super::sweep::{Sweep, Tally};
use super::terminal;
use super::units::counted;

/// The options of [`Filter`], which choose in place of ids.
const FILTERS: [&str; 4] = ["tenant", "group", "header", "reason"];

/// Return dead letters to their queue, with their attempts reset
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("choice").args(["ids", "all"]).args(FILTERS).required(true).multiple(true)))]
pub(super) struct Redrive {
    /// The queue's name
    queue: String,
    /// Ids from `leaseq dead`
    #[arg(value_name = "ID", conflicts_with_all = FILTERS)]
    ids: Vec<MessageId>,
    /// Every dead letter, or every one that the other options choose
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

/// Remove ready, delayed or dead messages, by id or by what they have
///
/// Without ids it takes waiting messages, or with --dead the dead letters, and at a terminal it asks first.
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("choice").args(["ids", "all"]).args(FILTERS).required(true).multiple(true)))]
pub(super) struct Discard {
    /// The queue's name
    queue: String,
    /// Ids from `leaseq peek` or `leaseq dead`
    #[arg(value_name = "ID", conflicts_with_all = FILTERS)]
    ids: Vec<MessageId>,
    /// Every one, or every one that the other options choose
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Choose among the dead letters
    #[arg(long, conflicts_with = "ids")]
    dead: bool,
    /// Do not ask, even at a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filter: Filter,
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

/// Move waiting messages, or dead letters, to another queue
///
/// Each page moves atomically, so a message is in one of the two queues whenever the command is stopped. It starts there
/// with no attempts spent. A leased one stays, as does one whose dedupe key the other queue knows.
#[derive(Debug, Args)]
pub(super) struct Move {
    /// The queue's name
    queue: String,
    /// Ids from `leaseq peek` or `leaseq dead` [default: all that the options choose]
    #[arg(value_name = "ID", conflicts_with_all = FILTERS)]
    ids: Vec<MessageId>,
    /// The queue that they go to, which must have been declared
    #[arg(long, value_name = "QUEUE")]
    to_queue: String,
    /// Choose among the dead letters
    #[arg(long, conflicts_with = "ids")]
    dead: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Redrive {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let queue = &self.queue;
        if !self.ids.is_empty() {
            let (ids, cause) = (&self.ids, "no such dead letter");
            return args.with_any(|store| {
                each_id(ids, |id| store.redrive(queue, id), "redriven", cause, output)
            });
        }
        if self.filter.is_empty() {
            return args.with_any(|store| {
                let count = output::while_waiting("redriving", || store.redrive_all(queue))?;
                print_count("redriven", count, output)
            });
        }
        let chosen = (&**queue, &self.filter, true);
        args.with_any(|store| {
            sweep(store, chosen, "redriven", |ids| store.apply(Action::Redrive, queue, ids), output)
        })
    }
}

impl Discard {
    pub(super) fn run(self, store: &AnyStore, output: &mut Output) -> Outcome {
        let discard = |ids: &[_]| store.apply(Action::Discard, &self.queue, ids);
        if !self.ids.is_empty() {
            let discard = |id| Ok(discard(&[id])? == 1);
            return each_id(&self.ids, discard, "discarded", "leased, or not in the queue", output);
        }
        if !self.yes {
            terminal::confirm(|| {
                let noun = if self.dead { "dead letter" } else { "waiting message" };
                Ok(format!(
                    "Discard {} of queue {:?}?",
                    counted(self.count(store)?, noun),
                    self.queue
                ))
            })?;
        }
        sweep(store, (&self.queue, &self.filter, self.dead), "discarded", discard, output)
    }

    fn count(&self, store: &AnyStore) -> Outcome<usize> {
        let mut count = 0;
        let sweep = Sweep::new(store, &self.queue, &self.filter, self.dead)?;
        let mut add = |more| {
            count += more;
            Ok(())
        };
        if self.dead {
            sweep.dead(store, |it| add(it.len()))
        } else {
            sweep.alive(store, |it| add(it.len()))
        }?;
        Ok(count)
    }
}

impl Cancel {
    pub(super) fn run(self, store: &dyn QueueStore, output: &mut Output) -> Outcome {
        each_id(
            &self.ids,
            |id| store.cancel(&self.queue, id),
            "cancelled",
            "not in the queue",
            output,
        )
    }
}

impl Move {
    pub(super) fn run(self, store: &AnyStore, output: &mut Output) -> Outcome {
        // A mistyped name fails even if nothing is chosen.
        store.stats(&self.to_queue)?;
        let move_to = |ids: &[_]| Ok(store.move_to(&self.queue, &self.to_queue, ids)? as u64);
        if self.ids.is_empty() {
            return sweep(store, (&self.queue, &self.filter, self.dead), "moved", move_to, output);
        }
        let cause = "leased, a duplicate there, or not in the queue";
        each_id(&self.ids, |id| Ok(move_to(&[id])? == 1), "moved", cause, output)
    }
}

fn sweep(
    store: &dyn QueueStore,
    (queue, filter, is_dead): (&str, &Filter, bool),
    verb: &str,
    change: impl Fn(&[MessageId]) -> leaseq::Result<u64>,
    output: &mut Output,
) -> Outcome {
    let mut tally = Tally::default();
    let sweep = Sweep::new(store, queue, filter, is_dead)?;
    match is_dead {
        true => sweep.dead(store, |letters| sweep.change(letters, (&mut tally, verb), &change)),
        false => sweep.alive(store, |messages| sweep.change(messages, (&mut tally, verb), &change)),
    }?;
    drop(sweep);
    print_tally(verb, tally, output)
}

fn print_tally(verb: &str, Tally { done, left }: Tally, output: &mut Output) -> Outcome {
    if left > 0 {
        let others = if verb == "moved" {
            "leased, gone, or duplicates in the other queue"
        } else {
            "leased or gone"
        };
        output::note(format_args!("{left} more matched, but were {others}"));
    }
    output.change(format_args!("{verb} {done}"), json!({ verb: done, "left": left }))
}

/// Tries every id, and then fails if `change` answered false for any.
fn each_id(
    ids: &[MessageId],
    change: impl Fn(MessageId) -> leaseq::Result<bool>,
    done: &str,
    cause: &str,
    output: &mut Output,
) -> Outcome {
    let (mut count, mut missed) = (0, Vec::new());
    for &id in ids.iter().collect::<BTreeSet<_>>() {
        let stopped = |error| Failure::from(error).noting(format_args!("{count} {done} before"));
        if change(id).map_err(stopped)? { count += 1 } else { missed.push(id.to_string()) }
    }
    print_count(done, count, output)?;
    if missed.is_empty() {
        return Ok(());
    }
    Err(Failure::Failed(format!("{cause}: {}", missed.join(", "))))
}

pub(super) fn print_count(done: &str, count: u64, output: &mut Output) -> Outcome {
    output.change(format_args!("{done} {count}"), json!({ done: count }))
}
