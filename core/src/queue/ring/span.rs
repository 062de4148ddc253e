//! Neighbouring blocks, which a search can skip together.

use std::sync::Arc;

use super::block::{Block, MAX_RUNS, RUN_SLOTS};
use super::bound::Bound;
use crate::clock::Millis;
use crate::queue::rules::Seq;
use crate::sync::shim::{AtomicU16, MODEL};

/// How many blocks of the full size a span has.
const SPAN_BLOCKS: usize = 64;
const SPAN_SLOTS: u64 = if MODEL { 4 } else { (SPAN_BLOCKS * MAX_RUNS * RUN_SLOTS) as u64 };

/// Shared by the listed blocks that start within one stretch of [`SPAN_SLOTS`] numbers.
pub(super) struct Span {
    pub(super) due: Bound,
    /// A bit for each priority that has been used in its blocks (R8).
    pub(super) priorities: AtomicU16,
}

impl Span {
    pub(super) fn new() -> Self {
        Self { due: Bound::new(Millis::NEVER), priorities: AtomicU16::new(0) }
    }

    /// The span of `previous`, if a block at `start` that is listed right after it belongs there too.
    pub(super) fn shared(start: Seq, previous: Option<&Block>) -> Option<Arc<Self>> {
        previous.filter(|it| number(it.start) == number(start)).map(|it| it.span.clone())
    }
}

/// Splits a list of blocks where the span changes. It reads only a few blocks of each.
pub(super) fn by_span<'a, 'g>(
    mut blocks: &'a [&'g Block],
) -> impl Iterator<Item = &'a [&'g Block]> {
    std::iter::from_fn(move || {
        let first = number(blocks.first()?.start);
        let is_in_it = |block: &&Block| number(block.start) == first;
        let count = match blocks.get(SPAN_BLOCKS - 1..=SPAN_BLOCKS) {
            Some([last, next]) if is_in_it(last) && !is_in_it(next) => SPAN_BLOCKS,
            _ => blocks.partition_point(is_in_it),
        };
        blocks.split_off(..count)
    })
}

/// Those of `blocks` that have the same stretch of numbers as `member`.
pub(super) fn neighbours<'a, 'g>(blocks: &'a [&'g Block], member: &Block) -> &'a [&'g Block] {
    let wanted = number(member.start);
    let rest = &blocks[blocks.partition_point(|block| number(block.start) < wanted)..];
    by_span(rest).next().filter(|span| number(span[0].start) == wanted).unwrap_or_default()
}

fn number(start: Seq) -> u64 {
    start.0 / SPAN_SLOTS
}
