//! Finding the slots whose deadline has come, through the bounds of the ring, its spans, their blocks and
//! their runs (R6).

use super::block::{Block, Slot};
use super::blocks::Ring;
use super::span::{by_span, neighbours};
use crate::clock::Millis;
use crate::sync::shim::Guard;

impl Ring {
    /// No deadline in the ring is earlier (R6).
    #[inline]
    pub(crate) fn due(&self) -> Millis {
        self.due.get()
    }

    /// Covers the deadline just swapped into `slot` (R6). True if it is the ring's earliest.
    #[inline]
    pub(crate) fn cover(&self, slot: Slot<'_>, deadline: Millis) -> bool {
        slot.run.due.cover(deadline);
        slot.block.due.cover(deadline);
        slot.block.span.due.cover(deadline);
        self.due.cover(deadline)
    }

    /// Calls `visit` with the first slot of each run whose bound the clock has reached, in order, until it
    /// fails. The bounds of the visited runs are tightened, and so are those above them.
    pub(crate) fn sweep<'g, E>(
        &'g self,
        now: Millis,
        guard: &'g Guard,
        mut visit: impl FnMut(Slot<'g>) -> Result<(), E>,
    ) -> Result<(), E> {
        let listed = || self.blocks.load(guard);
        let mut in_block = |block: &'g Block| {
            let mut in_run = |first: Slot<'g>| {
                first.run.due.if_reached(now, || visit(first), || first.run.earliest())
            };
            block.due.if_reached(
                now,
                || block.first_slots().try_for_each(&mut in_run),
                || block.earliest(),
            )
        };
        let in_span = |blocks: &[&'g Block]| {
            let earliest = || least(neighbours(listed(), blocks[0]).iter().map(|it| it.due.get()));
            let work = || blocks.iter().copied().try_for_each(&mut in_block);
            blocks[0].span.due.if_reached(now, work, earliest)
        };
        let earliest = || least(by_span(listed()).map(|blocks| blocks[0].span.due.get()));
        self.due.if_reached(now, || by_span(listed()).try_for_each(in_span), earliest)
    }
}

pub(super) fn least(times: impl Iterator<Item = Millis>) -> Millis {
    times.fold(Millis::NEVER, Millis::min)
}
