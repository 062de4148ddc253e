//! The ring's storage: slots in runs, and runs in blocks.

use std::array::from_fn;
use std::sync::Arc;

use super::bound::Bound;
use super::consumers::Consumers;
use super::deadlines::least;
use super::span::Span;
use super::word::Word;
use crate::clock::Millis;
use crate::log::Position;
use crate::queue::record::MAX_RUN;
use crate::queue::rules::{PRIORITIES, Rank, Seq, Size};
use crate::sync::shim::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::shim::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, MODEL};

pub(crate) const RUN_SLOTS: usize = if MODEL { 2 } else { 64 };
const _: () = assert!(RUN_SLOTS <= MAX_RUN, "one record leases or removes a whole run");
/// One bit of a `u64` stands for each.
pub(super) const MAX_RUNS: usize = 64;
/// How many slots share their [`Consumers`]: about as many as a word has numbers for.
const NAMED_SLOTS: usize = 4 * RUN_SLOTS;
/// The mark in `Block::remaining` (R9), above every count.
pub(super) const PURGED: usize = 2 * MAX_RUNS * RUN_SLOTS;

/// Consecutive slots, at 22 bytes each. Consumers write only the first three fields.
#[repr(C)]
pub(super) struct Run {
    pub(super) due: Bound,
    /// For each priority, an index below which no slot is, or will be, ready at that priority (R5).
    pub(super) skip: [AtomicU8; PRIORITIES],
    pub(super) words: [AtomicU64; RUN_SLOTS],
    positions: [AtomicU64; RUN_SLOTS],
    payload_bytes: [AtomicU32; RUN_SLOTS],
    /// In units of 8 bytes.
    attribute_words: [AtomicU16; RUN_SLOTS],
}

impl Run {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self {
            due: Bound::new(Millis::NEVER),
            skip: from_fn(|_| AtomicU8::new(0)),
            words: from_fn(|_| AtomicU64::new(Word::UNPUBLISHED.0)),
            positions: from_fn(|_| AtomicU64::new(0)),
            payload_bytes: from_fn(|_| AtomicU32::new(0)),
            attribute_words: from_fn(|_| AtomicU16::new(0)),
        })
    }

    /// Makes all its slots unpublished again. What they say of their records is set anew before use (R2).
    fn renew(&mut self) {
        self.due = Bound::new(Millis::NEVER);
        self.skip.fill_with(|| AtomicU8::new(0));
        self.words.fill_with(|| AtomicU64::new(Word::UNPUBLISHED.0));
    }

    #[inline]
    pub(super) fn word(&self, index: usize) -> Word {
        Word(self.words[index].load(SeqCst))
    }

    /// Sets what the slot says of its record (R2). The swap that publishes the word releases these.
    #[inline]
    pub(super) fn fill(&self, index: usize, position: Position, size: Size) {
        self.positions[index].store(position.0, Relaxed);
        self.payload_bytes[index].store(size.payload_bytes, Relaxed);
        self.attribute_words[index].store(size.attribute_words as u16, Relaxed);
    }

    #[inline]
    pub(super) fn position(&self, index: usize) -> Position {
        // Pairs with `Slot::move_record`, so that the copy is in place.
        Position(self.positions[index].load(Acquire))
    }

    /// Valid once the caller has seen the word published, which acquires the stores of `fill` (R2).
    #[inline]
    pub(super) fn size(&self, index: usize) -> Size {
        Size {
            payload_bytes: self.payload_bytes[index].load(Relaxed),
            attribute_words: self.attribute_words[index].load(Relaxed).into(),
        }
    }

    /// A bit for each slot whose word `is_chosen`.
    pub(super) fn bits_where(&self, is_chosen: impl Fn(Word) -> bool) -> u64 {
        (0..RUN_SLOTS).fold(0, |bits, index| bits | u64::from(is_chosen(self.word(index))) << index)
    }

    pub(super) fn earliest(&self) -> Millis {
        least((0..RUN_SLOTS).map(|index| self.word(index).due()))
    }
}

/// Consecutive runs, which come and go together.
pub(super) struct Block {
    pub(super) start: Seq,
    pub(super) end: Seq,
    pub(super) runs: Box<[Box<Run>]>,
    pub(super) span: Arc<Span>,
    /// A bit for each priority that has been used in it (R8).
    pub(super) priorities: AtomicU16,
    consumers: Box<[Consumers]>,
    pub(super) due: Bound,
    /// For each priority, a bit for each run in which no slot is, or will be, ready at that priority (R5).
    pub(super) spent: [AtomicU64; PRIORITIES],
    /// The slots that are not gone (R4). It has a cache line of its own, since every ack writes it.
    pub(super) remaining: crossbeam_utils::CachePadded<AtomicUsize>,
}

impl Block {
    pub(super) fn new(
        start: Seq,
        runs: Box<[Box<Run>]>,
        remaining: usize,
        span: Arc<Span>,
    ) -> Self {
        let slots = runs.len() * RUN_SLOTS;
        Self {
            start,
            end: start.plus(slots),
            span,
            priorities: AtomicU16::new(0),
            consumers: (0..slots.div_ceil(NAMED_SLOTS)).map(|_| Consumers::new()).collect(),
            due: Bound::new(least(runs.iter().map(|run| run.due.get()))),
            spent: none_spent(runs.len()),
            remaining: AtomicUsize::new(remaining).into(),
            runs,
        }
    }

    pub(super) fn empty(start: Seq, runs: usize, span: Arc<Span>) -> Self {
        Self::new(start, (0..runs).map(|_| Run::new()).collect(), runs * RUN_SLOTS, span)
    }

    /// Makes it as [`empty`](Self::empty) would, but for its span.
    pub(super) fn renew(&mut self, start: Seq) {
        let slots = self.runs.len() * RUN_SLOTS;
        (self.start, self.end) = (start, start.plus(slots));
        self.runs.iter_mut().for_each(|run| run.renew());
        self.consumers.iter_mut().for_each(Consumers::renew);
        self.priorities = AtomicU16::new(0);
        self.due = Bound::new(Millis::NEVER);
        self.spent = none_spent(self.runs.len());
        self.remaining = AtomicUsize::new(slots).into();
    }

    #[inline]
    pub(super) fn slot(&self, seq: Seq) -> Slot<'_> {
        let index = (seq.0 - self.start.0) as usize;
        Slot { block: self, run: &self.runs[index / RUN_SLOTS], seq }
    }

    pub(super) fn slots_from(&self, from: Seq) -> impl Iterator<Item = Slot<'_>> {
        (from.max(self.start).0..self.end.0).map(|seq| self.slot(Seq(seq)))
    }

    /// The first slot of each run.
    pub(super) fn first_slots(&self) -> impl Iterator<Item = Slot<'_>> {
        (self.start.0..self.end.0).step_by(RUN_SLOTS).map(|seq| self.slot(Seq(seq)))
    }

    pub(super) fn earliest(&self) -> Millis {
        least(self.runs.iter().map(|run| run.due.get()))
    }
}

/// The runs that a small block lacks count as spent.
fn none_spent(runs: usize) -> [AtomicU64; PRIORITIES] {
    from_fn(|_| AtomicU64::new(u64::MAX.checked_shl(runs as u32).unwrap_or(0)))
}

/// One message's word, position and size. Blocks start at multiples of [`RUN_SLOTS`].
#[derive(Clone, Copy)]
pub(crate) struct Slot<'g> {
    pub(super) block: &'g Block,
    pub(super) run: &'g Run,
    pub(crate) seq: Seq,
}

impl<'g> Slot<'g> {
    #[inline]
    pub(crate) fn word(self) -> Word {
        self.run.word(self.index())
    }

    /// Changes the word, if it is still `old` (R3).
    #[inline]
    pub(crate) fn swap(self, old: Word, new: Word) -> bool {
        debug_assert!(old != Word::GONE && old.stage() <= new.stage(), "R3");
        self.run.words[self.index()].compare_exchange(old.0, new.0, SeqCst, SeqCst).is_ok()
    }

    #[inline]
    pub(crate) fn fill(self, position: Position, size: Size) {
        self.run.fill(self.index(), position, size);
    }

    #[inline]
    pub(crate) fn position(self) -> Position {
        self.run.position(self.index())
    }

    /// See R7.
    pub(crate) fn move_record(self, to: Position) {
        // Pairs with `Run::position`.
        self.run.positions[self.index()].store(to.0, Release);
    }

    #[inline]
    pub(crate) fn size(self) -> Size {
        self.run.size(self.index())
    }

    #[inline]
    pub(crate) fn rank(self, word: Word) -> Rank {
        Rank::new(word.priority(), self.seq)
    }

    /// The number that stands for a consumer in the words of this run. `None` if there is no room for it.
    pub(crate) fn consumer_number(self, name: &str) -> Option<u8> {
        self.consumers().number(name, self.block.runs.len() * RUN_SLOTS)
    }

    /// Who has the lease that `word`, a word of this slot, stands for.
    pub(crate) fn consumer_name(self, word: Word) -> Option<Arc<str>> {
        self.consumers().name(word.consumer())
    }

    /// Whether the messages of its block would take less memory in the table.
    pub(crate) fn is_in_sparse_block(self) -> bool {
        self.block.remaining.load(SeqCst) * 8 < self.block.runs.len() * RUN_SLOTS
    }

    /// The slot `steps` after this one, if it is in the same run.
    #[inline]
    pub(crate) fn later(self, steps: usize) -> Option<Self> {
        (self.index() + steps < RUN_SLOTS).then(|| Self { seq: self.seq.plus(steps), ..self })
    }

    /// This slot, and those after it in its run.
    #[inline]
    pub(crate) fn rest_of_run(self) -> impl Iterator<Item = Self> {
        (0..RUN_SLOTS - self.index()).map(move |step| Self { seq: self.seq.plus(step), ..self })
    }

    fn consumers(self) -> &'g Consumers {
        &self.block.consumers[(self.seq.0 - self.block.start.0) as usize / NAMED_SLOTS]
    }

    #[inline]
    fn index(self) -> usize {
        self.seq.0 as usize % RUN_SLOTS
    }
}
