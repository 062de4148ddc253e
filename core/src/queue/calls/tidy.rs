//! What upkeep does for a queue that nobody calls.

use crate::call::Step;
use crate::clock::Millis;
use crate::queue::locked::Locked;
use crate::queue::state::QueueState;
use crate::queue::table::Table;
use crate::queue::timers;
use crate::sync::shim::pin;

/// Applies what time has brought, forgets ended windows and idle tenants, and gives back an empty table and
/// an empty block. Until the time that it returns, or another call on the queue, it would free no record.
pub(crate) fn tidy(queue: &QueueState) -> Step<Option<Millis>> {
    let guard = pin();
    queue.tidy_began.during(queue.log.time.now().millis(), |time| {
        timers::catch_up(queue, time, &guard)?;
        let mut locked = Locked::new(queue, &guard)?;
        while locked.table.earliest_leftover().is_some_and(|until| until <= time) {
            locked.table.forget_leftover(time);
            locked.slice.spend(1)?;
        }
        locked.table.shrink();
        // An ack that raced with a new cap may have counted in its lane, and it and a producer missed each other.
        queue.offer_room(1);
        // So may an ack that raced with a new limit, and a receiver.
        if locked.rules.has_limits {
            queue.waiters.offer(1);
        }
        // Shrinking skips numbers. Without the lock, a purge would count them as unfinished enqueues.
        if !queue.ring.shrink(&guard) {
            return Ok(Some(Millis(0)));
        }
        let table = &locked.table;
        let discards = queue.ring.due().min(table.due(locked.rules));
        let discards =
            (locked.rules.discards_by_time() || discards == Table::AT_ONCE).then_some(discards);
        Ok(discards
            .into_iter()
            .chain(table.earliest_leftover())
            .min()
            .filter(|&time| time != Millis::NEVER))
    })
}
