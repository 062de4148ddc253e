//! Where a ring's next block comes from, and how large it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::block::{Block, MAX_RUNS, RUN_SLOTS};
use super::span::Span;
use crate::queue::rules::Seq;
use crate::sync::rcu_list::RcuList;
use crate::sync::shim::{MODEL, Mutex, tracks_pins};

/// A ring whose blocks have grown to this size reuses them.
const RECYCLED_RUNS: usize = if MODEL { 1 } else { 4 };
/// A ring that has taken fewer numbers since upkeep last looked gives its memory back.
const BUSY_SLOTS: u64 = (4 * RUN_SLOTS) as u64;

/// Its atomics are hints that order nothing, so the loom models leave them out.
pub(super) struct Supply {
    /// The size of the next block. It grows with traffic, so that a quiet queue stays small.
    next_runs: AtomicUsize,
    /// The ring's tail at the last [`is_busy`](Self::is_busy).
    seen_tail: AtomicU64,
    is_preallocated: AtomicBool,
    /// One that no block has. Nobody waits for this lock.
    spare_span: Mutex<Option<Arc<Span>>>,
}

impl Supply {
    pub(super) fn new(tail: Seq) -> Self {
        Self {
            next_runs: 1.into(),
            seen_tail: tail.0.into(),
            is_preallocated: false.into(),
            spare_span: Mutex::new(None),
        }
    }

    /// An empty block at `start`, to be listed in `blocks` right after `previous`.
    pub(super) fn block(
        &self,
        start: Seq,
        previous: Option<&Block>,
        blocks: &RcuList<Block>,
    ) -> Box<Block> {
        let runs = self.next_runs.load(Relaxed);
        if !(MODEL && tracks_pins()) {
            self.next_runs.store((runs + runs.div_ceil(4)).min(MAX_RUNS), Relaxed);
        }
        if runs >= RECYCLED_RUNS && tracks_pins() {
            blocks.recycle();
        }
        let shared = Span::shared(start, previous);
        let Some(mut block) = blocks.take_spare().filter(|spare| spare.runs.len() >= runs) else {
            return Block::empty(start, runs, shared.unwrap_or_else(|| Span::new().into())).into();
        };
        block.renew(start);
        self.change_span(&mut block.span, shared);
        block
    }

    /// Gives `blocks` that many spares of the full size, which the ring then keeps however quiet it is.
    pub(super) fn preallocate(&self, count: usize, blocks: &RcuList<Block>) {
        self.is_preallocated.store(true, Relaxed);
        self.next_runs.store(MAX_RUNS, Relaxed);
        (0..count)
            .for_each(|_| blocks.add_spare(Block::empty(Seq(0), MAX_RUNS, Span::new().into())));
    }

    pub(super) fn is_preallocated(&self) -> bool {
        self.is_preallocated.load(Relaxed)
    }

    /// Whether the ring has had traffic since the last call that is worth large blocks and spares.
    pub(super) fn is_busy(&self, tail: Seq) -> bool {
        tail.0.saturating_sub(self.seen_tail.swap(tail.0, Relaxed)) >= BUSY_SLOTS
    }

    /// Starts small again, with the ring's numbers going on from `tail`.
    pub(super) fn restart(&self, tail: Seq) {
        self.next_runs.store(1, Relaxed);
        self.seen_tail.store(tail.0, Relaxed);
    }

    /// Replaces a reused block's `span` with the `shared` one, or else with a blank one. A span can be blanked
    /// only once no other block has it, so the last block to let go of one keeps it for the next stretch.
    fn change_span(&self, span: &mut Arc<Span>, shared: Option<Arc<Span>>) {
        let is_blank = Arc::get_mut(span).map(|own| *own = Span::new()).is_some();
        match shared {
            None if is_blank => {}
            None => {
                let spare = self.spare_span.try_lock().and_then(|mut spare| spare.take());
                *span = spare.unwrap_or_else(|| Span::new().into());
            }
            Some(shared) => {
                let old = std::mem::replace(span, shared);
                if is_blank && let Some(mut spare) = self.spare_span.try_lock() {
                    spare.get_or_insert(old);
                }
            }
        }
    }
}
