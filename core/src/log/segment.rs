//! One file of the log.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use crossbeam_utils::CachePadded;
use twox_hash::XxHash3_64;

use super::frame::{self, Header, kind};
use super::mapping::Mapping;
use super::position::Position;
use super::storage::{File, Purpose, Storage};
use crate::sync::shim::Ordering::{Relaxed, SeqCst};
use crate::sync::shim::{AtomicBool, AtomicU32, AtomicU64, MODEL};

pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const HEADER_BYTES: u32 = 64;
/// The largest file that is a segment. Offsets, with a record added, stay within 32 bits.
pub(super) const MAX_BYTES: u32 = 1 << 30;
const MAGIC: &[u8; 8] = b"leaseqSG";
/// A tail past every capacity.
const SEALED: u64 = 1 << 32;

pub(super) fn file_name(number: u64) -> String {
    format!("leaseq-{number:012}.log")
}

pub(super) fn number_of(file_name: &str) -> Option<u64> {
    let number = file_name.strip_prefix("leaseq-")?.strip_suffix(".log")?.parse().ok()?;
    let is_ours = (1..=Position::LAST_SEGMENT).contains(&number);
    (is_ours && self::file_name(number) == file_name).then_some(number)
}

/// What a segment says of itself in its first 64 bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Label {
    pub(super) epoch: u32,
    pub(super) identity: u64,
    pub(super) number: u64,
    pub(super) salt: u64,
}

impl Label {
    pub(super) fn new(storage: &dyn Storage, epoch: u32, identity: u64, number: u64) -> Self {
        Self { epoch, identity, number, salt: storage.random() }
    }

    pub(super) fn encode(&self) -> [u8; 64] {
        seal_block(MAGIC, |mut fields| {
            fields.put_u32_le(self.epoch);
            fields.put_u64_le(self.identity);
            fields.put_u64_le(self.number);
            fields.put_u64_le(self.salt);
        })
    }

    pub(super) fn decode(block: &[u8; 64]) -> Option<Self> {
        let (FORMAT_VERSION, Some(mut fields)) = open_block(MAGIC, block)? else { return None };
        Some(Self {
            epoch: fields.get_u32_le(),
            identity: fields.get_u64_le(),
            number: fields.get_u64_le(),
            salt: fields.get_u64_le(),
        })
    }
}

/// The 64 bytes that start a file: magic, format version, 44 bytes of fields and a checksum.
pub(super) fn seal_block(magic: &[u8; 8], write_fields: impl FnOnce(&mut [u8])) -> [u8; 64] {
    let mut block = [0; 64];
    block[..8].copy_from_slice(magic);
    block[8..12].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    write_fields(&mut block[12..56]);
    let checksum = XxHash3_64::oneshot(&block[..56]);
    block[56..].copy_from_slice(&checksum.to_le_bytes());
    block
}

/// The version that a block with this magic claims, and its fields if the checksum holds.
pub(super) fn open_block<'a>(
    magic: &[u8; 8],
    block: &'a [u8; 64],
) -> Option<(u32, Option<&'a [u8]>)> {
    let version = block.strip_prefix(magic)?.get_u32_le();
    let is_intact = block[56..] == XxHash3_64::oneshot(&block[..56]).to_le_bytes();
    Some((version, is_intact.then_some(&block[12..56])))
}

pub(super) struct Segment {
    pub(super) number: u64,
    pub(super) epoch: u32,
    pub(super) salt: u64,
    pub(super) mapping: Arc<Mapping>,
    pub(super) shared: Bytes,
    /// Whether the directory entry has been synced.
    pub(super) is_listed: AtomicBool,
    /// The file's size. It shrinks only to the end of the last record.
    size: AtomicU32,
    /// Where the end record goes at the latest.
    capacity: u32,
    /// The offset after the end record, or zero if this run has not written one.
    end: AtomicU32,
    /// The next free offset. Past `capacity` the segment is sealed.
    tail: CachePadded<AtomicU64>,
    /// What is left of a chunk taken from the tail: its next offset in the low half, and its end in
    /// the high. Consumers append here, to stay off the producers' cache lines.
    lane: CachePadded<AtomicU64>,
    /// Shows when a deleted segment has been dropped. Last, so that it outlasts the mapping's handles.
    pub(super) presence: Arc<()>,
}

impl Segment {
    /// Maps a labelled file. One that is mapped for reading is sealed.
    pub(super) fn map(file: &dyn File, label: Label, purpose: Purpose) -> io::Result<Self> {
        let mapping = file.map(purpose)?;
        let size = mapping.len().min(MAX_BYTES as usize) as u32 / frame::ALIGN * frame::ALIGN;
        let is_sealed = matches!(purpose, Purpose::Read);
        Ok(Self {
            number: label.number,
            epoch: label.epoch,
            salt: label.salt,
            shared: mapping.share(),
            mapping,
            is_listed: AtomicBool::new(is_sealed),
            size: AtomicU32::new(size),
            end: AtomicU32::new(0),
            capacity: size.saturating_sub(frame::HEADER_BYTES),
            tail: AtomicU64::new(if is_sealed { SEALED } else { HEADER_BYTES.into() }).into(),
            lane: AtomicU64::new(0).into(),
            presence: Arc::default(),
        })
    }

    #[inline]
    pub(super) fn size(&self) -> u32 {
        // Either value covers every record, so no ordering is needed.
        self.size.load(Relaxed)
    }

    pub(super) fn set_size(&self, size: u32) {
        self.size.store(size, Relaxed);
    }

    /// The next free offset, or `None` once sealed.
    pub(super) fn tail(&self) -> Option<u32> {
        u32::try_from(self.tail.load(SeqCst)).ok().filter(|&tail| tail <= self.capacity)
    }

    /// The offset after the end record, once this run has written one.
    pub(super) fn end(&self) -> Option<u32> {
        Some(self.end.load(SeqCst)).filter(|&end| end != 0)
    }

    pub(super) fn has_room(&self, bytes: u32) -> bool {
        self.tail().is_some_and(|tail| bytes <= self.capacity - tail)
    }

    /// Takes `bytes` from the tail. The first caller for whom they do not fit ends the segment.
    #[inline(always)]
    pub(super) fn take(&self, bytes: u32) -> Option<u32> {
        let offset = self.tail.fetch_add(bytes.into(), SeqCst);
        if offset + u64::from(bytes) <= self.capacity.into() {
            return Some(offset as u32);
        }
        if offset <= self.capacity.into() {
            self.end.store(offset as u32 + frame::HEADER_BYTES, SeqCst);
            self.publish_own(offset as u32, kind::END, frame::HEADER_BYTES);
        }
        None
    }

    pub(super) fn seal(&self) {
        self.take(u32::MAX);
    }

    /// Takes `bytes` from the lane, refilling it from the tail.
    #[inline(always)]
    pub(super) fn take_from_lane(&self, bytes: u32) -> Option<u32> {
        let advance = |lane: u64| {
            (bytes <= (lane >> 32) as u32 - lane as u32).then(|| lane + u64::from(bytes))
        };
        match self.lane.fetch_update(SeqCst, SeqCst, advance) {
            Ok(lane) => Some(lane as u32),
            Err(_) => self.refill_lane(bytes),
        }
    }

    fn refill_lane(&self, bytes: u32) -> Option<u32> {
        let chunk = if MODEL { 64 } else { (self.capacity / 256 * frame::ALIGN).min(4096) };
        if bytes >= chunk {
            return self.take(bytes);
        }
        let start = self.take(chunk)?;
        self.replace_lane(u64::from(start + chunk) << 32 | u64::from(start + bytes));
        Some(start)
    }

    /// Pads what is left of the lane, so that it is no gap.
    pub(super) fn close_lane(&self) {
        if self.lane.load(SeqCst) != 0 {
            self.replace_lane(0);
        }
    }

    fn replace_lane(&self, new: u64) {
        let old = self.lane.swap(new, SeqCst);
        self.pad(old as u32, (old >> 32) as u32);
    }

    /// Fills space that the caller has taken and will not use.
    #[inline(always)]
    pub(super) fn pad(&self, start: u32, end: u32) {
        if start < end {
            self.publish_own(start, kind::PAD, end - start);
        }
    }

    /// Writes one of the log's own records, `bytes` long in all.
    #[inline(never)]
    pub(super) fn publish_own(&self, offset: u32, kind: u8, bytes: u32) {
        let words = Header::own(kind, bytes).words(self.salt, offset, &[]);
        self.mapping.place(offset).publish(words);
    }
}
