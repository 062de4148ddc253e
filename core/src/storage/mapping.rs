//! A segment's memory.
//!
//! # Soundness
//!
//! Every byte has one writer, once: the holder of the log's `Extent` that covers it. Readers
//! reach a record's body only through its header, whose second word the writer stores last, with
//! release. So nobody holds a reference to bytes that are changing. A mapping is reused only once nobody else
//! has it, and is cut only past its last record. Payloads keep the mapping alive by a reference count. Holes are punched
//! only in a deleted segment, and only where [`Loans`](super::Loans) knows that nobody can read again.
//!
//! A payload is a `Bytes`, and slicing one from another is the only way to get that without allocating.
//! So one `&[u8]` has to span the whole segment before most of it is written, and a store to memory
//! under such a reference would invalidate it and all its slices. A segment that is appended to is
//! therefore mapped twice. All stores go to `Mapping::raw`, and the reference is to `Mapping::view`,
//! which is read only within published records. Each byte of the view thus has one value whenever it is
//! read, and to Rust the view is an immutable allocation that has had those values from the start.
//!
//! That reasoning ends where the operating system's promises do. Another process that edits a segment
//! changes bytes under a reference. One that cuts it, a media error on a page that must be read back, or
//! a full copy-on-write file system raises `SIGBUS`.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use memmap2::{Advice, MmapRaw};

use super::seam::Purpose;
use crate::sync::shim::{AtomicU64, Words};

pub(crate) struct Mapping {
    /// This and the next are those of `raw`, one load nearer.
    start: *mut u8,
    len: usize,
    raw: Arc<MmapRaw>,
    /// The same file again, if `raw` is written to.
    view: Option<MmapRaw>,
    words: Words,
}

// SAFETY: `start` points into `raw`, which may be sent.
unsafe impl Send for Mapping {}
// SAFETY: `start` points into `raw`, which may be shared.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn new(raw: MmapRaw) -> Self {
        Self::over(raw.into())
    }

    /// The same memory, as a simulated disk sees it.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn alias(&self) -> Self {
        Self::over(self.raw.clone())
    }

    fn over(raw: Arc<MmapRaw>) -> Self {
        Self {
            start: raw.as_mut_ptr(),
            len: raw.len(),
            words: Words::new(raw.len()),
            raw,
            view: None,
        }
    }

    pub(super) fn with_view(raw: MmapRaw, view: MmapRaw) -> Self {
        assert_eq!(raw.len(), view.len());
        Self { view: Some(view), ..Self::new(raw) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn raw(&self) -> &MmapRaw {
        &self.raw
    }

    /// The memory of the record that starts at `offset`.
    #[inline(always)]
    pub(crate) fn frame(&self, offset: u32) -> Frame<'_> {
        let offset = offset as usize;
        assert!(offset.is_multiple_of(8));
        let first: *mut u64 = self.start_of(&(offset..offset + 16)).cast();
        // SAFETY: both words are inside the mapping, which starts on a page boundary.
        let word = |index| unsafe { self.words.at(first.wrapping_add(index), offset + 8 * index) };
        let (body, room_bytes) = (first.wrapping_add(2).cast(), self.len() - (offset + 16));
        Frame { header: [word(0), word(1)], body, room_bytes }
    }

    /// Where in the mapping `part` starts, which is a part of a record's body.
    #[inline]
    pub(crate) fn offset_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.start.addr()
    }

    /// # Safety
    /// Nobody writes to `range` while the result lives.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) unsafe fn bytes(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: the range is inside the mapping, and the caller rules out writers.
        unsafe { std::slice::from_raw_parts(self.start_of(&range), range.len()) }
    }

    /// # Safety
    /// Nobody else reads or writes `range` while the result lives.
    #[cfg(any(test, feature = "testing"))]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn bytes_mut(&self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: the range is inside the mapping, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start_of(&range), range.len()) }
    }

    /// Asks for a cache line ahead of its use. The offset may lie outside the mapping.
    #[inline]
    fn prefetch(&self, _offset: usize) {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            let line = self.start.wrapping_add(_offset);
            // SAFETY: a prefetch never faults, and every x86-64 has the instruction.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast_const().cast()) };
        }
    }

    /// As [`prefetch`](Self::prefetch), for the start of `bytes`. Three sizes need no loop.
    #[inline]
    pub(crate) fn prefetch_lines(&self, offset: u32, bytes: u32) {
        let lines = |range: Range<usize>| {
            range.for_each(|line| self.prefetch(offset as usize + 64 * line));
        };
        match bytes {
            ..=64 => lines(0..1),
            65..=192 => lines(0..3),
            _ => lines(0..8),
        }
    }

    /// Keeps a walk over small records supplied, which would otherwise wait for each header in turn.
    #[inline]
    pub(crate) fn prefetch_ahead(&self, offset: u32) {
        self.prefetch_lines(offset + 2048, 192);
    }

    /// The whole mapping, to be sliced into payloads. Only published records may be read from it.
    pub(super) fn view(&self) -> &[u8] {
        let memory = self.view.as_ref().unwrap_or(&self.raw);
        // SAFETY: the memory lives as long as `self`, and nothing stores to it; see the module's head.
        unsafe { std::slice::from_raw_parts(memory.as_ptr(), memory.len()) }
    }

    /// Fills a part with zeros, for use as a new segment. The borrow shows that nothing points into it.
    pub(crate) fn clear(&mut self, range: Range<usize>) {
        // SAFETY: the bytes are the mapping's own, and nobody else has it.
        unsafe { self.start_of(&range).write_bytes(0, range.len()) };
        self.words = Words::new(self.len());
    }

    /// Writes the start of a new segment.
    pub(crate) fn write_header(&mut self, header: &[u8]) {
        // SAFETY: the bytes are the mapping's own, and nobody else has it.
        unsafe { self.start_of(&(0..header.len())).copy_from(header.as_ptr(), header.len()) };
    }

    /// A store dirties the whole folio around it. A page that is written once is best in a large folio,
    /// which takes fewer faults. One that is synced often is best in a small one, which each sync rewrites.
    /// So is one of a small segment: making a large folio, or syncing it, is one burst that cannot be sliced.
    pub(crate) fn has_large_folios(&self, purpose: Purpose) -> bool {
        purpose == Purpose::Append && self.len() >= 8 << 20
    }

    /// Tells the kernel how it will be used from now on. Under the advice for small folios each page is also
    /// read in alone, which does not suit a segment that has ended.
    pub(crate) fn expect(&self, purpose: Purpose) {
        let advice = match purpose {
            #[cfg(target_os = "linux")]
            Purpose::Append if self.has_large_folios(purpose) => Advice::HugePage,
            Purpose::Append | Purpose::AppendAndSync => Advice::Random,
            Purpose::Read => Advice::Normal,
        };
        for memory in [&*self.raw].into_iter().chain(self.second()) {
            // Advice is a hint, which may be refused.
            let _ = memory.advise(advice);
        }
    }

    /// The read-only mapping of a file that is mapped twice.
    pub(super) fn second(&self) -> Option<&MmapRaw> {
        self.view.as_ref()
    }

    #[inline(always)]
    fn start_of(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len());
        self.start.wrapping_add(range.start)
    }
}

/// The two words of a record's header, and the rest of the mapping behind them.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) header: [&'a AtomicU64; 2],
    body: *mut u8,
    room_bytes: usize,
}

impl<'a> Frame<'a> {
    /// # Safety
    /// Nobody writes to the body while the result lives.
    #[inline]
    pub(crate) unsafe fn body(self, bytes: usize) -> &'a [u8] {
        assert!(bytes <= self.room_bytes);
        // SAFETY: the bytes are inside the mapping, and the caller rules out writers.
        unsafe { std::slice::from_raw_parts(self.body, bytes) }
    }

    /// # Safety
    /// Nobody else reads or writes the body while the result lives.
    #[inline]
    pub(crate) unsafe fn body_mut(self, bytes: usize) -> &'a mut [u8] {
        assert!(bytes <= self.room_bytes);
        // SAFETY: the bytes are inside the mapping, and the caller has them alone.
        unsafe { std::slice::from_raw_parts_mut(self.body, bytes) }
    }
}
