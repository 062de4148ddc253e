//! One round of a background thread. An engine without threads runs the same ones.

use crate::engine::shared::Shared;
use crate::error::Result;
use crate::queue::calls;
use crate::reclaim::Urgency;

/// True if the head has moved, which serves as the flush and writes no garbage. In `Disk` mode callers
/// wait for this thread, and the cleaner moves the head itself.
pub(crate) fn sync_once(shared: &Shared, must_flush: bool) -> Result<bool> {
    let has_moved = !shared.log.waits_for_disk() && shared.reclaimer.move_head()?;
    if has_moved {
        shared.reclaimer.wanted.notify();
    } else if must_flush {
        shared.log.flush()?;
    }
    Ok(has_moved)
}

pub(crate) fn reclaim_once(shared: &Shared, is_tidying: bool) -> Result<()> {
    let mut tidied = Ok(());
    if is_tidying {
        shared.log.trash.empty();
        tidied = shared.reclaimer.tidy();
        shared.catalog.queues().iter().for_each(|queue| calls::shrink(queue));
    }
    shared.reclaimer.reclaim(Urgency::Routine).and(tidied)
}
