//! What any thread may know of the log's use of the disk, without the allocator's lock.

use std::sync::atomic::AtomicU64 as Figure;

use super::allocator::{Allocator, Owned};
use super::budget::{Books, most_lag_bytes};
use super::class::{Demand, SpaceClass};
use super::deleted::Deleted;
use super::maker::Maker;
use super::pace::Pace;
use super::reserve;
use super::sizes::{BLOCK_BYTES, Config, FIXED_BYTES, STATE_BYTES, Sizes, most_segment_bytes};
use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::Position;
use crate::log::format::segment::is_cold;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU8, AtomicU64, Mutex, pin};

/// Linux allows a process 65,530 mappings, and a pinned segment takes up to two.
const MOST_PINNED_SEGMENTS: u64 = 4096;

/// Each `Figure` only sizes something, so the loom models leave it out.
pub(crate) struct Space {
    pub(super) sizes: Sizes,
    owned: Mutex<Owned>,
    /// Twice the least [`SpaceClass`] that may append, or 1 if `Grow` may at a [`Pace`] (L6).
    gate: AtomicU8,
    pub(super) pace: Pace,
    /// The size of the reserve (L6).
    pub(super) reserve_bytes: AtomicU64,
    /// The size of keep lists, and of a cold segment that is being written (L6).
    pub(super) other_bytes: Figure,
    /// This and the next are what [`Space::count`] was told.
    messages: Figure,
    counted_to: Figure,
    /// A copy of `Books::most_bytes`.
    pub(super) most_segment_bytes: Figure,
    pub(crate) deleted: Deleted,
}

impl Space {
    pub(crate) fn open(
        segments: &Segments,
        config: Config,
        (epoch, identity): (u32, u64),
        list_bytes: u64,
    ) -> Result<Self> {
        let (storage, guard) = (&*segments.storage, pin());
        let sizes =
            segments.all(&guard).iter().filter(|it| !is_cold(it.number)).map(|it| it.size());
        let books = Books {
            largest_bytes: sizes.max().unwrap_or(0).into(),
            list_bytes,
            most_bytes: most_segment_bytes(storage.capacity(), Self::log_bytes(segments)),
            ..Books::default()
        };
        let maker = Maker { epoch, identity, purpose: config.purpose() };
        let failed = |error| storage.error("open", reserve::FILE_NAME, error);
        let reserve = reserve::open(storage).map_err(failed)?;
        Ok(Self {
            sizes: Sizes { config, creation_bytes: storage.creation_bytes() },
            gate: AtomicU8::new(0),
            pace: Pace::new(),
            reserve_bytes: AtomicU64::new(reserve.size().map_err(failed)?),
            other_bytes: list_bytes.into(),
            messages: 0.into(),
            counted_to: 0.into(),
            most_segment_bytes: books.most_bytes.into(),
            owned: Mutex::new(Owned::new(reserve, config, maker, books)),
            deleted: Deleted::new(config.purpose()),
        })
    }

    pub(crate) fn lock<'a>(&'a self, segments: &'a Segments) -> Allocator<'a> {
        Allocator::new(self, segments, self.owned.lock())
    }

    /// Whether `demand` may be allocated now.
    #[inline]
    pub(crate) fn admits(&self, demand: Demand) -> bool {
        let gate = self.gate.load(SeqCst);
        gate <= 2 * demand.class as u8 || gate == 1 && self.pace.take(demand.bytes)
    }

    /// Whether there is room for `class`. For `Grow` there is none while the log lives on its reserve.
    #[inline]
    pub(crate) fn allows(&self, class: SpaceClass) -> bool {
        self.gate.load(SeqCst) / 2 <= class as u8
    }

    pub(super) fn set_gate(&self, class: SpaceClass, is_slowed: bool) {
        self.gate.store((2 * class as u8).max(is_slowed.into()), SeqCst);
    }

    /// Sleeps for a millisecond or so, if writers are being slowed.
    pub(crate) fn await_pace(&self) {
        self.pace.wait();
    }

    /// Says that of the messages before `position`, at most `messages` are held.
    pub(crate) fn count(&self, messages: u64, position: Position) {
        self.messages.store(messages, SeqCst);
        self.counted_to.store(position.0, SeqCst);
    }

    /// What the states of the counted messages may take, and the size of the segments past the count.
    pub(super) fn counted(&self, segments: &Segments) -> (u64, u64) {
        // In this order, since a later count holds for an earlier position too.
        let position = Position(self.counted_to.load(SeqCst));
        (self.messages.load(SeqCst) * STATE_BYTES, segments.bytes_from(position))
    }

    /// How much of the log the survey may leave for later, in the hope that it dies unread. That is too little to
    /// slow writers down, and too little of the disk for its uncounted messages to matter to the reserve.
    pub(crate) fn patience_bytes(&self) -> u64 {
        let Config { segment_bytes, max_disk_bytes, .. } = self.sizes.config;
        let room_bytes = max_disk_bytes.map_or(u64::MAX, |limit| limit / 64);
        (most_lag_bytes(segment_bytes.into()) / 8)
            .min(room_bytes)
            .min(self.most_segment_bytes.load(SeqCst))
    }

    /// The size of the directory's files.
    pub(crate) fn file_bytes(&self, segments: &Segments) -> u64 {
        let rest_bytes = self.reserve_bytes.load(SeqCst) + self.other_bytes.load(SeqCst);
        FIXED_BYTES + rest_bytes + self.deleted.pool.bytes() + Self::log_bytes(segments)
    }

    /// What counts against `max_disk_bytes`.
    pub(super) fn disk_bytes(&self, segments: &Segments) -> u64 {
        self.file_bytes(segments) + self.deleted.bytes()
    }

    /// The same without the pool, which is given up first.
    pub(super) fn used_bytes(&self, segments: &Segments) -> u64 {
        self.disk_bytes(segments).saturating_sub(self.deleted.pool.bytes())
    }

    /// Whether room is worth winning at a higher cost than usual.
    pub(crate) fn is_short(&self, segments: &Segments) -> bool {
        let is_near = |limit| self.used_bytes(segments) > limit - limit / 8;
        !self.allows(SpaceClass::Grow) || self.sizes.config.max_disk_bytes.is_some_and(is_near)
    }

    /// Has every segment lend its payloads, or copy them, as the pinned bytes now call for.
    pub(crate) fn choose_lending(&self, segments: &Segments) {
        let copies = self.is_much_pinned();
        for segment in
            segments.all(&pin()).iter().filter(|it| it.copies_payloads.load(SeqCst) != copies)
        {
            segment.copies_payloads.store(copies, SeqCst);
        }
    }

    /// Whether payloads pin so much that further ones are better copied.
    pub(super) fn is_much_pinned(&self) -> bool {
        let most_bytes = self.sizes.config.max_disk_bytes.map_or(64 << 20, |limit| limit / 16);
        self.deleted.pinned_bytes() > most_bytes
            || self.deleted.pinned_segments() >= MOST_PINNED_SEGMENTS
    }

    /// The size of all segments, in whole blocks.
    pub(super) fn log_bytes(segments: &Segments) -> u64 {
        let guard = pin();
        segments
            .all(&guard)
            .iter()
            .map(|it| u64::from(it.size()).next_multiple_of(BLOCK_BYTES))
            .sum()
    }
}
