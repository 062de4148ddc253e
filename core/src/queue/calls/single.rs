//! The commonest calls in straight code: one plain message that meets no obstacle, and waits for nothing.
//!
//! Each either makes the whole call or changes nothing. The caller then runs the general step, which alone
//! waits, locks and refuses.

use super::arrival::{Arrival, fill_slot, make_visible};
use super::receive::{Leased, lease_time, note_ring_leases, rank};
use super::settle::{ack_run, ring_slot};
use crate::api::{Lease, Message, MessageId, Receipt};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Encode, SpaceClass};
use crate::queue::record::{Event, NewMessage, QueueRecord};
use crate::queue::ring::Front;
use crate::queue::rules::Amount;
use crate::queue::state::QueueState;
use crate::sync::shim::{Guard, pin};

/// `message` has been checked.
#[inline(always)]
pub(crate) fn enqueue(queue: &QueueState, message: &Message<'_>) -> Option<MessageId> {
    if message.has_options() || queue.log.waits_for_disk() || !queue.log.status().is_running() {
        return None;
    }
    let guard = pin();
    let rules = Some(queue.rules(&guard)).filter(|it| !it.is_dropped && it.ttl_ms.is_none())?;
    let new = NewMessage::bare(queue.number, message, queue.log.time.roughly_now());
    queue.count_in(new.size().into(), Amount::default(), rules).ok()?;
    let Ok(mut extent) = queue.log.allocate(SpaceClass::Grow, new.framed_bytes(), &guard) else {
        queue.count_back(new.size().into());
        return None;
    };
    let new = new.numbered(queue.ring.take(1));
    let slot = fill_slot(queue, &new, extent.write(&new), &guard);
    make_visible(queue, [Arrival::of(&new)], slot, &guard);
    Some(queue.new_id(new.seq))
}

/// It fails only for a damaged message, which has spent its attempt. Its other answer is that of `otherwise`,
/// which is told whether the queue had nothing to deliver and no timer due.
#[inline(always)]
pub(crate) fn receive<T>(
    queue: &QueueState,
    deliver: impl FnOnce(Lease) -> T,
    otherwise: impl FnOnce(bool) -> Result<T>,
) -> Result<T> {
    let mut is_empty = false;
    if queue.log.status().is_running() {
        let guard = pin();
        if let Some((leased, now)) = lease(queue, &mut is_empty, &guard) {
            return leased.read(queue, now, deliver);
        }
    }
    otherwise(is_empty)
}

#[inline(always)]
fn lease<'g>(
    queue: &'g QueueState,
    is_empty: &mut bool,
    guard: &'g Guard,
) -> Option<(Leased<'g>, Millis)> {
    let rules = Some(queue.rules(guard)).filter(|it| !it.is_dropped && !it.is_paused)?;
    // As in the general step, the timers are read before the ring, and the ring before the table.
    let (due, front) = (queue.due(), queue.ring.front(guard));
    if queue.table.first() < rank(front) {
        return None;
    }
    let now = lease_time(queue, rules.visibility_ms);
    if due <= now.millis() {
        return None;
    }
    *is_empty = front.is_none();
    let Front { slot, word } = front.filter(|front| front.word.due() > now.millis())?;
    let deadline = now.after(rules.visibility_ms);
    let record = QueueRecord(
        queue.number,
        Event::Leased { first: slot.seq, count: 1, deadline, consumer: "" },
    );
    // The slot was seen published before this, so the extent lies in no older segment than its record (L5).
    let mut extent =
        queue.log.allocate_unordered(SpaceClass::Settle, record.framed_bytes(), guard).ok()?;
    if !slot.swap(word, word.leased(deadline, 0)) {
        return None;
    }
    note_ring_leases(queue, slot, 1, deadline, guard);
    let leased = Leased::in_ring(queue, slot, guard);
    extent.write(&record);
    Some((leased, now.millis()))
}

/// Whether the receipt held.
#[inline(always)]
pub(crate) fn ack(queue: &QueueState, receipt: Receipt) -> Option<bool> {
    if queue.log.waits_for_disk() || !queue.log.status().is_running() {
        return None;
    }
    let guard = pin();
    let rules = Some(queue.rules(&guard)).filter(|it| !it.is_dropped)?;
    let first = ring_slot(queue, receipt, rules, &guard)?;
    let (used, held) = ack_run(queue, first, &[receipt], rules, &guard).ok()?;
    (used == 1).then_some(held == 1)
}
