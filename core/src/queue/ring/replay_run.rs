//! A run of the ring while the log is replayed. One thread owns it, so its atomics need no ordering.

use super::block::{Block, MAX_RUNS, RUN_SLOTS, Run};
use super::blocks::Ring;
use super::span::Span;
use super::word::Word;
use crate::clock::Millis;
use crate::log::Position;
use crate::queue::record::Stored;
use crate::queue::rules::{Amount, Seq, Size, set_bits};
use crate::sync::shim::Ordering::Relaxed;

pub(crate) struct ReplayRun {
    run: Box<Run>,
    /// A bit for each slot with a message.
    live: u64,
    /// A bit for each whose message belongs in the table.
    tabled: u64,
    /// What the live messages take. This and the next two spare a second look at each slot.
    held: Amount,
    /// A bit for each priority that has been added.
    priorities: u16,
    /// No message that has been added expires earlier.
    due: Millis,
}

impl ReplayRun {
    pub(crate) fn new() -> Self {
        let (run, held) = (Run::new(), Amount::default());
        Self { run, live: 0, tabled: 0, held, priorities: 0, due: Millis::NEVER }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub(crate) fn is_live(&self, index: usize) -> bool {
        self.live >> index & 1 == 1
    }

    pub(crate) fn held(&self) -> Amount {
        self.held
    }

    /// Takes in a message, or a later copy of one.
    #[inline]
    pub(crate) fn add(&mut self, index: usize, stored: &Stored<'_>, position: Position) {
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

    /// Notes that the message at `index` has a state, which only the table can hold.
    pub(crate) fn send_to_table(&mut self, index: usize) {
        self.tabled |= 1 << index;
    }

    /// Takes out the message at `index`, if there is one, and says whether it belonged in the table.
    #[inline]
    pub(crate) fn vacate(&mut self, index: usize) -> bool {
        if self.is_live(index) {
            self.held -= self.run.size(index);
            self.live &= !(1 << index);
        }
        self.tabled >> index & 1 == 1
    }

    /// Takes out the messages that belong in the table. With `if_sparse` that is all of them, if so few
    /// would stay that the run wastes memory. Gives each one's index, position, size and priority.
    pub(crate) fn take_tabled(
        &mut self,
        if_sparse: bool,
    ) -> impl Iterator<Item = (usize, Position, Size, u8)> {
        let is_sparse = (self.live & !self.tabled).count_ones() as usize * 8 < RUN_SLOTS;
        let moving = self.live & if is_sparse && if_sparse { u64::MAX } else { self.tabled };
        self.live &= !moving;
        let run = &self.run;
        set_bits(moving)
            .map(|index| (index, run.position(index), run.size(index), run.word(index).priority()))
    }

    /// Gathers neighbouring runs into the blocks of a ring, whose numbers go on from `next`.
    pub(crate) fn into_ring(runs: impl Iterator<Item = (Seq, Self)>, next: Seq) -> Ring {
        let mut rest = runs.filter(|(_, run)| !run.is_empty()).peekable();
        let mut blocks = Vec::new();
        while let Some(&(start, _)) = rest.peek() {
            let (mut runs, mut remaining, mut used_priorities) = (Vec::new(), 0, 0);
            while runs.len() < MAX_RUNS
                && let Some((_, Self { run, live, due, priorities, .. })) =
                    rest.next_if(|next| next.0 == start.plus(runs.len() * RUN_SLOTS))
            {
                for index in set_bits(!live).take_while(|&index| index < RUN_SLOTS) {
                    run.words[index].store(Word::GONE.0, Relaxed);
                }
                run.due.cover(due);
                remaining += live.count_ones() as usize;
                used_priorities |= priorities;
                runs.push(run);
            }
            let span = Span::shared(start, blocks.last()).unwrap_or_else(|| Span::new().into());
            let block = Block::new(start, runs.into(), remaining, span);
            block.priorities.store(used_priorities, Relaxed);
            blocks.push(block);
        }
        Ring::new(blocks, Seq(next.0.next_multiple_of(RUN_SLOTS as u64)))
    }
}
