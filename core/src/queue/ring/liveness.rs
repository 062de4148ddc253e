//! What compaction asks of the ring, for 64 numbers at a time. Each has been taken, or its bit means nothing.

use super::block::{Block, RUN_SLOTS, Run};
use super::blocks::{Ring, from_seq};
use super::word::Word;
use crate::queue::rules::Seq;
use crate::sync::shim::Guard;
use crate::sync::shim::Ordering::SeqCst;

const RUN_BITS: u64 = u64::MAX >> (64 - RUN_SLOTS);

impl Ring {
    /// A bit for each number from `first` on whose slot is not gone.
    pub(crate) fn not_gone(&self, first: Seq, guard: &Guard) -> u64 {
        self.bits_where(first, guard, |block, run| {
            let is_whole = block.remaining.load(SeqCst) == block.runs.len() * RUN_SLOTS;
            if is_whole { RUN_BITS } else { run.bits_where(|word| word != Word::GONE) }
        })
    }

    /// A bit for each number from `first` on whose slot is unpublished.
    pub(crate) fn unpublished(&self, first: Seq, guard: &Guard) -> u64 {
        self.bits_where(first, guard, |_, run| run.bits_where(|word| word == Word::UNPUBLISHED))
    }

    /// Joins the `bits` of each run. Those of a run that has yet to come are all set.
    fn bits_where(&self, first: Seq, guard: &Guard, bits: impl Fn(&Block, &Run) -> u64) -> u64 {
        // A block is missing from the list both before it comes and after it goes, and by R4 one that has
        // gone lies below `retired_end`. A reading from before the list would miss a block that has just
        // gone, and one from after it would count a block that has just come. So both must agree.
        let (blocks, retired_end) = loop {
            let (before, blocks) = (self.retired_end.load(SeqCst), self.blocks.load(guard));
            if self.retired_end.load(SeqCst) == before {
                break (blocks, Seq(before));
            }
        };
        (0..64).step_by(RUN_SLOTS).fold(0, |all, step| {
            let seq = first.plus(step);
            let run_bits = match from_seq(blocks, seq).first() {
                Some(block) if block.start <= seq => bits(block, block.slot(seq).run),
                None if seq >= retired_end => RUN_BITS,
                _ => 0,
            };
            all | run_bits << step
        })
    }
}
