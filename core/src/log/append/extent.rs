//! Space in the log that one caller owns until it publishes.

#![allow(unsafe_code)]

use std::ops::Range;

use crate::log::format::Position;
use crate::log::format::frame::{self, HEADER_BYTES, Header, INSEPARABLE, MEMBER, framed, kind};
use crate::log::format::marks::Mark;
use crate::log::format::record::Record;
use crate::log::format::segment::Segment;

/// A record to be written.
pub(crate) trait Encode {
    /// Its kind, its flags and its subject.
    fn tag(&self) -> (u8, u8, u32);
    fn body_bytes(&self) -> usize;
    /// Fills `body`, which is exactly `body_bytes` long.
    fn encode(&self, body: &mut [u8]);

    #[inline(always)]
    fn mark(&self) -> Mark {
        Mark::Read
    }

    /// The space that it takes in the log.
    #[inline(always)]
    fn framed_bytes(&self) -> usize {
        framed(self.body_bytes())
    }
}

/// A copy of it, outside any batch.
impl Encode for Record<'_> {
    fn tag(&self) -> (u8, u8, u32) {
        (self.kind(), self.flags(), self.subject())
    }

    fn body_bytes(&self) -> usize {
        self.body().len()
    }

    fn encode(&self, body: &mut [u8]) {
        body.copy_from_slice(self.body());
    }
}

/// A record whose body ends in a payload that [`Extent::payload_mut`] has had written already.
pub(crate) struct Filled<R> {
    /// The same record with an empty payload.
    pub(crate) head: R,
    pub(crate) payload_bytes: usize,
}

impl<R: Encode> Encode for Filled<R> {
    #[inline(always)]
    fn tag(&self) -> (u8, u8, u32) {
        self.head.tag()
    }

    #[inline(always)]
    fn body_bytes(&self) -> usize {
        self.head.body_bytes() + self.payload_bytes
    }

    #[inline(always)]
    fn encode(&self, body: &mut [u8]) {
        self.head.encode(&mut body[..self.head.body_bytes()]);
    }

    #[inline(always)]
    fn mark(&self) -> Mark {
        self.head.mark()
    }
}

/// Allocated space (L1). Whatever is unused when it is dropped becomes padding.
///
/// A caller allocates first, which may fail, then changes its state in memory, and then writes, which
/// cannot fail. The checkpoint cannot pass an extent, so nothing slow belongs between those steps.
pub(crate) struct Extent<'g> {
    segment: &'g Segment,
    next: u32,
    end: u32,
}

impl<'g> Extent<'g> {
    /// The caller has taken `bytes` at `offset` from `segment`.
    #[inline]
    pub(super) fn new(segment: &'g Segment, offset: u32, bytes: u32) -> Self {
        Self { segment, next: offset, end: offset + bytes }
    }

    #[inline]
    pub(super) fn segment_number(&self) -> u64 {
        self.segment.number
    }

    /// Where the next record goes.
    #[inline]
    pub(crate) fn position(&self) -> Position {
        Position::new(self.segment.number, self.next)
    }

    /// Writes and publishes one record.
    #[inline(always)]
    pub(crate) fn write(&mut self, record: &impl Encode) -> Position {
        let offset = self.next;
        self.next = put(self.segment, offset..self.end, record, 0);
        Position::new(self.segment.number, offset)
    }

    /// The place of the payload of `record`, which is to be written next. It holds zeros at first.
    #[inline(always)]
    pub(crate) fn payload_mut(&mut self, record: &Filled<impl Encode>) -> &mut [u8] {
        assert!(
            record.framed_bytes() <= (self.end - self.next) as usize,
            "a record outgrew its extent"
        );
        // SAFETY: the body is inside the extent, and the borrow keeps its header from being published.
        let body = unsafe { self.segment.mapping.frame(self.next).body_mut(record.body_bytes()) };
        &mut body[record.head.body_bytes()..]
    }

    /// Starts `count` records that are published together.
    #[inline]
    pub(crate) fn batch(&mut self, count: usize) -> Batch<'_> {
        let first = self.next + Batch::overhead_bytes(count) as u32;
        assert!(first <= self.end, "a batch outgrew its extent");
        let Self { segment, next, end } = self;
        Batch {
            segment,
            unused: next,
            end: *end,
            next: first,
            flags: if count > 1 { MEMBER } else { 0 },
        }
    }
}

/// Writes and publishes a record at the start of `space`, which the caller owns. Returns its end.
#[inline(always)]
fn put(segment: &Segment, space: Range<u32>, record: &impl Encode, more_flags: u8) -> u32 {
    let body_bytes = record.body_bytes();
    assert!(framed(body_bytes) <= space.len(), "a record outgrew its extent");
    let memory = segment.mapping.frame(space.start);
    // SAFETY: the body is inside the extent, and no published header leads to it yet.
    let body = unsafe { memory.body_mut(body_bytes) };
    record.encode(body);
    let (kind, flags, subject) = record.tag();
    let header = Header { body_bytes: body_bytes as u32, kind, flags: flags | more_flags, subject };
    segment.marks.add(subject, record.mark(), space.start);
    frame::publish(memory, header.words(segment.salt, space.start, body));
    space.start + framed(body_bytes) as u32
}

impl Drop for Extent<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.segment.pad(self.next, self.end);
    }
}

/// Records that count together or not at all. A batch of one is written as a plain record.
pub(crate) struct Batch<'c> {
    segment: &'c Segment,
    /// Where the extent's unused space starts. Only publishing moves it.
    unused: &'c mut u32,
    end: u32,
    next: u32,
    /// Those of each member. Zero for a batch of one.
    flags: u8,
}

impl Batch<'_> {
    /// What to allocate beyond the space of `count` records.
    #[inline]
    pub(crate) fn overhead_bytes(count: usize) -> usize {
        if count > 1 { HEADER_BYTES as usize } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, record: &impl Encode) -> Position {
        let offset = self.next;
        self.next = put(self.segment, offset..self.end, record, self.flags);
        if self.flags == 0 {
            *self.unused = self.next;
        }
        Position::new(self.segment.number, offset)
    }

    #[inline]
    pub(crate) fn publish(self) {
        if self.flags != 0 {
            let start = std::mem::replace(self.unused, self.next);
            self.segment.publish_own(start, kind::BATCH, self.next - start);
        }
    }
}

/// What `Log::append` hands its caller twice: first to measure, then to write.
pub(crate) enum Writer<'c> {
    Measuring { count: usize, bytes: usize },
    Writing(Batch<'c>),
}

impl Writer<'_> {
    /// The position means nothing while measuring.
    #[inline(always)]
    pub(crate) fn add(&mut self, record: &impl Encode) -> Position {
        match self {
            Self::Measuring { count, bytes } => {
                (*count, *bytes) = (*count + 1, *bytes + record.framed_bytes());
                Position::default()
            }
            Self::Writing(batch) => batch.add(record),
        }
    }

    /// Has the records that follow given up together if one of them is ever damaged.
    #[inline]
    pub(crate) fn make_inseparable(&mut self) {
        if let Self::Writing(Batch { flags: flags @ MEMBER, .. }) = self {
            *flags |= INSEPARABLE;
        }
    }

    /// Whether the space has been allocated, so that nothing can fail any more.
    pub(crate) fn is_writing(&self) -> bool {
        matches!(self, Self::Writing(_))
    }
}
