//! The ring's list of blocks: taking numbers, finding their slots, and freeing blocks.

use std::array::from_fn;

use crossbeam_utils::CachePadded;

use super::block::{Block, MAX_RUNS, RUN_SLOTS, Run, Slot};
use super::bound::Bound;
use super::word::Word;
use crate::clock::Millis;
use crate::queue::rules::{PRIORITIES, Seq};
use crate::sync::rcu_list::RcuList;
use crate::sync::shim::Ordering::{Relaxed, SeqCst};
use crate::sync::shim::{AtomicU16, AtomicU64, AtomicUsize, Guard};

const RUN_BITS: u64 = u64::MAX >> (64 - RUN_SLOTS);

/// A slot for each sequence number, in blocks that come as the tail reaches them and go when all
/// their slots have. Finding the front is in `front.rs`.
pub(crate) struct Ring {
    /// In order. There is a hole wherever a block has gone.
    pub(super) blocks: RcuList<Block>,
    /// The end of the last block that has gone, set before it goes (R4).
    retired_end: AtomicU64,
    /// The size of the next block. It grows with traffic, so that a quiet queue stays small.
    next_runs: AtomicUsize,
    /// A bit for each priority that has been used.
    pub(super) priorities: AtomicU16,
    /// For each priority, a number below which no block is worth a look (R5).
    pub(super) cursors: [AtomicU64; PRIORITIES],
    due: Bound,
    tail: CachePadded<AtomicU64>,
}

impl Ring {
    pub(crate) fn empty() -> Self {
        Self::new(Vec::new(), Seq(0), 0)
    }

    /// `tail` is a multiple of the run size, at or past the end of `blocks`.
    pub(super) fn new(blocks: Vec<Block>, tail: Seq, priorities: u16) -> Self {
        Self {
            due: Bound::new(earliest(blocks.iter())),
            blocks: RcuList::new(blocks),
            retired_end: AtomicU64::new(tail.0),
            next_runs: AtomicUsize::new(1),
            priorities: AtomicU16::new(priorities),
            cursors: from_fn(|_| AtomicU64::new(0)),
            tail: AtomicU64::new(tail.0).into(),
        }
    }

    #[inline]
    pub(crate) fn tail(&self) -> Seq {
        Seq(self.tail.load(SeqCst))
    }

    /// No deadline in the ring is earlier (R6).
    #[inline]
    pub(crate) fn due(&self) -> Millis {
        self.due.get()
    }

    /// Takes `count` numbers. The caller must publish or vacate each of their slots (R1).
    #[inline]
    pub(crate) fn take(&self, count: usize) -> Seq {
        Seq(self.tail.fetch_add(count as u64, SeqCst))
    }

    /// The slot of `seq`, unless its block has gone or has not come.
    #[inline]
    pub(crate) fn slot<'g>(&'g self, seq: Seq, guard: &'g Guard) -> Option<Slot<'g>> {
        let blocks = self.blocks.load(guard);
        let block = match blocks.last() {
            Some(last) if seq >= last.start => last,
            _ => from_seq(blocks, seq).first()?,
        };
        (block.start <= seq && seq < block.end).then(|| block.slot(seq))
    }

    /// The slot of a number that has been taken, with its block added if need be. `None` if the block
    /// has gone.
    #[inline(always)]
    pub(crate) fn taken_slot<'g>(&'g self, seq: Seq, guard: &'g Guard) -> Option<Slot<'g>> {
        if let Some(slot) = self.slot(seq, guard) {
            return Some(slot);
        }
        while self.end(self.blocks.load(guard)) <= seq {
            self.add_block(seq, guard);
        }
        self.slot(seq, guard)
    }

    /// Makes a filled slot visible to receivers. False if a purge got there first.
    #[inline]
    pub(crate) fn publish(&self, slot: Slot<'_>, word: Word) -> bool {
        let bit = 1 << word.priority();
        if self.priorities.load(SeqCst) & bit == 0 {
            self.priorities.fetch_or(bit, SeqCst);
        }
        slot.swap(Word::UNPUBLISHED, word)
    }

    /// Covers the deadline just swapped into `slot` (R6). True if it is the ring's earliest.
    #[inline]
    pub(crate) fn cover(&self, slot: Slot<'_>, deadline: Millis) -> bool {
        slot.run.due.cover(deadline);
        slot.block.due.cover(deadline);
        self.due.cover(deadline)
    }

    /// Makes a slot gone, if its word is still `old`.
    #[inline]
    pub(crate) fn vacate(&self, slot: Slot<'_>, old: Word, guard: &Guard) -> bool {
        let is_won = slot.swap(old, Word::GONE);
        if is_won {
            self.count_gone(slot, 1, guard);
        }
        is_won
    }

    /// Notes that the caller has swapped `count` slots of the block of `slot` to gone (R4).
    #[inline]
    pub(crate) fn count_gone(&self, Slot { block, .. }: Slot<'_>, count: usize, guard: &Guard) {
        let remaining = block.remaining.fetch_sub(count, SeqCst);
        debug_assert!(remaining >= count, "R4");
        if remaining == count {
            self.retired_end.fetch_max(block.end.0, SeqCst);
            let index = |all: &[&Block]| all.binary_search_by_key(&block.start, |b| b.start).ok();
            self.blocks.remove_with(guard, index);
        }
    }

    /// The slots from `from` to the tail, in order.
    pub(crate) fn slots_from<'g>(
        &'g self,
        from: Seq,
        guard: &'g Guard,
    ) -> impl Iterator<Item = Slot<'g>> {
        let tail = self.tail();
        let blocks = from_seq(self.blocks.load(guard), from).iter();
        blocks.flat_map(move |block| block.slots_from(from)).take_while(move |slot| slot.seq < tail)
    }

    /// A bit for each of the 64 numbers from `first` on whose slot is not gone. That of a number which
    /// has not been taken means nothing.
    pub(crate) fn not_gone(&self, first: Seq, guard: &Guard) -> u64 {
        self.bits_where(first, guard, |block, run| {
            let is_whole = block.remaining.load(SeqCst) == block.runs.len() * RUN_SLOTS;
            if is_whole { RUN_BITS } else { run.bits_where(|word| word != Word::GONE) }
        })
    }

    /// As [`not_gone`](Self::not_gone), for the slots that are unpublished.
    pub(crate) fn unpublished(&self, first: Seq, guard: &Guard) -> u64 {
        self.bits_where(first, guard, |_, run| run.bits_where(|word| word == Word::UNPUBLISHED))
    }

    /// Joins the bits of each run among 64 numbers. Those of a run that has yet to come are all set.
    fn bits_where(&self, first: Seq, guard: &Guard, bits: impl Fn(&Block, &Run) -> u64) -> u64 {
        // A block is missing from the list both before it comes and after it goes. By R4, reading
        // `retired_end` before the list tells them apart: one that is below it has gone.
        let retired_end = Seq(self.retired_end.load(SeqCst));
        let blocks = self.blocks.load(guard);
        (0..64).step_by(RUN_SLOTS).fold(0, |all, step| {
            let seq = first.plus(step);
            all | match from_seq(blocks, seq).first() {
                Some(block) if block.start <= seq => bits(block, block.slot(seq).run),
                None if seq >= retired_end => RUN_BITS,
                _ => 0,
            } << step
        })
    }

    /// The slots whose deadline has come, found through the bounds.
    pub(crate) fn due_slots<'g>(
        &'g self,
        now: Millis,
        guard: &'g Guard,
    ) -> impl Iterator<Item = Slot<'g>> {
        let blocks = self.blocks.load(guard).iter().filter(move |block| block.due.get() <= now);
        let runs = blocks.flat_map(|block| block.first_slots());
        let slots =
            runs.filter(move |first| first.run.due.get() <= now).flat_map(Slot::rest_of_run);
        slots.filter(move |slot| slot.word().due() <= now)
    }

    /// Tightens every bound that the clock has reached. If one is still not after `now`, a deadline
    /// has really come.
    pub(crate) fn tighten(&self, now: Millis, guard: &Guard) {
        for block in self.blocks.load(guard).iter().filter(|block| block.due.get() <= now) {
            for run in block.runs.iter().filter(|run| run.due.get() <= now) {
                run.due.tighten(|| run.earliest());
            }
            block.due.tighten(|| block.earliest());
        }
        self.due.tighten(|| earliest(self.blocks.load(guard).iter().copied()));
    }

    /// Frees a large last block that holds nothing, by skipping its unused numbers.
    pub(crate) fn shrink(&self, guard: &Guard) {
        let Some(last) = self.blocks.load(guard).last() else { return };
        let tail = self.tail();
        let unused = last.end.0.saturating_sub(tail.0) as usize;
        if last.runs.len() > 1
            && last.remaining.load(SeqCst) == unused
            && self.tail.compare_exchange(tail.0, tail.max(last.end).0, SeqCst, SeqCst).is_ok()
        {
            // Only a hint, so it needs no ordering.
            self.next_runs.store(1, Relaxed);
            for slot in last.slots_from(tail) {
                self.vacate(slot, Word::UNPUBLISHED, guard);
            }
        }
    }

    #[cold]
    fn add_block(&self, wanted: Seq, guard: &Guard) {
        self.blocks.push_with(guard, |blocks| {
            let start = self.end(blocks);
            (start <= wanted).then(|| {
                // Only a hint, so it needs no ordering.
                let runs = self.next_runs.load(Relaxed);
                self.next_runs.store((runs + runs.div_ceil(4)).min(MAX_RUNS), Relaxed);
                Block::empty(start, runs)
            })
        });
    }

    /// The end of the last block that was added, at the time of `blocks` or later.
    fn end(&self, blocks: &[&Block]) -> Seq {
        let listed_end = blocks.last().map_or(Seq(0), |last| last.end);
        listed_end.max(Seq(self.retired_end.load(SeqCst)))
    }
}

/// The blocks that end after `seq`.
#[inline]
pub(super) fn from_seq<'a, 'g>(blocks: &'a [&'g Block], seq: Seq) -> &'a [&'g Block] {
    match blocks.first() {
        Some(first) if seq < first.end => blocks,
        _ => &blocks[blocks.partition_point(|block| block.end <= seq)..],
    }
}

fn earliest<'a>(blocks: impl Iterator<Item = &'a Block>) -> Millis {
    blocks.map(|block| block.due.get()).fold(Millis::NEVER, Millis::min)
}
