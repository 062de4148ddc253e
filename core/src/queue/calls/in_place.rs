//! Enqueueing a plain message whose payload the caller writes into its extent.

use super::arrival::{Arrival, make_visible, make_visible_after_sync};
use super::caps::refusal;
use super::enqueue::may_free_room;
use crate::api::{Message, MessageId};
use crate::call::{Done, InPlace, Step};
use crate::log::{Encode, Filled, SpaceClass};
use crate::queue::rules::{Amount, Size};
use crate::queue::state::QueueState;
use crate::sync::shim::pin;

/// `payload_bytes` has been checked. The step does not stall once it has called `fill`.
#[inline]
pub(crate) fn enqueue_with<E>(
    queue: &QueueState,
    payload_bytes: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
) -> Step<Done<Result<InPlace<MessageId>, E>>> {
    let (guard, empty, log) = (pin(), Message::new(""), &*queue.log);
    let rules = queue.check(&guard)?;
    let now = if rules.ttl_ms.is_some() { log.time.now() } else { log.time.roughly_now() };
    let head = queue.new_message(&empty, now, rules);
    let size = Size { payload_bytes: payload_bytes as u32, ..head.size() };
    let count_in = || queue.count_in(size.into(), Amount::default(), rules);
    if count_in().is_err() {
        if may_free_room(queue, rules) {
            // Room is made under the queue's lock, under which `fill` must not run.
            let mut payload = vec![0; payload_bytes];
            return Ok(Done::now(fill(&mut payload).map(|()| InPlace::Aside(payload))));
        }
        // Another thread may have freed room, and finished doing so, since the first try.
        count_in().map_err(|cap| refusal(cap, size.into(), rules))?;
    }
    let counted = CountedIn(queue, size);
    let record = Filled { head, payload_bytes };
    let mut extent = log.allocate(SpaceClass::Grow, record.framed_bytes(), &guard)?;
    if let Err(error) = fill(extent.payload_mut(&record)) {
        return Ok(Done::now(Err(error)));
    }
    queue.check(&guard)?;
    std::mem::forget(counted);

    let head = head.numbered(queue.ring.take(1));
    let position = extent.write(&Filled { head, payload_bytes });
    let slot = queue.ring.taken_slot(head.seq, &guard).inspect(|slot| slot.fill(position, size));
    let (arrivals, stored) =
        ([Arrival::of(&head).with_size(size)], InPlace::Stored(queue.new_id(head.seq)));
    if log.waits_for_disk() {
        let completion = make_visible_after_sync(queue, arrivals.into_iter());
        return Ok(Done(Ok(stored), Some(log.ticket(Some(completion)))));
    }
    make_visible(queue, arrivals, slot, &guard);
    Ok(Done::now(Ok(stored)))
}

/// Takes a message off the queue's counters again when it is dropped, as in a panic of `fill`.
struct CountedIn<'q>(&'q QueueState, Size);

impl Drop for CountedIn<'_> {
    fn drop(&mut self) {
        self.0.count_back(self.1.into());
    }
}
