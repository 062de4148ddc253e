//! Finding the ring's first ready slot.
//!
//! A receiver never waits for a slot whose producer has stalled: it looks past it. Three levels of hints
//! (R5) keep that look short. Each hint is stored with release and loaded with acquire. So a receiver who
//! skips a slot on a hint's word also sees what was done before that slot was taken, such as the move of
//! its message to the table.

use super::block::{Block, RUN_SLOTS, Slot};
use super::blocks::{Ring, from_seq};
use super::span::by_span;
use super::word::{Stage, Word};
use crate::queue::rules::Seq;
use crate::sync::shim::Ordering::{Acquire, Release, SeqCst};
use crate::sync::shim::{AtomicU16, Guard, MODEL};

/// How many blocks a pass reads slot by slot, before it leaps over those that lack its priority.
const READ_BLOCKS: usize = if MODEL { 1 } else { 2 };

/// A ready slot, and the word that it had.
#[derive(Clone, Copy)]
pub(crate) struct Front<'g> {
    pub(crate) slot: Slot<'g>,
    pub(crate) word: Word,
}

enum Look<'g> {
    Found(Front<'g>),
    ReachedTail,
    GoOn,
}

/// One pass over the ring for one priority.
struct Pass<'g> {
    ring: &'g Ring,
    priority: u8,
    /// Read at the first unpublished slot, since it lies on the producers' cache line. A leap sets
    /// it too, since it may pass one.
    tail: Option<Seq>,
}

impl Ring {
    /// The first ready slot in delivery order.
    #[inline(always)]
    pub(crate) fn front<'g>(&'g self, guard: &'g Guard) -> Option<Front<'g>> {
        for priority in self.used_priorities() {
            if let Some(front) = self.first_at(priority, guard) {
                return Some(front);
            }
        }
        None
    }

    /// The ready slot that was enqueued first.
    pub(crate) fn oldest<'g>(&'g self, guard: &'g Guard) -> Option<Front<'g>> {
        let firsts = self.used_priorities().filter_map(|priority| self.first_at(priority, guard));
        firsts.min_by_key(|front| front.slot.seq)
    }

    /// Highest first.
    #[inline]
    fn used_priorities(&self) -> impl Iterator<Item = u8> {
        let mut used = self.priorities.load(SeqCst);
        std::iter::from_fn(move || {
            let priority = used.checked_ilog2()?;
            used ^= 1 << priority;
            Some(priority as u8)
        })
    }

    #[inline(always)]
    fn first_at<'g>(&'g self, priority: u8, guard: &'g Guard) -> Option<Front<'g>> {
        let mut seen = None;
        loop {
            let mut pass = Pass { ring: self, priority, tail: None };
            let front = pass.run(guard)?;
            // `pass.tail` is set if the pass skipped an unpublished slot A. Its producer may since have
            // published A and then B, and the pass found B. Returning B would break that producer's
            // order. So after a skip we scan again, and accept a slot only when two scans agree.
            if pass.tail.is_none() || seen == Some(front.slot.seq) {
                return Some(front);
            }
            seen = Some(front.slot.seq);
        }
    }
}

impl<'g> Pass<'g> {
    #[inline(always)]
    fn run(&mut self, guard: &'g Guard) -> Option<Front<'g>> {
        let cursor = &self.ring.cursors[usize::from(self.priority)];
        let from = Seq(cursor.load(Acquire));
        let (blocks, mut read) = (from_seq(self.ring.blocks.load(guard), from), 0);
        for (index, block) in blocks.iter().enumerate() {
            if read == READ_BLOCKS {
                return self.leap(&blocks[index..]);
            }
            let open = self.open_runs(block);
            match self.look_in_runs(block, open) {
                Look::Found(front) => return Some(front),
                Look::ReachedTail => return None,
                Look::GoOn => read += usize::from(open != 0),
            }
            if self.tail.is_none() {
                cursor.store(block.end.0, Release);
            }
        }
        None
    }

    /// Looks only in the blocks where the priority has been used (R8). A slot in the others may yet be
    /// published, so the cursor stays. Each pass moves it by `READ_BLOCKS`, until none has to leap.
    #[cold]
    fn leap(&mut self, blocks: &[&'g Block]) -> Option<Front<'g>> {
        self.tail.get_or_insert_with(|| self.ring.tail());
        let bit = 1 << self.priority;
        let is_used = |priorities: &AtomicU16| priorities.load(SeqCst) & bit != 0;
        let spans = by_span(blocks).filter(|blocks| is_used(&blocks[0].span.priorities));
        for block in spans.flatten().filter(|block| is_used(&block.priorities)) {
            match self.look_in_runs(block, self.open_runs(block)) {
                Look::Found(front) => return Some(front),
                Look::ReachedTail => return None,
                Look::GoOn => {}
            }
        }
        None
    }

    /// A bit for each run that is worth a look.
    #[inline(always)]
    fn open_runs(&self, block: &Block) -> u64 {
        !block.spent[usize::from(self.priority)].load(Acquire)
    }

    #[inline(always)]
    fn look_in_runs(&mut self, block: &'g Block, mut open: u64) -> Look<'g> {
        while open != 0 {
            match self.look_in(block, open.trailing_zeros() as usize) {
                Look::GoOn => open &= open - 1,
                end => return end,
            }
        }
        Look::GoOn
    }

    #[inline(always)]
    fn look_in(&mut self, block: &'g Block, run_index: usize) -> Look<'g> {
        let run = &*block.runs[run_index];
        let skip = &run.skip[usize::from(self.priority)];
        let from = usize::from(skip.load(Acquire));
        let (mut look, mut first_open) = (Look::GoOn, RUN_SLOTS);
        for index in from..RUN_SLOTS {
            let (word, seq) = (run.word(index), block.start.plus(run_index * RUN_SLOTS + index));
            if word.is_ready_at(self.priority) {
                first_open = first_open.min(index);
                look = Look::Found(Front { slot: Slot { block, run, seq }, word });
                break;
            }
            if word.is(Stage::Unpublished) {
                first_open = first_open.min(index);
                if seq >= *self.tail.get_or_insert_with(|| self.ring.tail()) {
                    look = Look::ReachedTail;
                    break;
                }
            }
        }
        if first_open == RUN_SLOTS {
            block.spent[usize::from(self.priority)].fetch_or(1 << run_index, Release);
        } else if first_open > from {
            skip.store(first_open as u8, Release);
        }
        look
    }
}
