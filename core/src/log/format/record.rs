//! Reading a published record.

#![allow(unsafe_code)]

use bytes::Bytes;

use super::frame::{
    FIELDS, HEADER_BYTES, Header, INSEPARABLE, MEMBER, checksum, framed, kind, mix,
};
use super::position::Position;
use super::segment::Segment;
use crate::storage::Frame;
use crate::sync::shim::Ordering::{Acquire, Relaxed};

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

/// Where a record is. It can be read for as long as the thread stays pinned, even if compaction moves it.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    segment: &'a Segment,
    offset: u32,
}

impl<'a> Place<'a> {
    #[inline(always)]
    pub(crate) fn new(segment: &'a Segment, offset: u32) -> Self {
        Self { segment, offset }
    }

    /// The record, whose checksum has not been checked. `None` if its header is damaged.
    #[inline(always)]
    pub(crate) fn read_unverified(self) -> Option<Record<'a>> {
        Record::at(self.segment, self.offset)
    }

    /// The same for another record of its segment.
    #[inline(always)]
    pub(crate) fn read_unverified_at(self, position: Position) -> Option<Record<'a>> {
        Record::at(self.segment, position.offset())
    }
}

/// Whether anything has been published at `offset`, where an extent started.
#[inline]
pub(crate) fn is_published(segment: &Segment, offset: u32) -> bool {
    header(segment, offset).is_some()
}

/// The words at `offset`, if they have been published. Nothing in them has been checked.
#[inline(always)]
fn header(segment: &Segment, offset: u32) -> Option<(Frame<'_>, [u64; 2])> {
    segment.size().checked_sub(offset)?.checked_sub(HEADER_BYTES)?;
    let frame = segment.mapping.frame(offset);
    // Pairs with the release in `frame::publish`, so the first word and the body are in place (L2).
    let second = u64::from_le(frame.header[1].load(Acquire));
    (second != 0).then(|| (frame, [u64::from_le(frame.header[0].load(Relaxed)), second]))
}

impl<'a> Record<'a> {
    /// The record at `offset`, if one has been published there.
    #[inline(always)]
    pub(crate) fn at(segment: &'a Segment, offset: u32) -> Option<Self> {
        let (frame, [first, second]) = header(segment, offset)?;
        let header = Header::of([first, second]);
        if u64::from(offset + HEADER_BYTES) + u64::from(header.body_bytes) > segment.size().into() {
            return None;
        }
        let body_bytes = if header.kind <= kind::BATCH { 0 } else { header.body_bytes };
        // SAFETY: the record is published, and its body is never written again (L1).
        let body = unsafe { frame.body(body_bytes as usize) };
        let mixed = mix(segment.salt, offset, first & FIELDS, header.subject, body);
        let record = Self { segment, offset, header, checksum: second as u32, mixed, body };
        ((first ^ mixed) & !FIELDS == 0).then_some(record)
    }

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
        self.header.flags & !(MEMBER | INSEPARABLE)
    }

    /// The number of the queue or stream that the record is about.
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
    #[inline]
    pub(crate) fn body(&self) -> &'a [u8] {
        self.body
    }

    /// A part of the body, as bytes that keep the segment mapped unless they are a copy.
    #[inline(always)]
    pub(crate) fn share(&self, part: &'a [u8]) -> Bytes {
        // Only a hint, so it needs no ordering.
        if part.is_empty() || self.segment.copies_payloads.load(Relaxed) {
            return Bytes::copy_from_slice(part);
        }
        let start = self.segment.mapping.offset_of(part);
        self.segment.lender.lend(start..start + part.len())
    }

    /// Whether the checksum holds. That of a batch does not cover its members.
    #[inline(always)]
    pub(crate) fn is_intact(&self) -> bool {
        checksum(self.mixed, self.body()) == self.checksum
    }

    /// Whether it is of one of the log's own kinds, and so about no subject.
    #[inline]
    pub(crate) fn is_own(&self) -> bool {
        self.header.kind <= kind::BATCH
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

    pub(crate) fn is_inseparable(&self) -> bool {
        self.header.flags & INSEPARABLE != 0
    }

    /// The header that a member would have outside its batch.
    pub(crate) fn header_alone(&self) -> Header {
        Header { flags: self.flags(), ..self.header }
    }

    /// Where a walk goes on. It enters a batch, so that the members come next.
    #[inline]
    pub(crate) fn after(&self) -> Position {
        let number = self.segment.number;
        let next = self.next_offset().map(|offset| Position::new(number, offset));
        next.unwrap_or(Position::start_of(number + 1))
    }

    /// As [`after`](Self::after), but `None` at the end of the segment.
    #[inline]
    pub(crate) fn next_offset(&self) -> Option<u32> {
        match self.kind() {
            kind::END => None,
            kind::BATCH => Some(self.offset + HEADER_BYTES),
            _ => Some(self.end()),
        }
    }

    /// The offset of the next record.
    #[inline]
    pub(crate) fn end(&self) -> u32 {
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

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.offsets.is_empty() {
            return None;
        }
        self.segment.mapping.prefetch_ahead(self.offsets.start);
        let part = Record::at(self.segment, self.offsets.start)?;
        self.offsets.start = part.end();
        let fits = part.end() <= self.offsets.end && (part.is_member() || !self.is_batch);
        if fits { Some(part) } else { None }
    }
}
