//! What the table knows of one message.

use std::sync::Arc;

use super::groups::GroupName;
use crate::clock::Millis;
use crate::collections::{Hashed, Id};
use crate::log::Position;
use crate::queue::rules::{Phase, Size, State};

/// A copy of an entry, as calls read it.
pub(crate) struct Entry<Note = Arc<str>> {
    pub(crate) position: Position,
    pub(crate) size: Size,
    pub(crate) state: State<Note>,
    /// Whether it waits for the sync of its enqueue. Until then it is in no index, and has no timer.
    pub(crate) is_hidden: bool,
}

/// A message that comes to the table. The log has its `state`.
pub(crate) struct NewEntry<'a> {
    pub(crate) entry: Entry<&'a str>,
    pub(crate) priority: u8,
    pub(crate) group: Option<GroupName<'a>>,
    pub(crate) tenant: Option<Hashed<'a>>,
    /// Its dedupe key, and the epoch of its id.
    pub(crate) key: Option<(Hashed<'a>, u32)>,
}

/// An entry as a page holds it.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct PackedEntry {
    pub(super) position: Position,
    version: u64,
    delivery: u64,
    attempts: u32,
    payload_bytes: u32,
    pub(super) note: Option<Id>,
    pub(super) group: Option<Id>,
    pub(super) key: Option<Id>,
    pub(super) tenant: Option<Id>,
    at: ShortTime,
    expires_at: ShortTime,
    attribute_words: u16,
    pub(super) priority: u8,
    /// From the low end: 2 bits of the phase, the four flags below, and 2 bits that count the versions
    /// which the clock has made since the last record. The clock makes at most two in a row.
    flags: u8,
}

const _: () = assert!(size_of::<PackedEntry>() == 64);

/// A dead letter has no receipt, and there it says `State::is_outbound`.
const HAS_RECEIPT: u8 = 1 << 2;
const HOLDS_GROUP: u8 = 1 << 3;
const IS_HIDDEN: u8 = 1 << 4;
const HAS_ERROR: u8 = 1 << 5;
const UNLOGGED_SHIFT: u32 = 6;

#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
struct ShortTime {
    low: u32,
    high: u16,
}

impl ShortTime {
    #[inline(always)]
    fn new(time: Millis) -> Self {
        let time = time.min(Millis::NEVER).0;
        Self { low: time as u32, high: (time >> 32) as u16 }
    }

    #[inline(always)]
    fn get(self) -> Millis {
        Millis(u64::from(self.low) | u64::from(self.high) << 32)
    }
}

impl PackedEntry {
    /// It has no note, group, key or tenant yet.
    #[inline(always)]
    pub(super) fn new(entry: &Entry<&str>, priority: u8) -> Self {
        let mut this = Self {
            position: entry.position,
            version: 0,
            delivery: 0,
            attempts: 0,
            payload_bytes: entry.size.payload_bytes,
            note: None,
            group: None,
            key: None,
            tenant: None,
            at: ShortTime::default(),
            expires_at: ShortTime::default(),
            attribute_words: entry.size.attribute_words as u16,
            priority,
            flags: if entry.is_hidden { IS_HIDDEN } else { 0 },
        };
        this.set_state(&entry.state, true);
        this
    }

    /// Takes all of `state` but its note.
    #[inline(always)]
    pub(super) fn set_state<Note>(&mut self, state: &State<Note>, is_logged: bool) {
        let unlogged = if is_logged { 0 } else { state.version - self.logged_version() };
        debug_assert!(unlogged <= 2, "the clock can only make a message ready, and then dead");
        (self.version, self.delivery, self.attempts) =
            (state.version, state.delivery, state.attempts);
        (self.at, self.expires_at) = (ShortTime::new(state.at), ShortTime::new(state.expires_at));
        let third = if state.phase == Phase::Dead { state.is_outbound } else { state.has_receipt };
        self.flags = self.flags & IS_HIDDEN
            | state.phase as u8
            | if third { HAS_RECEIPT } else { 0 }
            | if state.has_error { HAS_ERROR } else { 0 }
            | if state.holds_group { HOLDS_GROUP } else { 0 }
            | (unlogged as u8) << UNLOGGED_SHIFT;
    }

    #[inline(always)]
    pub(super) fn unpack<Note>(&self, note: Option<Note>) -> Entry<Note> {
        let state = State {
            version: self.version,
            phase: self.phase(),
            at: self.at(),
            expires_at: self.expires_at.get(),
            attempts: self.attempts,
            delivery: self.delivery,
            has_receipt: self.flags & HAS_RECEIPT != 0 && self.phase() != Phase::Dead,
            has_error: self.has_error(),
            is_outbound: self.is_outbound(),
            holds_group: self.holds_group(),
            note,
        };
        Entry { position: self.position, size: self.size(), state, is_hidden: self.is_hidden() }
    }

    #[inline(always)]
    pub(super) fn phase(&self) -> Phase {
        match self.flags & 3 {
            0 => Phase::Ready,
            1 => Phase::Delayed,
            2 => Phase::Leased,
            _ => Phase::Dead,
        }
    }

    #[inline(always)]
    pub(super) fn at(&self) -> Millis {
        self.at.get()
    }

    /// See [`Phase::ends_at`].
    #[inline(always)]
    pub(super) fn phase_ends_at(&self) -> Millis {
        self.phase().ends_at(self.at(), self.expires_at.get())
    }

    #[inline(always)]
    pub(super) fn size(&self) -> Size {
        Size { payload_bytes: self.payload_bytes, attribute_words: self.attribute_words.into() }
    }

    #[inline(always)]
    pub(super) fn holds_group(&self) -> bool {
        self.flags & HOLDS_GROUP != 0
    }

    #[inline(always)]
    pub(super) fn has_error(&self) -> bool {
        self.flags & HAS_ERROR != 0
    }

    #[inline(always)]
    pub(super) fn is_outbound(&self) -> bool {
        self.phase() == Phase::Dead && self.flags & HAS_RECEIPT != 0
    }

    #[inline(always)]
    pub(super) fn is_hidden(&self) -> bool {
        self.flags & IS_HIDDEN != 0
    }

    pub(super) fn show(&mut self) {
        self.flags &= !IS_HIDDEN;
    }

    /// False if the clock has changed the state since its last record.
    #[inline(always)]
    pub(super) fn is_logged(&self) -> bool {
        self.flags >> UNLOGGED_SHIFT == 0
    }

    #[inline(always)]
    pub(super) fn logged_version(&self) -> u64 {
        self.version - u64::from(self.flags >> UNLOGGED_SHIFT)
    }
}
