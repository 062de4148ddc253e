//! The fuzz target of the file store's journal, and of the documents in it.

use std::time::Duration;

use fastrand::Rng;
use twox_hash::XxHash3_64;

use super::handle::DocumentQueue;
use crate::document::file;
use crate::document::memory::MemoryStore;
use crate::{ErrorKind, ManualClock, Message, Nack, Page, QueueStore, Receive, Result};

/// The calls for one input. They are its whole cost, and over many inputs every sequence comes up.
const STEPS: usize = 3;

/// Parses a journal, or the body of one of its records, and then makes a few calls on one of its queues,
/// which the input's hash picks. Every call must end, and either succeed, meet a cap, or name a document that it
/// cannot read.
pub fn fuzz_documents(bytes: &[u8]) {
    let Some(mut table) = file::parse(bytes) else { return };
    let (clock, mut dice) = (ManualClock::new(), Rng::with_seed(XxHash3_64::oneshot(bytes)));
    // An enqueue that draws the number of a stored message sleeps before it draws again.
    table.last_number = dice.u64(1 << 61..1 << 62);
    let queues = DocumentQueue::new(MemoryStore::of(table)).clock(clock.clone());
    let Some(spec) = dice.choice(checked(queues.queues()).unwrap_or_default()) else { return };
    for _ in 0..STEPS {
        clock.advance(Duration::from_secs([0, 0, 40, 1000][dice.usize(..4)]));
        checked(step(&queues, spec.name(), &mut dice));
    }
}

fn step(queues: &dyn QueueStore, name: &str, dice: &mut Rng) -> Result<()> {
    match dice.u8(..8) {
        0 => queues
            .enqueue(
                name,
                Message::new("new").group("g").dedupe_key("k").priority(9).replace(dice.bool()),
            )
            .map(drop),
        1 => queues.stats(name).map(drop),
        2 => queues.dead_letters(name, Page::first(usize::MAX)).map(drop),
        3 => queues.redrive_all(name).map(drop),
        4 => queues.purge(name).map(drop),
        _ => {
            let Some(lease) = dice.choice(queues.receive(name, Receive::up_to(4))?) else {
                return Ok(());
            };
            lease.headers().for_each(drop);
            let settled = match dice.u8(..3) {
                0 => queues.ack(name, lease.receipt()),
                1 => queues.nack(name, lease.receipt(), Nack::DeadLetter(String::new())),
                _ => queues.extend(name, lease.receipt(), Duration::from_secs(1)),
            };
            settled.map(drop)
        }
    }
}

fn checked<T>(answer: Result<T>) -> Option<T> {
    use ErrorKind::{Damaged, Full, NewerFormat, NoQueue, TooLarge};
    let is_expected = |kind| matches!(kind, Damaged | Full | NewerFormat | NoQueue | TooLarge);
    answer.inspect_err(|error| assert!(is_expected(error.kind()), "{error:?}")).ok()
}
