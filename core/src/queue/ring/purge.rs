//! Taking whole blocks out of the ring, without a look at their slots (R9).

use super::block::{Block, PURGED, Slot};
use super::blocks::Ring;
use crate::queue::rules::Seq;
use crate::sync::rcu_list::Unlinked;
use crate::sync::shim::Guard;
use crate::sync::shim::Ordering::SeqCst;

/// A block that only calls which were under way during its purge can still reach.
pub(crate) struct PurgedBlock(Unlinked<Block>);

impl PurgedBlock {
    pub(crate) fn slots(&self) -> impl Iterator<Item = Slot<'_>> {
        self.0.slots_from(Seq(0))
    }
}

impl Ring {
    /// Moves the blocks that end by `below` to `purged`, and returns how many messages they had.
    pub(crate) fn purge_blocks(
        &self,
        below: Seq,
        purged: &mut Vec<PurgedBlock>,
        guard: &Guard,
    ) -> u64 {
        let blocks = self.blocks.unlink_front(guard, |blocks| {
            let count = blocks.partition_point(|block| block.end <= below);
            if let Some(last) = blocks[..count].last() {
                self.retired_end.fetch_max(last.end.0, SeqCst);
            }
            count
        });
        // Only after all are unlinked. A caller whose ack has lost to the purge then finds none of them.
        let count =
            blocks.iter().map(|block| block.remaining.fetch_or(PURGED, SeqCst) as u64).sum();
        purged.extend(blocks.into_iter().map(PurgedBlock));
        count
    }
}
