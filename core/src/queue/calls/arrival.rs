//! A plain message's way into the ring. Its slot is filled when its record is written, and made visible
//! once the record is as durable as the mode promises.

use crate::call::driver::Waitable;
use crate::log::Position;
use crate::queue::record::NewMessage;
use crate::queue::ring::{Slot, Word};
use crate::queue::rules::{Seq, Size};
use crate::queue::state::QueueState;
use crate::sync::shim::Guard;

/// A message whose record is published, and whose slot is not yet.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    seq: Seq,
    word: Word,
    size: Size,
}

impl Arrival {
    #[inline]
    pub(super) fn of(new: &NewMessage<'_>) -> Self {
        Self { seq: new.seq, word: Word::ready(new.priority(), new.expires_at()), size: new.size() }
    }
}

#[inline(always)]
pub(super) fn fill_slot<'g>(
    queue: &'g QueueState,
    new: &NewMessage<'_>,
    position: Position,
    guard: &'g Guard,
) -> Option<Slot<'g>> {
    queue.ring.taken_slot(new.seq, guard).inspect(|slot| slot.fill(position, new.size()))
}

/// Publishes slots, and wakes as many receivers. A slot that is `known` need not be looked up.
#[inline(always)]
pub(super) fn make_visible(
    queue: &QueueState,
    arrivals: impl IntoIterator<Item = Arrival>,
    known: Option<Slot<'_>>,
    guard: &Guard,
) {
    let mut count = 0;
    for Arrival { seq, word, size } in arrivals {
        let slot = known.filter(|slot| slot.seq == seq).or_else(|| queue.ring.slot(seq, guard));
        match slot {
            Some(slot) if queue.ring.publish(slot, word) => {
                if word.expires() && queue.ring.cover(slot, word.due()) {
                    queue.set_alarm();
                }
            }
            // A purge has taken it, and could not know its size.
            _ => queue.count_out(size.into()),
        }
        count += 1;
    }
    queue.waiters.deliverable.notify(count);
    queue.offer_victim(guard);
}
