//! One file of the log.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::frame::{self, Header, kind};
use super::marks::Marks;
use super::position::Position;
use super::segment_header::{HEADER_BYTES, SegmentHeader};
use crate::error::{Error, ErrorKind};
use crate::storage::{File, Lender, Mapping, Purpose};
use crate::sync::shim::Ordering::{Relaxed, SeqCst};
use crate::sync::shim::{AtomicBool, AtomicU32, AtomicU64, MODEL};

/// The largest file that is a segment. Offsets, with a record added, stay within 32 bits.
pub(crate) const MAX_BYTES: u32 = 1 << 30;
/// A tail past every capacity.
const SEALED: u64 = 1 << 32;

/// Whether compaction has written the segment, which is then no part of the log's sequence.
#[inline]
pub(crate) fn is_cold(number: u64) -> bool {
    number & Position::COLD != 0
}

pub(crate) fn file_name(number: u64) -> String {
    let extension = if is_cold(number) { "cold" } else { "log" };
    numbered_name(number & !Position::COLD, extension)
}

pub(crate) fn number_of(file_name: &str) -> Option<u64> {
    let cold = || Some(number_in(file_name, "cold")? | Position::COLD);
    number_in(file_name, "log").or_else(cold)
}

/// The name of a file that waits to become a segment. No two of a run have the same `serial`.
pub(crate) fn reusable_name(serial: u64) -> String {
    numbered_name(serial, "free")
}

pub(crate) fn is_reusable(file_name: &str) -> bool {
    number_in(file_name, "free").is_some()
}

pub(super) fn numbered_name(number: u64, extension: &str) -> String {
    format!("leaseq-{number:012}.{extension}")
}

/// The number that [`numbered_name`] has made `file_name` from.
pub(super) fn number_in(file_name: &str, extension: &str) -> Option<u64> {
    let number = file_name.strip_prefix("leaseq-")?.split_once('.')?.0.parse().ok()?;
    let is_ours = (1..=Position::LAST_SEGMENT).contains(&number);
    (is_ours && numbered_name(number, extension) == file_name).then_some(number)
}

pub(crate) fn damaged(file: &Path, offset: u64, cause: &str) -> Error {
    let text = format!(
        "{} is damaged at offset {offset}: {cause}; restore a backup, or open with skip_damage to \
         keep the rest",
        file.display()
    );
    Error::new(ErrorKind::Damaged, text)
}

pub(crate) struct Segment {
    pub(crate) version: u32,
    pub(crate) number: u64,
    /// That of its file, so that a commit need not allocate one.
    pub(crate) name: Arc<str>,
    pub(crate) epoch: u32,
    pub(crate) salt: u64,
    pub(crate) mapping: Arc<Mapping>,
    /// The least allocation for which writers may move on to this segment while it is the spare.
    pub(crate) least_first_bytes: u32,
    /// Set while the program's payloads pin much of the disk.
    pub(crate) copies_payloads: std::sync::atomic::AtomicBool,
    /// Whether the file's directory entry has been synced.
    pub(crate) is_entry_synced: AtomicBool,
    /// The file's size. It shrinks only to the end of the last record.
    size: AtomicU32,
    /// Where the end record goes at the latest.
    capacity: u32,
    /// The offset after the end record, or zero if this run has not written one.
    end: AtomicU32,
    /// The next free offset. Past `capacity` the segment is sealed.
    tail: CachePadded<AtomicU64>,
    /// The side chunk: up to 4 KiB taken from the tail at once, which consumers fill with their small
    /// records so as to stay off the producers' cache lines. The next free offset is in the low half,
    /// and the chunk's end in the high.
    side_chunk: CachePadded<AtomicU64>,
    pub(crate) marks: CachePadded<Marks>,
    /// A stamp that was taken after the next segment had become the active one, or zero. A thread that pins
    /// later does not allocate here.
    pub(crate) left_at: AtomicU64,
    /// It outlives a deleted segment, to say which parts are still lent.
    pub(crate) lender: Arc<Lender>,
}

impl Segment {
    /// Maps a file that starts with `header`. One that is mapped for reading is sealed.
    pub(crate) fn map(
        file: &dyn File,
        header: SegmentHeader,
        purpose: Purpose,
    ) -> io::Result<Self> {
        Ok(Self::over(file.map(purpose)?, header, purpose == Purpose::Read))
    }

    pub(crate) fn over(mapping: Arc<Mapping>, header: SegmentHeader, is_sealed: bool) -> Self {
        let size = mapping.len().min(MAX_BYTES as usize) as u32 / frame::ALIGN * frame::ALIGN;
        Self {
            version: header.version,
            number: header.number,
            epoch: header.epoch,
            salt: header.salt,
            lender: Lender::new(mapping.clone(), !is_sealed).into(),
            copies_payloads: false.into(),
            mapping,
            least_first_bytes: 0,
            is_entry_synced: AtomicBool::new(is_sealed),
            size: AtomicU32::new(size),
            end: AtomicU32::new(0),
            capacity: size.saturating_sub(frame::HEADER_BYTES),
            tail: AtomicU64::new(if is_sealed { SEALED } else { HEADER_BYTES.into() }).into(),
            side_chunk: AtomicU64::new(0).into(),
            marks: Marks::new(!is_sealed).into(),
            left_at: AtomicU64::new(0),
            name: file_name(header.number).into(),
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> u32 {
        // Either value covers every record, so no ordering is needed.
        self.size.load(Relaxed)
    }

    pub(crate) fn set_size(&self, size: u32) {
        self.size.store(size, Relaxed);
    }

    /// The next free offset, or `None` once sealed.
    pub(crate) fn tail(&self) -> Option<u32> {
        u32::try_from(self.tail.load(SeqCst)).ok().filter(|&tail| tail <= self.capacity)
    }

    /// The offset after the end record, once this run has written one.
    pub(crate) fn end(&self) -> Option<u32> {
        Some(self.end.load(SeqCst)).filter(|&end| end != 0)
    }

    pub(crate) fn has_room(&self, bytes: u32) -> bool {
        self.tail().is_some_and(|tail| bytes <= self.capacity - tail)
    }

    /// Whether a writer may move on to this spare for `bytes`.
    pub(crate) fn can_begin_with(&self, bytes: u32) -> bool {
        bytes >= self.least_first_bytes && self.has_room(bytes)
    }

    /// Takes `bytes` from the tail (L1). The first caller for whom they do not fit ends the segment.
    #[inline]
    pub(crate) fn take(&self, bytes: u32) -> Option<u32> {
        let offset = self.tail.fetch_add(bytes.into(), SeqCst);
        debug_assert!(
            offset > self.capacity.into() || offset.is_multiple_of(frame::ALIGN.into()),
            "L1"
        );
        if offset + u64::from(bytes) <= self.capacity.into() {
            return Some(offset as u32);
        }
        if offset <= self.capacity.into() {
            self.end.store(offset as u32 + frame::HEADER_BYTES, SeqCst);
            self.publish_own(offset as u32, kind::END, frame::HEADER_BYTES);
        }
        None
    }

    pub(crate) fn seal(&self) {
        self.take(u32::MAX);
    }

    /// Takes `bytes` from the side chunk, refilling it from the tail.
    #[inline]
    pub(crate) fn take_from_side_chunk(&self, bytes: u32) -> Option<u32> {
        let advance = |chunk: u64| {
            (bytes <= (chunk >> 32) as u32 - chunk as u32).then(|| chunk + u64::from(bytes))
        };
        match self.side_chunk.fetch_update(SeqCst, SeqCst, advance) {
            Ok(chunk) => Some(chunk as u32),
            Err(_) => self.refill_side_chunk(bytes),
        }
    }

    fn refill_side_chunk(&self, bytes: u32) -> Option<u32> {
        let chunk_bytes = if MODEL { 64 } else { (self.capacity / 256 * frame::ALIGN).min(4096) };
        if bytes >= chunk_bytes {
            return self.take(bytes);
        }
        let start = self.take(chunk_bytes)?;
        self.replace_side_chunk(u64::from(start + chunk_bytes) << 32 | u64::from(start + bytes));
        Some(start)
    }

    /// Pads what is left of the side chunk, which would otherwise hold back the published prefix.
    pub(crate) fn close_side_chunk(&self) {
        if self.side_chunk.load(SeqCst) != 0 {
            self.replace_side_chunk(0);
        }
    }

    fn replace_side_chunk(&self, new: u64) {
        let old = self.side_chunk.swap(new, SeqCst);
        self.pad(old as u32, (old >> 32) as u32);
    }

    /// Fills space that the caller has taken and will not use.
    #[inline]
    pub(crate) fn pad(&self, start: u32, end: u32) {
        if start < end {
            self.publish_own(start, kind::PAD, end - start);
        }
    }

    /// Writes one of the log's own records, `bytes` long in all.
    #[inline(never)]
    pub(crate) fn publish_own(&self, offset: u32, kind: u8, bytes: u32) {
        let words = Header::own(kind, bytes).words(self.salt, offset, &[]);
        frame::publish(self.mapping.frame(offset), words);
    }
}
