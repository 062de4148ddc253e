//! Lending parts of a mapping as payloads, and knowing which parts are still lent.
//!
//! A payload is a slice of the `Bytes` of the chunk in which it starts. A large one takes that of the next
//! chunk, which it covers, so that no small neighbour keeps it. Once the [`Lender`] has gone, a chunk's
//! `Bytes` is dropped with its last payload, and says so in [`Loans`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use bytes::Bytes;

use super::mapping::Mapping;
use super::process::children;
use crate::sync::once_box::OnceBox;

/// What one small payload keeps of a deleted file.
const CHUNK_BYTES: usize = 16 << 10;
/// Says that a chunk's payload starts in the chunk before.
const STARTS_BEFORE: u32 = 1 << 31;

/// For each chunk, an offset past which none of its payloads goes, with [`STARTS_BEFORE`]. Zero once all
/// have been dropped.
type Reach = Arc<[AtomicU32]>;

pub(crate) struct Lender {
    loans: Loans,
    is_new: bool,
    /// Made for the first payload, so that a backlog takes no heap by its size.
    chunks: OnceBox<Chunks>,
}

struct Chunks {
    /// Each spans the whole mapping. There is at least one, which stands for any that are missing.
    bytes: Box<[Bytes]>,
    reach: Reach,
}

/// What is still out, of all that a [`Lender`] has lent.
pub(crate) struct Loans {
    pub(crate) mapping: Arc<Mapping>,
    reach: Reach,
    /// Each loan of the whole mapping has a clone.
    whole: Arc<()>,
    /// What [`children`] said when the file was mapped.
    children: u32,
}

impl Lender {
    /// Only a file that `is_new`, made in this run, is lent by the chunk. An earlier run may have lent any
    /// part of an older one through a mapping of its own, so that stays whole.
    pub(crate) fn new(mapping: Arc<Mapping>, is_new: bool) -> Self {
        let (reach, whole) = Default::default();
        let loans = Loans { mapping, reach, whole, children: children() };
        Self { loans, is_new, chunks: OnceBox::new() }
    }

    /// The range lies in a published record.
    #[inline(always)]
    pub(crate) fn lend(&self, Range { start, end }: Range<usize>) -> Bytes {
        let Chunks { bytes, reach } = self.chunks();
        let mut index = start / CHUNK_BYTES;
        if end > (index + 1) * CHUNK_BYTES {
            let covers_next = end >= (index + 2) * CHUNK_BYTES;
            index += usize::from(covers_next);
            let new = end as u32 | if covers_next { STARTS_BEFORE } else { 0 };
            reach.get(index).inspect(|reach| _ = reach.fetch_max(new, SeqCst));
        }
        bytes.get(index).unwrap_or_else(|| &bytes[0]).slice(start..end)
    }

    /// Only published records may be read from it.
    pub(crate) fn lend_whole(&self) -> Bytes {
        let _whole = self.loans.whole.clone();
        self.loan(Part::Whole { _whole })
    }

    /// Makes now what the first payload would have to.
    pub(crate) fn expect_payloads(&self) {
        self.chunks();
    }

    /// Whether it has lent a payload, or was told to expect one.
    pub(crate) fn is_lending(&self) -> bool {
        self.chunks.get().is_some()
    }

    /// Whether the file was made in this run.
    pub(crate) fn is_new(&self) -> bool {
        self.is_new
    }

    /// Ends the lending.
    pub(crate) fn into_loans(self) -> Loans {
        let reach = self.chunks.get().map(|chunks| chunks.reach.clone()).unwrap_or_default();
        Loans { reach, ..self.loans }
    }

    #[inline(always)]
    fn chunks(&self) -> &Chunks {
        self.chunks.get_or_init(|| self.make_chunks())
    }

    #[cold]
    fn make_chunks(&self) -> Chunks {
        let count = if self.is_new { self.loans.mapping.len().div_ceil(CHUNK_BYTES) } else { 0 };
        let reach: Reach = (1..=count).map(|next| ((next * CHUNK_BYTES) as u32).into()).collect();
        let chunks = (0..count).map(|index| self.loan(Part::Chunk(reach.clone(), index)));
        Chunks { bytes: chunks.chain((count == 0).then(|| self.lend_whole())).collect(), reach }
    }

    fn loan(&self, part: Part) -> Bytes {
        Bytes::from_owner(Loan { mapping: self.loans.mapping.clone(), part })
    }
}

impl Loans {
    /// Whether nobody else has the mapping.
    pub(crate) fn is_over(&self) -> bool {
        Arc::strong_count(&self.mapping) == 1
    }

    /// The mapping, if nobody else can read it, not even a forked child.
    pub(crate) fn into_mapping(self) -> Result<Mapping, Self> {
        if children() != self.children {
            return Err(self);
        }
        let Self { mapping, reach, whole, children } = self;
        Arc::try_unwrap(mapping).map_err(|mapping| Self { mapping, reach, whole, children })
    }

    /// The parts of the ranges `among` that may still be read, in order and in whole pages.
    pub(crate) fn held(&self, among: &[Range<usize>]) -> Vec<Range<usize>> {
        // A forked child shares the mapping, and counts its payloads on a heap of its own.
        if Arc::strong_count(&self.whole) > 1
            || self.reach.is_empty()
            || children() != self.children
        {
            return among.to_vec();
        }
        let page_bytes = rustix::param::page_size();
        let mut held = Vec::<Range<usize>>::new();
        for index in
            among.iter().flat_map(|it| it.start / CHUNK_BYTES..it.end.div_ceil(CHUNK_BYTES))
        {
            let Some(reach @ 1..) = self.reach.get(index).map(|it| it.load(SeqCst)) else {
                continue;
            };
            let first = index - usize::from(reach & STARTS_BEFORE != 0);
            let start = first * CHUNK_BYTES / page_bytes * page_bytes;
            let end = ((reach & !STARTS_BEFORE) as usize).next_multiple_of(page_bytes);
            match held.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                _ => held.push(start..end),
            }
        }
        held
    }
}

struct Loan {
    mapping: Arc<Mapping>,
    part: Part,
}

enum Part {
    Chunk(Reach, usize),
    Whole { _whole: Arc<()> },
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.mapping.view()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Part::Chunk(reach, index) = &self.part {
            reach[*index].store(0, SeqCst);
        }
    }
}
