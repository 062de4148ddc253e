//! One change to several subjects, stored as one batch.
//!
//! A subject takes part by locking itself and checking its share, which may fail and changes nothing.
//! All take their locks in one order: queues by number, then streams by number, then anything else.
//! [`commit`] then publishes one batch, and only after that does anything change in memory.

use super::step::Step;
use crate::log::{Batch, Completion, Demand, Log, STATE_BYTES, SpaceClass, Ticket, Writer, framed};
use crate::sync::shim::Guard;

/// A subject that is locked, and whose share of a change can no longer be refused.
pub(crate) trait Participant {
    /// What the share asks of the log. Any class but `Free` also keeps its records at the tail.
    fn space_class(&self) -> SpaceClass;

    /// The messages that it acknowledges.
    fn acked(&self) -> Acked {
        Acked::default()
    }

    /// Adds the records. It runs twice, to measure and to write, and adds the same each time.
    fn write(&mut self, writer: &mut Writer<'_>);

    /// Changes memory. In `Disk` mode, what nobody may see before the sync goes to `after_sync`.
    fn apply(&mut self, after_sync: &mut Vec<Completion>);
}

/// A count of messages, and the size of their records.
#[derive(Clone, Copy, Default)]
pub(crate) struct Acked {
    pub(crate) messages: u64,
    pub(crate) record_bytes: u64,
}

impl Acked {
    fn plus(self, other: Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            record_bytes: self.record_bytes + other.record_bytes,
        }
    }

    /// The class of a change that has been refused as `demand`, if these acks earn it a higher one.
    fn class_for(self, demand: Demand) -> Option<SpaceClass> {
        let charge = |bytes, records| bytes + records * STATE_BYTES;
        // Its batch's header and the records of its acks are garbage from the start.
        let spent_bytes = (Batch::overhead_bytes(2) + self.messages as usize * framed(16)) as u64;
        let freed_bytes = charge(self.record_bytes + spent_bytes, 2 * self.messages);
        let is_growing = charge(demand.bytes.into(), demand.records.into()) > freed_bytes;
        let class = if is_growing { SpaceClass::Advance } else { SpaceClass::Settle };
        (demand.class == SpaceClass::Grow && self.messages > 0).then_some(class)
    }
}

/// Stores and applies all that `whole` holds. A stall has changed nothing.
#[inline]
pub(crate) fn commit(
    log: &Log,
    guard: &Guard,
    whole: &mut impl Participant,
) -> Step<Option<Ticket>> {
    store(log, guard, whole, true)
}

/// As [`commit`], for messages or events of which a salvage should keep those that are sound.
#[inline]
pub(crate) fn commit_separable(
    log: &Log,
    guard: &Guard,
    whole: &mut impl Participant,
) -> Step<Option<Ticket>> {
    store(log, guard, whole, false)
}

#[inline]
fn store(
    log: &Log,
    guard: &Guard,
    whole: &mut impl Participant,
    is_inseparable: bool,
) -> Step<Option<Ticket>> {
    let mut class = whole.space_class();
    while let Err(demand) = log.append_with(class, class != SpaceClass::Free, guard, |writer| {
        if is_inseparable {
            writer.make_inseparable();
        }
        whole.write(writer);
    }) {
        // A step of a pipeline gets room that a plain enqueue cannot take, so a full directory drains.
        class = whole.acked().class_for(demand).ok_or(demand)?;
    }
    let mut after_sync = Vec::new();
    whole.apply(&mut after_sync);
    // A change that wrote nothing waits too: what it relies on may not have been synced yet.
    Ok(log.waits_for_disk().then(|| {
        log.ticket(Some(Completion::boxed(move || {
            after_sync.into_iter().for_each(Completion::run)
        })))
    }))
}

impl<P: Participant> Participant for Vec<P> {
    fn space_class(&self) -> SpaceClass {
        self.iter().map(P::space_class).min().unwrap_or(SpaceClass::Free)
    }

    fn acked(&self) -> Acked {
        self.iter().map(P::acked).fold(Acked::default(), Acked::plus)
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        self.iter_mut().for_each(|one| one.write(writer));
    }

    fn apply(&mut self, after_sync: &mut Vec<Completion>) {
        self.iter_mut().for_each(|one| one.apply(after_sync));
    }
}

impl<A: Participant, B: Participant> Participant for (A, B) {
    fn space_class(&self) -> SpaceClass {
        self.0.space_class().min(self.1.space_class())
    }

    fn acked(&self) -> Acked {
        self.0.acked().plus(self.1.acked())
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        self.0.write(writer);
        self.1.write(writer);
    }

    fn apply(&mut self, after_sync: &mut Vec<Completion>) {
        self.0.apply(after_sync);
        self.1.apply(after_sync);
    }
}
