//! Lending parts of a mapping as payloads, and knowing which parts are still lent.
//!
//! A payload is a slice of the `Bytes` of the chunk in which it starts. A large one takes that of the next
//! chunk, which it covers, so that no small neighbour keeps it. Once the [`Lender`] has gone, a chunk's
//! `Bytes` is dropped with its last payload, and says so in [`Loans`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;

use super::mapping::Mapping;
use super::process::children;

/// What one small payload keeps of a deleted file.
const CHUNK_BYTES: usize = 16 << 10;
/// Says that a chunk's payload starts in the chunk before.
const STARTS_BEFORE: u32 = 1 << 31;

#[derive(Clone)]
pub(crate) struct Lender {
    pub(crate) loans: Arc<Loans>,
    /// Each spans the whole mapping. There is at least one, which stands for any that are missing.
    chunks: Arc<[Bytes]>,
}

pub(crate) struct Loans {
    pub(crate) mapping: Arc<Mapping>,
    /// For each chunk, an offset past which none of its payloads goes, with [`STARTS_BEFORE`]. Zero once
    /// all have been dropped.
    reach: Box<[AtomicU32]>,
    /// How many loans of the whole mapping are out.
    whole: AtomicUsize,
    /// What [`children`] said when the file was mapped.
    children: u32,
}

impl Lender {
    /// Only a file that `is_new`, made in this run, is lent by the chunk. An earlier run may have lent any
    /// part of an older one through a mapping of its own, so that stays whole.
    pub(crate) fn new(mapping: Arc<Mapping>, is_new: bool) -> Self {
        let count = if is_new { mapping.len().div_ceil(CHUNK_BYTES) } else { 0 };
        let reach = (1..=count).map(|next| AtomicU32::new((next * CHUNK_BYTES) as u32)).collect();
        let loans = Arc::new(Loans { mapping, reach, whole: 0.into(), children: children() });
        let chunk = |index| Bytes::from_owner(Loan { loans: loans.clone(), chunk: Some(index) });
        let chunks =
            (0..count).map(chunk).chain((count == 0).then(|| loans.lend_whole())).collect();
        Self { loans, chunks }
    }

    /// The range lies in a published record.
    #[inline]
    pub(crate) fn lend(&self, Range { start, end }: Range<usize>) -> Bytes {
        let mut index = start / CHUNK_BYTES;
        if end > (index + 1) * CHUNK_BYTES {
            index = self.loans.extend(index, end);
        }
        self.chunks.get(index).unwrap_or_else(|| &self.chunks[0]).slice(start..end)
    }

    /// Whether every clone has been dropped, so that nobody else can lend.
    pub(crate) fn is_alone(&mut self) -> bool {
        Arc::get_mut(&mut self.chunks).is_some()
    }
}

impl Loans {
    /// Only published records may be read from it.
    pub(crate) fn lend_whole(self: &Arc<Self>) -> Bytes {
        self.whole.fetch_add(1, SeqCst);
        Bytes::from_owner(Loan { loans: self.clone(), chunk: None })
    }

    /// Notes a payload from chunk `first` to the offset `end`, and returns the chunk that lends it.
    fn extend(&self, first: usize, end: usize) -> usize {
        let covers_next = end >= (first + 2) * CHUNK_BYTES;
        let (index, flag) = if covers_next { (first + 1, STARTS_BEFORE) } else { (first, 0) };
        self.reach.get(index).inspect(|reach| _ = reach.fetch_max(end as u32 | flag, SeqCst));
        index
    }

    /// The parts of the ranges `among` that may still be read, in order and in whole pages. Every
    /// [`Lender`] has been dropped.
    pub(crate) fn held(&self, among: &[Range<usize>]) -> Vec<Range<usize>> {
        // A forked child shares the mapping, and counts its payloads on a heap of its own.
        if self.whole.load(SeqCst) > 0 || children() != self.children {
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
            let end = ((reach & !STARTS_BEFORE) as usize)
                .next_multiple_of(page_bytes)
                .min(self.mapping.len());
            match held.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                _ => held.push(start..end),
            }
        }
        held
    }
}

struct Loan {
    loans: Arc<Loans>,
    /// `None` for the whole mapping.
    chunk: Option<usize>,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.loans.mapping.view()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        match self.chunk {
            Some(index) => self.loans.reach[index].store(0, SeqCst),
            None => _ = self.loans.whole.fetch_sub(1, SeqCst),
        }
    }
}
