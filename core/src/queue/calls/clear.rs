//! Emptying a queue, or dropping it. Either is one step, which visits neither the table's entries nor the
//! slots of whole blocks.

use crate::call::{Done, FirstNow, Slice, Step};
use crate::log::{Batch, Encode, SpaceClass};
use crate::queue::locked::Locked;
use crate::queue::record::{Event, QueueRecord};
use crate::queue::rules::{Rules, Seq};
use crate::queue::state::QueueState;
use crate::sync::shim::{Guard, pin};

pub(crate) fn purge(queue: &QueueState, first_now: &FirstNow) -> Step<Done<u64>> {
    let guard = pin();
    let mut locked = lock_to_count(queue, first_now, &guard)?;
    let below = queue.ring.tail();
    let purged = locked.record(Event::Purged { below });
    let discarded = |total| QueueRecord(queue.number, Event::Discarded { total });
    let bytes = Batch::overhead_bytes(2) + purged.framed_bytes() + discarded(0).framed_bytes();
    let mut extent = queue.log.allocate(SpaceClass::Free, bytes, &guard)?;
    // Lock-free acks race with this, so the count is known only afterwards. Until the extent is
    // published no segment can be deleted, and a crash brings all the messages back.
    let count = remove_below(&mut locked, below);
    locked.table.discarded = locked.table.discarded.saturating_add(count);
    let mut batch = extent.batch(2);
    batch.add(&purged);
    batch.add(&discarded(locked.table.discarded));
    batch.publish();
    Ok(Done(count, queue.log.commit()))
}

/// Returns how many messages went with the queue.
pub(crate) fn destroy(queue: &QueueState, first_now: &FirstNow) -> Step<Done<u64>> {
    let guard = pin();
    let mut locked = lock_to_count(queue, first_now, &guard)?;
    let record = locked.record(Event::Dropped);
    queue.log.allocate(SpaceClass::Free, record.framed_bytes(), &guard)?.write(&record);
    locked.rules = queue.set_rules(&Rules { is_dropped: true, ..locked.rules.clone() }, &guard);
    let count = remove_below(&mut locked, queue.ring.tail());
    if !locked.table.purged_blocks.is_empty() {
        // Nobody asks a dropped queue for its counters.
        queue.log.trash.put(std::mem::take(&mut locked.table.purged_blocks));
    }
    Ok(Done(count, queue.log.commit()))
}

/// Locks a queue once the clock has discarded what it must, which is not to be counted.
fn lock_to_count<'g>(
    queue: &'g QueueState,
    first_now: &FirstNow,
    guard: &'g Guard,
) -> Step<Locked<'g>> {
    let (mut locked, now) = Locked::with_time(queue, guard)?;
    if locked.rules.discards_by_time() {
        first_now.during(now.millis(), |time| locked.catch_up(time))?;
    }
    Ok(locked)
}

/// Empties the table and the ring up to `below`, and returns the count. An enqueue that has its number
/// cannot fail any more, so it counts as having come first, and its message goes too.
fn remove_below(locked: &mut Locked<'_>, below: Seq) -> u64 {
    let Locked { queue, guard, .. } = *locked;
    locked.table.purged_below = below;
    let in_table = locked.table.held();
    if let Some(entries) = locked.table.take_entries().filter(|it| it.items() > Slice::LENGTH) {
        queue.log.trash.put(entries);
    }
    queue.count_out(in_table);
    if let Some(last) = below.0.checked_sub(1) {
        // Adds the blocks that unfinished enqueues have not added yet.
        queue.ring.taken_slot(Seq(last), guard);
    }
    let in_blocks = queue.ring.purge_blocks(below, &mut locked.table.purged_blocks, guard);
    let rest = queue.ring.slots_from(Seq(0), guard).take_while(|slot| slot.seq < below);
    let in_rest = locked.empty_slots(rest, |slot, word| queue.ring.vacate(slot, word, guard));
    // The blocks that this slice leaves are emptied by the next call that needs the counters, or by `tidy`.
    _ = locked.empty_purged_blocks();
    in_table.messages + in_blocks + in_rest
}
