//! A plain message's way into the ring. Its slot is filled when its record is written, and made visible
//! once the record is as durable as the mode promises.

use crate::call::driver::Waitable;
use crate::log::{Completes, Completion, Position};
use crate::queue::record::NewMessage;
use crate::queue::ring::{Slot, Word};
use crate::queue::rules::{Seq, Size};
use crate::queue::state::QueueState;
use crate::sync::shim::{Guard, pin};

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

    #[inline]
    pub(super) fn with_size(self, size: Size) -> Self {
        Self { size, ..self }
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
    queue.waiters.offer(count);
    queue.offer_victim(guard);
}

/// As [`make_visible`], for the leader of the round that syncs their records.
#[inline]
pub(super) fn make_visible_after_sync(
    queue: &QueueState,
    mut arrivals: impl ExactSizeIterator<Item = Arrival>,
) -> Completion {
    let this = queue.this.clone();
    if arrivals.len() == 1
        && let Some(Arrival { seq, word, size }) = arrivals.next()
    {
        let size = u64::from(size.attribute_words) << 32 | u64::from(size.payload_bytes);
        return Completion::Words(this, [seq.0, word.0, size]);
    }
    let arrivals: Vec<_> = arrivals.collect();
    Completion::boxed(move || {
        this.upgrade().inspect(|queue| make_visible(queue, arrivals, None, &pin()));
    })
}

impl Completes for QueueState {
    fn complete(&self, [seq, word, size]: [u64; 3]) {
        let size = Size { payload_bytes: size as u32, attribute_words: (size >> 32) as u32 };
        make_visible(self, [Arrival { seq: Seq(seq), word: Word(word), size }], None, &pin());
    }
}
