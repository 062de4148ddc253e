//! Making room under a queue's caps, or refusing to.

use crate::call::{FirstNow, Stall, Step};
use crate::clock::Millis;
use crate::error::ErrorKind;
use crate::queue::locked::Locked;
use crate::queue::rules::{Amount, Cap, Rules, Seq};
use crate::sync::line::Room;

/// Messages that want to enter a queue.
pub(super) struct Request<'a> {
    pub(super) amount: Amount,
    /// What leaves in the same step.
    pub(super) credit: Amount,
    /// Whether the oldest waiting messages may go to make room.
    pub(super) may_discard: bool,
    pub(super) now: Millis,
    pub(super) first_now: &'a FirstNow,
}

/// Counts the messages in, and returns those that must be discarded for them. `is_leaving` names the
/// messages behind the credit.
pub(super) fn admit(
    locked: &mut Locked<'_>,
    Request { amount, mut credit, may_discard, now, first_now }: Request<'_>,
    is_leaving: impl Fn(Seq) -> bool,
) -> Step<Vec<Seq>> {
    let Locked { queue, rules, .. } = *locked;
    let (mut victims, mut from) = (Vec::new(), Seq(0));
    if queue.count_in(amount, credit, rules).is_ok() {
        return Ok(victims);
    }
    if may_discard || rules.discards_by_time() {
        first_now.during(now, |time| locked.catch_up(time))?;
    } else {
        locked.empty_purged_blocks()?;
    }
    let may_discard = may_discard && could_fit(locked, amount, credit);
    while let Err(cap) = queue.count_in(amount, credit, rules) {
        let victim = may_discard.then(|| next_waiting(locked, from)).flatten();
        let victim = victim.ok_or_else(|| refusal(cap, amount, rules))?;
        from = victim.plus(1);
        if let Some(entry) = locked.table.get(victim).filter(|_| !is_leaving(victim)) {
            credit += entry.size;
            victims.push(victim);
        }
    }
    Ok(victims)
}

/// False if the counts show that discarding every waiting message would not be enough.
///
/// They do not tell the bytes of the ring's ready messages from those of its leased ones. So a search may
/// still fail, but it moves the ready ones to the table, and the next refusal needs none.
fn could_fit(locked: &Locked<'_>, amount: Amount, mut credit: Amount) -> bool {
    let Locked { queue, rules, guard, ref table, .. } = *locked;
    credit += table.waiting();
    if queue.ring.oldest(guard).is_some() {
        let (held, tabled) = (queue.counters.held(), table.held());
        let elsewhere = tabled.messages + queue.counters.leased_in_ring();
        credit.messages += held.messages.saturating_sub(elsewhere).max(1);
        credit.payload_bytes += held.payload_bytes.saturating_sub(tabled.payload_bytes);
    }
    Cap::passed_alone(amount, rules).is_none()
        && queue.counters.would_fit(amount, credit, rules.caps())
}

/// The first ready or delayed message from `from` on, moved to the table.
fn next_waiting(locked: &mut Locked<'_>, from: Seq) -> Option<Seq> {
    loop {
        let in_table = locked.table.next_waiting(from);
        match locked.queue.ring.oldest(locked.guard) {
            Some(front) if in_table.is_none_or(|seq| front.slot.seq < seq) => {
                locked.move_to_table(front.slot, front.word);
            }
            _ => return in_table,
        }
    }
}

/// What to tell a caller whose `amount` a cap has refused.
#[cold]
pub(super) fn refusal(cap: Cap, amount: Amount, rules: &Rules) -> Stall {
    let (error, (max_messages, max_bytes)) = (cap.refusal(amount, rules), rules.caps());
    if error.kind() == ErrorKind::TooLarge {
        return Stall::Failed(error);
    }
    let need = Room {
        messages: max_messages.map_or(0, |_| Room::count(amount.messages)),
        bytes: max_bytes.map_or(0, |_| Room::count(amount.payload_bytes)),
    };
    Stall::AtCap(error, need)
}
