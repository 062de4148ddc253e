//! Looking at a queue's counts.

use crate::api::MessageId;
use crate::api::{QueueStats, TenantStats};
use crate::call::{FirstNow, Step};
use crate::clock::Millis;
use crate::collections::Id;
use crate::limits::LARGEST_TENANTS;
use crate::log::Place;
use crate::queue::locked::Locked;
use crate::queue::record::Stored;
use crate::queue::rules::Seq;
use crate::queue::rules::Totals;
use crate::queue::state::QueueState;
use crate::queue::timers::SCAN_COST;
use crate::sync::shim::pin;

/// All but what takes a look at each tenant.
pub(crate) fn stats(queue: &QueueState, first_now: &FirstNow) -> Step<QueueStats> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let returned_at = first_now.during(now.millis(), |time| {
        locked.catch_up(time)?;
        earliest_return(&mut locked)
    })?;
    let Totals { enqueued, delivered, acked } = locked.table.totals(queue.counters.totals());
    let ([delayed, leased, dead], held) = (locked.table.counts(), queue.counters.held());
    let ring_leases = queue.counters.leased_in_ring();
    let (leased, rules) = (leased + ring_leases, locked.rules);
    let ready = held.messages.saturating_sub(leased + delayed + dead);
    let held_back = locked.table.held_back(ready, ring_leases, rules, now.millis());
    let tenants = locked.table.tenant_count();
    let (discarded, is_paused) = (locked.table.discarded, locked.rules.is_paused);
    let (routed, fresh) = (locked.table.routed, oldest_fresh(&locked));
    drop(locked);
    let enqueued_at = |place: Place<'_>| Some(Stored::read(&place.read_unverified()?)?.enqueued_at);
    let ready_since = fresh.into_iter().flatten().filter_map(enqueued_at).chain(returned_at).min();
    Ok(QueueStats {
        ready,
        delayed,
        leased,
        dead,
        bytes: held.payload_bytes,
        discarded,
        enqueued,
        delivered,
        acked,
        routed,
        oldest_ready_age: ready_since.map(|since| now.millis().since(since)),
        is_paused,
        held_back,
        tenants,
        largest_tenants: Vec::new(),
    })
}

/// How far one call of [`full_stats`] has come.
#[derive(Default)]
pub(crate) struct Counting {
    first_now: FirstNow,
    stats: Option<QueueStats>,
    last_tenant: Option<Id>,
}

/// The tenants are read in later slices than the rest, so calls in between may show in them alone.
pub(crate) fn full_stats(queue: &QueueState, counting: &mut Counting) -> Step<QueueStats> {
    let Counting { first_now, stats: so_far, last_tenant } = counting;
    let stats = match so_far {
        Some(stats) => stats,
        none => none.insert(stats(queue, first_now)?),
    };
    if stats.tenants > 0 {
        let guard = pin();
        let (mut locked, now) = Locked::with_time(queue, &guard)?;
        let rules = locked.rules;
        while let Some((id, name, tenant)) =
            locked.table.next_tenant(*last_tenant, rules, now.millis())
        {
            *last_tenant = Some(id);
            add_tenant(stats, name, tenant);
            locked.slice.spend(1)?;
        }
    }
    Ok(std::mem::take(stats))
}

fn add_tenant(stats: &mut QueueStats, name: &str, tenant: TenantStats) {
    if tenant.is_at_limit {
        stats.held_back = stats.ready.min(stats.held_back + tenant.ready);
    }
    let largest = &mut stats.largest_tenants;
    let index = largest.partition_point(|it| (it.messages, name) > (tenant.messages, &it.name));
    // One that was forgotten between two slices, and has come back, may be met twice.
    if index < LARGEST_TENANTS && tenant.messages > 0 && largest.iter().all(|it| it.name != name) {
        largest.truncate(LARGEST_TENANTS - 1);
        largest.insert(index, TenantStats { name: name.to_owned(), ..tenant });
    }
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

/// Whether a message that has been leased is gone, and not by a purge.
pub(crate) fn is_settled(queue: &QueueState, id: MessageId) -> Step<bool> {
    let (guard, seq) = (pin(), Seq(id.seq));
    let locked = Locked::new(queue, &guard)?;
    let is_in_ring = queue.ring.slot(seq, &guard).is_some_and(|slot| slot.word().is_live());
    Ok(seq >= locked.table.purged_below && !is_in_ring && locked.table.get_bare(seq).is_none())
}
