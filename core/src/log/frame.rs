//! The frame around every record: its header, its checksum, and how it is read.

use bytes::Bytes;
use twox_hash::XxHash3_64;

use super::mapping::Place;
use super::position::Position;
use super::segment::Segment;
use crate::sync::shim::Ordering::{Acquire, Relaxed, Release};

/// Records start at multiples of this, so any gap has room for a header and none spans two sectors.
pub(super) const ALIGN: u32 = 16;
pub(super) const HEADER_BYTES: u32 = 16;

/// The log's own kinds. Those from 16 up belong to its users.
pub(super) mod kind {
    /// Space that holds nothing.
    pub(crate) const PAD: u8 = 1;
    /// The last record of a segment.
    pub(crate) const END: u8 = 2;
    /// Records that count together or not at all.
    pub(crate) const BATCH: u8 = 3;
}

/// The flag of a record inside a batch, which is never accepted alone.
pub(super) const MEMBER: u8 = 0x80;

/// The space that a record with a body of `body_bytes` takes.
#[inline]
pub(crate) const fn framed(body_bytes: usize) -> usize {
    (HEADER_BYTES as usize + body_bytes + (ALIGN as usize - 1)) & !(ALIGN as usize - 1)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) body_bytes: u32,
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) subject: u32,
}

impl Header {
    /// The header of one of the log's own records, `bytes` long in all.
    pub(super) fn own(kind: u8, bytes: u32) -> Self {
        Self { body_bytes: bytes - HEADER_BYTES, kind, flags: 0, subject: 0 }
    }

    /// The two words of this header at `offset`. `body` is empty for the log's own kinds.
    ///
    /// The first has the body's length, kind, flags and a 16-bit guard; the second has the checksum,
    /// which is never zero, and the subject.
    #[inline(always)]
    pub(super) fn words(self, salt: u64, offset: u32, body: &[u8]) -> [u64; 2] {
        let fields =
            u64::from(self.body_bytes) | u64::from(self.kind) << 32 | u64::from(self.flags) << 40;
        let mixed = mix(salt, offset, fields, self.subject, body);
        let checksum = checksum(mixed, body);
        [fields | mixed & !FIELDS, u64::from(checksum) | u64::from(self.subject) << 32]
    }
}

impl Place<'_> {
    /// Writes the header of a record whose space the caller has taken and whose body is in place.
    #[inline(always)]
    pub(super) fn publish(self, [first, second]: [u64; 2]) {
        self.header[0].store(first.to_le(), Relaxed);
        // Pairs with the acquire in `Segment::header`.
        self.header[1].store(second.to_le(), Release);
    }
}

const FIELDS: u64 = (1 << 48) - 1;

/// The top 16 bits are the guard. It covers the header and the first 8 bytes of the body, where a record
/// says which message it is about, so that a walk can trust those without hashing the payload.
#[inline(always)]
fn mix(salt: u64, offset: u32, fields: u64, subject: u32, body: &[u8]) -> u64 {
    let fold = |value: u64| {
        let product = u128::from(value) * 0xd6e8_feb8_6659_fd93;
        (product >> 64) as u64 ^ product as u64
    };
    let lead = body.first_chunk().map_or(0, |lead| u64::from_le_bytes(*lead));
    let place = fold(salt ^ (u64::from(subject) << 32 | u64::from(offset)));
    fold(fold(place ^ fields) ^ lead)
}

/// `mixed` must be the seed. Unseeded, a payload could be chosen to hash like its own torn write.
#[inline(always)]
fn checksum(mixed: u64, body: &[u8]) -> u32 {
    (XxHash3_64::oneshot_with_seed(mixed, body) as u32).max(1)
}

/// A published record whose header passes its guard. [`is_intact`](Self::is_intact) checks the rest.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    segment: &'a Segment,
    offset: u32,
    header: Header,
    checksum: u32,
    mixed: u64,
    body: &'a [u8],
}

impl Segment {
    /// Whether anything has been published at `offset`, where a claim started.
    #[inline]
    pub(super) fn is_published(&self, offset: u32) -> bool {
        self.header(offset).is_some()
    }

    /// The words at `offset`, if they have been published. Nothing in them has been checked.
    #[inline(always)]
    fn header(&self, offset: u32) -> Option<(Place<'_>, [u64; 2])> {
        self.size().checked_sub(offset)?.checked_sub(HEADER_BYTES)?;
        let place = self.mapping.place(offset);
        // Pairs with the release in `Place::publish`: the first word and the body are in place.
        let second = u64::from_le(place.header[1].load(Acquire));
        (second != 0).then(|| (place, [u64::from_le(place.header[0].load(Relaxed)), second]))
    }

    /// The record at `offset`, if one has been published there.
    #[inline(always)]
    pub(super) fn record(&self, offset: u32) -> Option<Record<'_>> {
        let (place, [first, second]) = self.header(offset)?;
        let header = Header {
            body_bytes: first as u32,
            kind: (first >> 32) as u8,
            flags: (first >> 40) as u8,
            subject: (second >> 32) as u32,
        };
        if u64::from(offset + HEADER_BYTES) + u64::from(header.body_bytes) > self.size().into() {
            return None;
        }
        let body_bytes = if header.kind <= kind::BATCH { 0 } else { header.body_bytes };
        // SAFETY: the record is published, and its body is never written again.
        let body = unsafe { place.body(body_bytes as usize) };
        let mixed = mix(self.salt, offset, first & FIELDS, header.subject, body);
        let record = Record { segment: self, offset, header, checksum: second as u32, mixed, body };
        ((first ^ mixed) & !FIELDS == 0).then_some(record)
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn position(&self) -> Position {
        Position::new(self.segment.number, self.offset)
    }

    #[inline]
    pub(crate) fn kind(&self) -> u8 {
        self.header.kind
    }

    #[inline]
    pub(crate) fn flags(&self) -> u8 {
        self.header.flags & !MEMBER
    }

    /// The number of the queue that the record is about.
    #[inline]
    pub(crate) fn subject(&self) -> u32 {
        self.header.subject
    }

    /// The epoch in which the record was written.
    #[inline]
    pub(crate) fn epoch(&self) -> u32 {
        self.segment.epoch
    }

    /// Empty for the log's own kinds, whose space others may have written to.
    #[inline(always)]
    pub(crate) fn body(&self) -> &'a [u8] {
        self.body
    }

    /// A part of the body, as bytes that keep the segment mapped.
    #[inline(always)]
    pub(crate) fn share(&self, part: &'a [u8]) -> Bytes {
        if part.is_empty() {
            return Bytes::new();
        }
        let start = part.as_ptr().addr() - self.segment.mapping.raw().as_ptr().addr();
        self.segment.shared.slice(start..start + part.len())
    }

    /// Whether the checksum holds. That of a batch does not cover its members.
    #[inline(always)]
    pub(crate) fn is_intact(&self) -> bool {
        checksum(self.mixed, self.body()) == self.checksum
    }

    #[inline]
    pub(crate) fn is_batch(&self) -> bool {
        self.header.kind == kind::BATCH
    }

    /// The members of a batch, up to the first that is unreadable; or else this record alone.
    #[inline]
    pub(crate) fn parts(self) -> impl Iterator<Item = Record<'a>> {
        let first = if self.is_batch() { self.offset + HEADER_BYTES } else { self.offset };
        Parts { segment: self.segment, offsets: first..self.end(), is_batch: self.is_batch() }
    }

    #[inline]
    pub(crate) fn is_member(&self) -> bool {
        self.header.flags & MEMBER != 0
    }

    /// Where a walk goes on. It enters a batch, so that the members come next.
    #[inline]
    pub(crate) fn after(&self) -> Position {
        let number = self.segment.number;
        let next = self.next_offset().map(|offset| Position::new(number, offset));
        next.unwrap_or(Position::start_of(number + 1))
    }

    /// The same within the segment.
    #[inline(always)]
    pub(super) fn next_offset(&self) -> Option<u32> {
        match self.kind() {
            kind::END => None,
            kind::BATCH => Some(self.offset + HEADER_BYTES),
            _ => Some(self.end()),
        }
    }

    /// The offset of the next record.
    #[inline]
    pub(super) fn end(&self) -> u32 {
        self.offset + framed(self.header.body_bytes as usize) as u32
    }
}

struct Parts<'a> {
    segment: &'a Segment,
    offsets: std::ops::Range<u32>,
    is_batch: bool,
}

impl<'a> Iterator for Parts<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.offsets.is_empty() {
            return None;
        }
        self.segment.mapping.prefetch_ahead(self.offsets.start);
        let part = self.segment.record(self.offsets.start)?;
        self.offsets.start = part.end();
        let fits = part.end() <= self.offsets.end && (part.is_member() || !self.is_batch);
        if fits { Some(part) } else { None }
    }
}
