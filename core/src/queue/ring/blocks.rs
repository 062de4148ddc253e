//! The ring's list of blocks: taking numbers, finding their slots, and freeing blocks.

use std::array::from_fn;

use crossbeam_utils::CachePadded;

use super::block::{Block, PURGED, Slot};
use super::bound::Bound;
use super::deadlines::least;
use super::supply::Supply;
use super::word::Word;
use crate::queue::rules::{PRIORITIES, Seq};
use crate::sync::rcu_list::RcuList;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU16, AtomicU64, Guard};

/// A slot for each sequence number, in blocks that come as the tail reaches them and go when all
/// their slots have. Finding the front is in `front.rs`, and finding what is due in `deadlines.rs`.
pub(crate) struct Ring {
    /// In order. There is a hole wherever a block has gone.
    pub(super) blocks: RcuList<Block>,
    /// The end of the last block that has gone, set before it goes (R4).
    pub(super) retired_end: AtomicU64,
    supply: Supply,
    /// A bit for each priority that has been used (R8).
    pub(super) priorities: AtomicU16,
    /// For each priority, a number below which no block is worth a look (R5).
    pub(super) cursors: [AtomicU64; PRIORITIES],
    pub(super) due: Bound,
    tail: CachePadded<AtomicU64>,
}

impl Ring {
    pub(crate) fn empty() -> Self {
        Self::new(Vec::new(), Seq(0))
    }

    /// `tail` is a multiple of the run size, at or past the end of `blocks`.
    pub(super) fn new(blocks: Vec<Block>, tail: Seq) -> Self {
        let mut priorities = 0;
        for block in &blocks {
            let used = block.priorities.load(SeqCst);
            block.span.priorities.fetch_or(used, SeqCst);
            block.span.due.cover(block.due.get());
            priorities |= used;
        }
        Self {
            due: Bound::new(least(blocks.iter().map(|block| block.due.get()))),
            blocks: RcuList::new(blocks),
            retired_end: AtomicU64::new(tail.0),
            supply: Supply::new(tail),
            priorities: AtomicU16::new(priorities),
            cursors: from_fn(|_| AtomicU64::new(0)),
            tail: AtomicU64::new(tail.0).into(),
        }
    }

    #[inline]
    pub(crate) fn tail(&self) -> Seq {
        Seq(self.tail.load(SeqCst))
    }

    /// Takes `count` numbers. The caller must publish or vacate each of their slots (R1).
    #[inline]
    pub(crate) fn take(&self, count: usize) -> Seq {
        Seq(self.tail.fetch_add(count as u64, SeqCst))
    }

    /// The slot of `seq`, unless its block has gone or has not come.
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn publish(&self, slot: Slot<'_>, word: Word) -> bool {
        let bit = 1 << word.priority();
        if slot.block.priorities.load(SeqCst) & bit == 0 {
            for used in [&self.priorities, &slot.block.span.priorities, &slot.block.priorities] {
                used.fetch_or(bit, SeqCst);
            }
        }
        slot.swap(Word::UNPUBLISHED, word)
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

    /// Notes that the caller has swapped `count` slots of the block of `slot` to gone (R4). False if a
    /// purge has counted them (R9).
    #[inline]
    pub(crate) fn count_gone(
        &self,
        Slot { block, .. }: Slot<'_>,
        count: usize,
        guard: &Guard,
    ) -> bool {
        let remaining = block.remaining.fetch_sub(count, SeqCst);
        debug_assert!(remaining % PURGED >= count, "R4");
        if remaining == count {
            self.retired_end.fetch_max(block.end.0, SeqCst);
            let index = |all: &[&Block]| all.binary_search_by_key(&block.start, |b| b.start).ok();
            self.blocks.remove_with(guard, index);
        }
        remaining < PURGED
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

    /// See [`Supply::preallocate`].
    pub(crate) fn preallocate(&self, count: usize) {
        self.supply.preallocate(count, &self.blocks);
    }

    pub(crate) fn is_preallocated(&self) -> bool {
        self.supply.is_preallocated()
    }

    /// Frees the spares of a ring that has grown quiet, and a large last block that holds nothing, by
    /// skipping its unused numbers. False if the ring is still busy, so that this is worth another call.
    pub(crate) fn shrink(&self, guard: &Guard) -> bool {
        let tail = self.tail();
        if self.supply.is_preallocated() || self.supply.is_busy(tail) {
            return self.supply.is_preallocated();
        }
        match self.blocks.load(guard).last() {
            None => self.supply.restart(tail),
            Some(last) => {
                let end = tail.max(last.end);
                if last.runs.len() > 1
                    && last.remaining.load(SeqCst) == (end.0 - tail.0) as usize
                    && self.tail.compare_exchange(tail.0, end.0, SeqCst, SeqCst).is_ok()
                {
                    self.supply.restart(end);
                    for slot in last.slots_from(tail) {
                        self.vacate(slot, Word::UNPUBLISHED, guard);
                    }
                }
            }
        }
        self.blocks.retire_spares();
        true
    }

    #[cold]
    fn add_block(&self, wanted: Seq, guard: &Guard) {
        self.blocks.push_with(guard, |blocks| {
            let start = self.end(blocks);
            (start <= wanted)
                .then(|| self.supply.block(start, blocks.last().copied(), &self.blocks))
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
