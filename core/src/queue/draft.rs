//! A run of the ring while the log is replayed. One thread owns it, so its atomics need no ordering.

use std::collections::BTreeMap;

use super::block::{Block, MAX_RUNS, RUN_SLOTS, Run};
use super::order::Seq;
use super::record::Stored;
use super::seq_set::indices;
use super::tally::Amount;
use super::word::Word;
use crate::clock::Millis;
use crate::log::Position;
use crate::sync::shim::Ordering::Relaxed;

pub(super) struct Draft {
    pub(super) run: Box<Run>,
    /// A bit for each slot with a message.
    pub(super) live: u64,
    /// A bit for each whose message belongs in the table.
    pub(super) tabled: u64,
    /// What the live messages take. This and the next two spare a second look at each slot.
    pub(super) held: Amount,
    /// A bit for each priority that has been added.
    pub(super) priorities: u16,
    /// No message that has been added expires earlier.
    due: Millis,
}

impl Draft {
    pub(super) fn new() -> Self {
        let (run, held) = (Run::new(), Amount::default());
        Self { run, live: 0, tabled: 0, held, priorities: 0, due: Millis::NEVER }
    }

    /// Takes in a message, or a later copy of one.
    #[inline(always)]
    pub(super) fn add(&mut self, index: usize, stored: &Stored<'_>, position: Position) {
        self.vacate(index);
        self.run.fill(index, position, stored.size());
        let word = Word::ready(stored.priority, stored.attributes.expires_at());
        self.run.words[index].store(word.0, Relaxed);
        self.live |= 1 << index;
        self.tabled |= u64::from(!stored.is_plain()) << index;
        self.held += stored.size();
        self.priorities |= 1 << stored.priority;
        self.due = self.due.min(word.due());
    }

    /// Takes out the message at `index`, if there is one.
    #[inline]
    pub(super) fn vacate(&mut self, index: usize) {
        if self.live >> index & 1 == 1 {
            self.held -= self.run.size(index);
            self.live &= !(1 << index);
        }
    }
}

/// Gathers neighbouring runs into blocks.
pub(super) fn blocks(drafts: BTreeMap<Seq, Draft>) -> Vec<Block> {
    let mut drafts = drafts.into_iter().filter(|(_, draft)| draft.live != 0).peekable();
    let mut blocks = Vec::new();
    while let Some(&(start, _)) = drafts.peek() {
        let (mut runs, mut remaining) = (Vec::new(), 0);
        while runs.len() < MAX_RUNS
            && let Some((_, Draft { run, live, due, .. })) =
                drafts.next_if(|next| next.0 == start.plus(runs.len() * RUN_SLOTS))
        {
            for index in indices(!live).take_while(|&index| index < RUN_SLOTS) {
                run.words[index].store(Word::GONE.0, Relaxed);
            }
            run.due.cover(due);
            remaining += live.count_ones() as usize;
            runs.push(run);
        }
        blocks.push(Block::new(start, runs.into(), remaining));
    }
    blocks
}
