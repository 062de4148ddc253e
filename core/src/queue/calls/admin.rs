//! What an operator does to a queue: declare, pause, redrive, discard and cancel.

use crate::api::{MessageId, QueueSpec};
use crate::call::{Done, FirstNow, Stall, Step};
use crate::clock::{Millis, Moment};
use crate::collections::Hashed;
use crate::error::Result;
use crate::log::{SpaceClass, Ticket};
use crate::queue::locked::Locked;
use crate::queue::ring::{Stage, Word};
use crate::queue::rules::{Phase, Rank, Rules, Seq};
use crate::queue::state::QueueState;
use crate::queue::table::Table;
use crate::sync::shim::pin;

/// How far one call of [`redrive_all`] has come.
#[derive(Default)]
pub(crate) struct Redriving {
    first_now: FirstNow,
    /// The queue's tail at the first slice, so that new dead letters cannot keep the call from ending.
    end: Option<Seq>,
    /// It has redriven `count` dead letters, all below this number.
    pub(crate) from: Seq,
    count: u64,
}

/// Writes a new queue's declaration.
pub(crate) fn store(queue: &QueueState) -> Step<Option<Ticket>> {
    let guard = pin();
    let mut locked = Locked::new(queue, &guard)?;
    locked.write_declaration(locked.rules, SpaceClass::Grow)?;
    Ok(queue.log.commit())
}

/// How far a [`redeclare`] has come.
#[derive(Default)]
pub(crate) struct Redeclaring {
    first_now: FirstNow,
    has_synced: bool,
}

/// `change` makes the new settings from those in force.
pub(crate) fn redeclare(
    queue: &QueueState,
    change: impl FnOnce(&QueueSpec) -> Result<QueueSpec>,
    Redeclaring { first_now, has_synced }: &mut Redeclaring,
) -> Step<Option<Ticket>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let spec = change(&locked.rules.spec)?;
    if locked.rules.spec != spec {
        let rules = Rules::new(spec, locked.rules.is_paused);
        if !rules.times_alike(locked.rules) {
            first_now.during(now.millis(), |time| log_timers(&mut locked, time))?;
            // Power loss could keep the new rules and lose those states. A dead letter might then be
            // discarded as if it had only just expired.
            if !locked.table.is_empty() && !std::mem::replace(has_synced, true) {
                return Err(Stall::Sync(queue.log.ticket(None)));
            }
        }
        declare(&mut locked, rules)?;
    }
    Ok(queue.log.commit())
}

/// What the clock has done is not in the log, and replay would do it again under the newest rules. So
/// before rules that time messages differently, those states are written down. That changes nothing that a
/// caller can see, so a crash may come between any two of them.
fn log_timers(locked: &mut Locked<'_>, time: Millis) -> Step<()> {
    locked.catch_up(time)?;
    while let Some(seq) = locked.table.first_unlogged()
        && let Some(entry) = locked.table.get(seq)
    {
        locked.change(seq, &entry.state, SpaceClass::Settle)?;
        locked.slice.spend(1)?;
    }
    Ok(())
}

pub(crate) fn set_paused(queue: &QueueState, is_paused: bool) -> Step<Option<Ticket>> {
    let guard = pin();
    let mut locked = Locked::new(queue, &guard)?;
    if locked.rules.is_paused != is_paused {
        let rules = Rules { is_paused, ..locked.rules.clone() };
        declare(&mut locked, rules)?;
    }
    Ok(queue.log.commit())
}

/// Ends every lease as if it had lapsed, and voids its receipt. At open, all are in the table.
pub(crate) fn end_leases(queue: &QueueState) -> Step<()> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    while let Some(seq) = locked.table.first_leased() {
        if let Some(entry) = locked.run_timer(seq, now.millis())?
            && entry.state.phase == Phase::Leased
        {
            let state = entry.state.failed(now.millis(), None, locked.rules);
            locked.change(seq, &state, SpaceClass::Free)?;
        }
        locked.slice.spend(1)?;
    }
    Ok(())
}

pub(crate) fn redrive(queue: &QueueState, id: MessageId) -> Step<Done<bool>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    if phase_of(&mut locked, id, now, |_| false)? != Some(Phase::Dead) {
        return Ok(Done::now(false));
    }
    redrive_one(&mut locked, Seq(id.seq), now)?;
    Ok(Done(true, queue.log.commit()))
}

/// Redrives the dead letters in id order, and counts them.
pub(crate) fn redrive_all(queue: &QueueState, redriving: &mut Redriving) -> Step<Done<u64>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let Redriving { first_now, end, from, count } = redriving;
    let end = *end.get_or_insert_with(|| queue.ring.tail());
    first_now.during(now.millis(), |time| {
        locked.catch_up(time)?;
        while let Some(seq) = locked.table.next_dead(*from).filter(|&seq| seq < end) {
            redrive_one(&mut locked, seq, now)?;
            (*from, *count) = (seq.plus(1), *count + 1);
            locked.slice.spend(1)?;
        }
        Ok(Done(*count, queue.log.commit()))
    })
}

pub(crate) fn discard(queue: &QueueState, id: MessageId) -> Step<Done<bool>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    if !is_removable(&mut locked, id, now)? {
        return Ok(Done::now(false));
    }
    locked.discard(Seq(id.seq))?;
    Ok(Done(true, queue.log.commit()))
}

/// Discards a message in whatever state. False if it is gone.
pub(crate) fn cancel(queue: &QueueState, id: MessageId) -> Step<Done<bool>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    if phase_of(&mut locked, id, now, Word::is_live)?.is_none() {
        return Ok(Done::now(false));
    }
    locked.discard(Seq(id.seq))?;
    Ok(Done(true, queue.log.commit()))
}

/// Discards the message that has a dedupe key, even if it waits for its sync.
pub(crate) fn discard_keyed(queue: &QueueState, key: &str) -> Step<()> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let holder = locked.key_holder(Hashed::new(key), now.millis())?;
    holder.map_or(Ok(()), |holder| locked.discard(holder.seq))
}

/// Removes messages in whatever state, in one batch, as discarded or else as acknowledged.
/// Returns how many of them there were.
pub(crate) fn remove(queue: &QueueState, ids: &[MessageId], is_discard: bool) -> Step<Done<usize>> {
    let guard = pin();
    let (mut locked, now) = Locked::with_time(queue, &guard)?;
    let mut seqs = Vec::with_capacity(ids.len());
    for &id in ids {
        seqs.extend(phase_of(&mut locked, id, now, Word::is_live)?.map(|_| Seq(id.seq)));
    }
    if is_discard {
        queue
            .log
            .append(SpaceClass::Free, &guard, |writer| locked.write_discards(&seqs, writer))?;
        locked.remove_discarded(&seqs);
    } else {
        let windows: Vec<_> = queue.log.append(SpaceClass::Free, &guard, |writer| {
            seqs.iter().map(|&seq| locked.ack_records(seq, || now).write(writer)).collect()
        })?;
        seqs.iter().zip(windows).for_each(|(&seq, window)| locked.remove(seq, window));
    }
    Ok(Done(seqs.len(), queue.log.commit()))
}

fn declare(locked: &mut Locked<'_>, rules: Rules) -> Step<()> {
    locked.write_declaration(&rules, SpaceClass::Settle)?;
    if rules.tenant_limit != locked.rules.tenant_limit {
        locked.table.note_new_limit();
    }
    // Before the sleepers wake, so that none finds the old `first` and passes a new limit, or misses a hold's end.
    locked.queue.table.expect(Rank::FIRST, Table::AT_ONCE);
    locked.rules = locked.queue.set_rules(&rules, locked.guard);
    Ok(())
}

/// Whether the message is ready, delayed or dead. If so, it is in the table now.
pub(super) fn is_removable(locked: &mut Locked<'_>, id: MessageId, now: Moment) -> Step<bool> {
    let phase = phase_of(locked, id, now, |word| word.is(Stage::Ready))?;
    Ok(!matches!(phase, None | Some(Phase::Leased)))
}

/// The phase at `now` of the message with this id. `None` if it is gone, or stays in the ring: it is moved
/// to the table only if its word is due or `is_wanted`.
fn phase_of(
    locked: &mut Locked<'_>,
    id: MessageId,
    now: Moment,
    is_wanted: impl Fn(Word) -> bool,
) -> Step<Option<Phase>> {
    let Locked { queue, guard, .. } = *locked;
    let seq = Seq(id.seq);
    if id.queue != queue.number {
        return Ok(None);
    }
    locked.fetch(seq, |word| word.due() <= now.millis() || is_wanted(word));
    let Some(entry) = locked.run_timer(seq, now.millis())? else { return Ok(None) };
    // Power loss can hand a number out again, in another epoch.
    let is_same =
        queue.read_unverified(entry.position, guard).is_none_or(|stored| stored.epoch == id.epoch);
    Ok(is_same.then_some(entry.state.phase))
}

fn redrive_one(locked: &mut Locked<'_>, seq: Seq, now: Moment) -> Step<()> {
    let Some(entry) = locked.table.get(seq) else { return Ok(()) };
    let stored = (entry.state.expires_at != Millis::NEVER)
        .then(|| locked.queue.read_unverified(entry.position, locked.guard));
    let ttl_ms = stored.flatten().and_then(|stored| {
        Some(stored.attributes.expires_at()?.0.saturating_sub(stored.enqueued_at.0))
    });
    let expires_at = ttl_ms.map_or(Millis::NEVER, |ttl_ms| now.after(ttl_ms));
    locked.change(seq, &entry.state.redriven(now.millis(), expires_at), SpaceClass::Settle)
}
