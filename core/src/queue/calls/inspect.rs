//! Looking at a queue's counts.

use crate::api::QueueStats;
use crate::call::{FirstNow, Step};
use crate::clock::Millis;
use crate::log::Place;
use crate::queue::locked::Locked;
use crate::queue::record::Stored;
use crate::queue::rules::Totals;
use crate::queue::state::QueueState;
use crate::queue::timers::SCAN_COST;
use crate::sync::shim::pin;

pub(crate) fn stats(queue: &QueueState, first_now: &FirstNow) -> Step<QueueStats> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let returned_at = first_now.during(now.millis(), |time| {
        locked.catch_up(time)?;
        earliest_return(&mut locked)
    })?;
    let Totals { enqueued, delivered, acked } = locked.table.totals(queue.counters.totals());
    let ([delayed, leased, dead], held) = (locked.table.counts(), queue.counters.held());
    let leased = leased + queue.counters.leased_in_ring();
    let (discarded, is_paused) = (locked.table.discarded, locked.rules.is_paused);
    let fresh = oldest_fresh(&locked);
    drop(locked);
    let enqueued_at = |place: Place<'_>| Some(Stored::read(&place.read_unverified()?)?.enqueued_at);
    let ready_since = fresh.into_iter().flatten().filter_map(enqueued_at).chain(returned_at).min();
    Ok(QueueStats {
        ready: held.messages.saturating_sub(leased + delayed + dead),
        delayed,
        leased,
        dead,
        bytes: held.payload_bytes,
        discarded,
        enqueued,
        delivered,
        acked,
        oldest_ready_age: ready_since.map(|since| now.millis().since(since)),
        is_paused,
    })
}

/// Since when the first of the messages that became ready after their enqueue has been so.
fn earliest_return(locked: &mut Locked<'_>) -> Step<Option<Millis>> {
    while locked.table.earliest_return().is_some() && !locked.table.confirm_earliest_return() {
        locked.slice.spend(SCAN_COST)?;
    }
    Ok(locked.table.earliest_return())
}

/// The ring's and the table's first message that has been ready since its enqueue.
fn oldest_fresh<'g>(locked: &Locked<'g>) -> [Option<Place<'g>>; 2] {
    let Locked { queue, guard, ref table, .. } = *locked;
    let in_ring = queue.ring.oldest(guard).map(|front| front.slot.position());
    let in_table = table.first_fresh().and_then(|seq| Some(table.get(seq)?.position));
    [in_ring, in_table].map(|position| queue.log.locate(position?, guard))
}

/// How many messages it holds, with nothing applied that the clock has brought.
pub(crate) fn held(queue: &QueueState) -> u64 {
    queue.counters.held().messages
}

#[cfg(any(test, feature = "testing"))]
pub(crate) fn key_holder(queue: &QueueState, key: &str) -> Step<Option<crate::api::MessageId>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let holder = locked.key_holder(crate::collections::Hashed::new(key), now.millis())?;
    Ok(holder.map(|it| crate::api::MessageId { epoch: it.epoch, ..queue.new_id(it.seq) }))
}
