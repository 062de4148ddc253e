//! The records that streams write to the log. `docs/streams.md` has the layouts.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::spec::DEDUPE_WINDOW;
use super::{EventParts, StreamSettings, StreamSpec};
use crate::clock::{Millis, span_ms};
use crate::limits;
use crate::log::{Encode, Record};
use crate::reclaim::{Family, Need};

const EVENT: u8 = 32;
const DECLARED: u8 = 33;
const DROPPED: u8 = 34;
const TRIMMED: u8 = 35;
const COMMITTED: u8 = 36;
const FORGOTTEN: u8 = 37;
const RELIED_ON: u8 = 38;

/// The flag of a copy that compaction made. It never stands in for an original that was lost.
const COPY: u8 = 1;
/// This and the next are flags of an event, for the fields that follow its stamp.
const HAS_WALL_TIME: u8 = 2;
const HAS_ATTRIBUTES: u8 = 4;
/// The flag of a declaration whose dedupe window is not the default.
const HAS_WINDOW: u8 = 2;

const SEQ_BITS: u32 = 54;
/// Ten million appends a second would take 57 years to reach it.
pub(super) const LAST_SEQ: u64 = (1 << SEQ_BITS) - 1;

/// Names an event for good, where its sequence alone may be given out again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct EventId {
    pub(super) seq: u64,
    /// 0 if it is not known.
    pub(super) epoch: u32,
}

/// An event, as its record has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoredEvent<'a> {
    pub(super) id: EventId,
    /// On the timeline, by which it ages.
    pub(super) time: Millis,
    /// What readers see. It is stored only where it differs, after a step of the wall clock.
    pub(super) wall_time: Millis,
    pub(super) attributes: &'a [u8],
    pub(super) payload: &'a [u8],
    pub(super) is_copy: bool,
}

impl<'a> StoredEvent<'a> {
    #[inline(always)]
    pub(super) fn read(record: &Record<'a>) -> Option<Self> {
        is_event(record.kind()).then(|| Self::decode(record.flags(), record.body()))?
    }

    #[inline(always)]
    fn decode(flags: u8, mut body: &'a [u8]) -> Option<Self> {
        let stamp = body.try_get_u128_le().ok()?;
        let id = EventId { seq: stamp as u64 & LAST_SEQ, epoch: (stamp >> 96) as u32 };
        let time = Millis((stamp >> SEQ_BITS) as u64 & Millis::NEVER.0);
        let wall_time = if flags & HAS_WALL_TIME == 0 { time } else { wall_time(&mut body)? };
        let length = if flags & HAS_ATTRIBUTES == 0 { 0 } else { body.try_get_u32_le().ok()? };
        let (attributes, payload) = body.split_at_checked(length as usize)?;
        let event = Self { id, time, wall_time, attributes, payload, is_copy: flags & COPY != 0 };
        (id.seq != 0 && flags == event.flags()).then_some(event)
    }

    #[inline]
    pub(super) fn dedupe_key(&self) -> Option<&'a str> {
        EventParts { payload: self.payload, attributes: self.attributes }.dedupe_key()
    }

    #[inline(always)]
    fn flags(&self) -> u8 {
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        flag(self.is_copy, COPY)
            | flag(self.wall_time != self.time, HAS_WALL_TIME)
            | flag(!self.attributes.is_empty(), HAS_ATTRIBUTES)
    }

    #[inline(always)]
    pub(super) fn body_bytes(&self) -> usize {
        let attribute_bytes =
            if self.attributes.is_empty() { 0 } else { 4 + self.attributes.len() };
        16 + 8 * usize::from(self.wall_time != self.time) + attribute_bytes + self.payload.len()
    }

    /// Writes all that precedes the payload.
    #[inline(always)]
    fn encode_head(&self, body: &mut &mut [u8]) {
        let stamp = u128::from(self.id.seq) | u128::from(self.time.0) << SEQ_BITS;
        body.put_u128_le(stamp | u128::from(self.id.epoch) << 96);
        if self.wall_time != self.time {
            body.put_u64_le(self.wall_time.0);
        }
        if !self.attributes.is_empty() {
            body.put_u32_le(self.attributes.len() as u32);
            body.put_slice(self.attributes);
        }
    }
}

/// Everything that can be said of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamRecord<'a> {
    Event(StoredEvent<'a>),
    Declared {
        name: &'a str,
        max_bytes: u64,
        max_age_ms: u64,
        /// 0 for the default.
        window_ms: u64,
    },
    Dropped,
    /// Every event up to and including this one is gone.
    Trimmed {
        id: EventId,
        /// That of the newest event, which may be gone too. Format 1 has none, and reads as 0.
        wall_time: Millis,
    },
    Committed {
        name: &'a str,
        id: EventId,
        version: u64,
        is_copy: bool,
    },
    Forgotten {
        name: &'a str,
    },
    /// A transaction took an append for a duplicate of this event, and must not outlive it.
    ReliedOn {
        seq: u64,
    },
}

impl<'a> StreamRecord<'a> {
    pub(super) fn declaring(spec: &'a StreamSpec) -> Self {
        let StreamSettings { name, max_bytes, max_age, dedupe_window } = spec.settings();
        let (max_bytes, max_age_ms) = (max_bytes.unwrap_or(0), max_age.map_or(0, span_ms));
        let window_ms = if *dedupe_window == DEDUPE_WINDOW { 0 } else { span_ms(*dedupe_window) };
        Self::Declared { name, max_bytes, max_age_ms, window_ms }
    }
}

/// The spec that the fields of a declaration stand for.
pub(super) fn spec(name: &str, max_bytes: u64, max_age_ms: u64, window_ms: u64) -> StreamSpec {
    StreamSpec(StreamSettings {
        name: name.to_owned(),
        max_bytes: (max_bytes != 0).then_some(max_bytes),
        max_age: (max_age_ms != 0).then(|| Duration::from_millis(max_age_ms)),
        dedupe_window: if window_ms == 0 {
            DEDUPE_WINDOW
        } else {
            Duration::from_millis(window_ms)
        },
    })
}

/// A change with the number of its stream.
pub(super) struct Addressed<'a>(pub(super) u32, pub(super) StreamRecord<'a>);

impl Encode for Addressed<'_> {
    #[inline]
    fn tag(&self) -> (u8, u8, u32) {
        let (kind, is_copy) = match self.1 {
            StreamRecord::Event(event) => return (EVENT, event.flags(), self.0),
            StreamRecord::Declared { window_ms: 1.., .. } => return (DECLARED, HAS_WINDOW, self.0),
            StreamRecord::Declared { .. } => (DECLARED, false),
            StreamRecord::Dropped => (DROPPED, false),
            StreamRecord::Trimmed { .. } => (TRIMMED, false),
            StreamRecord::Committed { is_copy, .. } => (COMMITTED, is_copy),
            StreamRecord::Forgotten { .. } => (FORGOTTEN, false),
            StreamRecord::ReliedOn { .. } => (RELIED_ON, false),
        };
        (kind, if is_copy { COPY } else { 0 }, self.0)
    }

    #[inline]
    fn body_bytes(&self) -> usize {
        match self.1 {
            StreamRecord::Event(event) => event.body_bytes(),
            StreamRecord::Declared { name, window_ms, .. } => {
                16 + 8 * usize::from(window_ms != 0) + name.len()
            }
            StreamRecord::Dropped => 0,
            StreamRecord::Trimmed { wall_time, .. } => 12 + 8 * usize::from(wall_time.0 != 0),
            StreamRecord::Committed { name, .. } => 20 + name.len(),
            StreamRecord::Forgotten { name } => name.len(),
            StreamRecord::ReliedOn { .. } => 8,
        }
    }

    #[inline]
    fn encode(&self, mut body: &mut [u8]) {
        let rest = match self.1 {
            StreamRecord::Event(event) => {
                event.encode_head(&mut body);
                event.payload
            }
            StreamRecord::Declared { name, max_bytes, max_age_ms, window_ms } => {
                body.put_u64_le(max_bytes);
                body.put_u64_le(max_age_ms);
                if window_ms != 0 {
                    body.put_u64_le(window_ms);
                }
                name.as_bytes()
            }
            StreamRecord::Dropped => &[],
            StreamRecord::Trimmed { id, wall_time } => {
                put_id(id, &mut body);
                if wall_time.0 != 0 {
                    body.put_u64_le(wall_time.0);
                }
                &[]
            }
            StreamRecord::Committed { name, id, version, .. } => {
                put_id(id, &mut body);
                body.put_u64_le(version);
                name.as_bytes()
            }
            StreamRecord::Forgotten { name } => name.as_bytes(),
            StreamRecord::ReliedOn { seq } => {
                body.put_u64_le(seq);
                &[]
            }
        };
        body.copy_from_slice(rest);
    }
}

/// Whether a kind is in the range that belongs to streams.
#[inline]
pub(crate) fn is_ours(kind: u8) -> bool {
    (32..48).contains(&kind)
}

pub(crate) fn is_event(kind: u8) -> bool {
    kind == EVENT
}

/// An event's number is at the start of the body, which the record's guard covers.
#[inline]
pub(crate) fn need(record: &Record<'_>) -> Need {
    match record.kind() {
        EVENT => number(&mut record.body())
            .map_or(Need::Unknown, |stamp| Need::keyed(Family::Numbered, stamp & LAST_SEQ, record)),
        DECLARED | TRIMMED | COMMITTED => Need::placed(record),
        _ => Need::Never,
    }
}

/// `None` if the record is of no known kind, or is malformed.
#[inline]
pub(crate) fn decode<'a>(record: &Record<'a>) -> Option<StreamRecord<'a>> {
    decode_body(record.kind(), record.flags(), record.body())
}

#[inline]
pub(crate) fn decode_body(kind: u8, flags: u8, mut body: &[u8]) -> Option<StreamRecord<'_>> {
    let (body, is_copy) = (&mut body, flags == COPY);
    let change = match (kind, flags) {
        (EVENT, _) => return StoredEvent::decode(flags, body).map(StreamRecord::Event),
        (DECLARED, 0 | HAS_WINDOW) => {
            let (max_bytes, max_age_ms) = (number(body)?, number(body)?);
            let window_ms = if flags == 0 { 0 } else { number(body).filter(|&ms| ms != 0)? };
            let name = name(body)?;
            spec(name, max_bytes, max_age_ms, window_ms).check().ok()?;
            StreamRecord::Declared { name, max_bytes, max_age_ms, window_ms }
        }
        (DROPPED, 0) => StreamRecord::Dropped,
        (TRIMMED, 0) => {
            let (id, is_timed) = (id(body)?, !body.is_empty());
            let time =
                if is_timed { wall_time(body).filter(|time| time.0 != 0)? } else { Millis(0) };
            StreamRecord::Trimmed { id, wall_time: time }
        }
        (COMMITTED, 0 | COPY) => {
            let (id, version) = (id(body)?, number(body).filter(|&count| count < 1 << 63)?);
            StreamRecord::Committed { id, version, name: name(body)?, is_copy }
        }
        (FORGOTTEN, 0) => StreamRecord::Forgotten { name: name(body)? },
        (RELIED_ON, 0) => StreamRecord::ReliedOn { seq: number(body)? },
        _ => return None,
    };
    body.is_empty().then_some(change)
}

fn put_id(id: EventId, body: &mut &mut [u8]) {
    body.put_u64_le(id.seq);
    body.put_u32_le(id.epoch);
}

fn id(body: &mut &[u8]) -> Option<EventId> {
    let seq = number(body).filter(|&seq| seq <= LAST_SEQ)?;
    Some(EventId { seq, epoch: body.try_get_u32_le().ok()? })
}

fn number(body: &mut &[u8]) -> Option<u64> {
    body.try_get_u64_le().ok()
}

#[inline]
fn wall_time(body: &mut &[u8]) -> Option<Millis> {
    number(body).map(Millis).filter(|&time| time <= Millis::NEVER)
}

fn name<'a>(body: &mut &'a [u8]) -> Option<&'a str> {
    let name = str::from_utf8(std::mem::take(body)).ok()?;
    (1..=limits::LABEL_BYTES).contains(&name.len()).then_some(name)
}

/// The version of a name's first commit. Its high half is random, so that after a name has been
/// forgotten, no new commit looks like the successor of an old one.
pub(super) fn first_version() -> u64 {
    fastrand::u64(..1 << 30) << 32 | 1
}

pub(super) fn is_first_version(version: u64) -> bool {
    version as u32 == 1
}

/// Whether `version` is of an earlier commit than `other`, with the name not forgotten in between.
pub(super) fn precedes(version: u64, other: u64) -> bool {
    version >> 32 == other >> 32 && version < other
}
