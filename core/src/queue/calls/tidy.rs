//! What upkeep does for a queue that nobody calls.

use crate::call::Step;
use crate::clock::Millis;
use crate::queue::locked::Locked;
use crate::queue::state::QueueState;
use crate::queue::table::Table;
use crate::queue::timers;
use crate::sync::shim::pin;

/// Applies what time has brought, forgets the windows that have ended, and gives back an empty table.
pub(crate) fn tidy(queue: &QueueState) -> Step<()> {
    let guard = pin();
    queue.tidy_began.during(queue.log.time.now().millis(), |time| {
        timers::catch_up(queue, time, &guard)?;
        let mut locked = Locked::new(queue, &guard)?;
        while locked.table.earliest_window().is_some_and(|until| until <= time) {
            locked.table.forget_window(time);
            locked.slice.spend(1)?;
        }
        locked.table.shrink();
        Ok(())
    })
}

/// Frees the ring's last block if it is large and empty.
pub(crate) fn shrink(queue: &QueueState) {
    // Shrinking skips numbers. Without the lock, a purge would count them as unfinished enqueues.
    let _table = queue.table.lock();
    queue.ring.shrink(&pin());
}

impl QueueState {
    /// Until this time, or another call on the queue, [`tidy`] frees no record. `table` is the queue's own.
    #[allow(dead_code, reason = "for compaction")]
    pub(crate) fn next_tidy(&self, table: &Table) -> Option<Millis> {
        let discards =
            if self.rules(&pin()).discards_by_time() { self.due() } else { Millis::NEVER };
        let purged = (!table.purged_blocks.is_empty()).then_some(Table::AT_ONCE);
        let times = [discards].into_iter().chain(purged).chain(table.earliest_window());
        times.min().filter(|&time| time != Millis::NEVER)
    }
}
