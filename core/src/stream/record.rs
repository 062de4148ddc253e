//! The records that streams write to the log. `docs/streams.md` has the layouts.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::{StreamSettings, StreamSpec};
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

/// The flag of a copy that compaction made. It never stands in for an original that was lost.
const COPY: u8 = 1;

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

/// Everything that can be said of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamRecord<'a> {
    Event {
        id: EventId,
        time: Millis,
        payload: &'a [u8],
        is_copy: bool,
    },
    Declared {
        name: &'a str,
        max_bytes: u64,
        max_age_ms: u64,
    },
    Dropped,
    /// Every event up to and including this one is gone.
    Trimmed(EventId),
    Committed {
        name: &'a str,
        id: EventId,
        version: u64,
        is_copy: bool,
    },
    Forgotten {
        name: &'a str,
    },
}

impl<'a> StreamRecord<'a> {
    pub(super) fn declaring(spec: &'a StreamSpec) -> Self {
        let StreamSettings { name, max_bytes, max_age } = spec.settings();
        let (max_bytes, max_age_ms) = (max_bytes.unwrap_or(0), max_age.map_or(0, span_ms));
        Self::Declared { name, max_bytes, max_age_ms }
    }
}

/// The spec that the fields of a declaration stand for.
pub(super) fn spec(name: &str, max_bytes: u64, max_age_ms: u64) -> StreamSpec {
    StreamSpec(StreamSettings {
        name: name.to_owned(),
        max_bytes: (max_bytes != 0).then_some(max_bytes),
        max_age: (max_age_ms != 0).then(|| Duration::from_millis(max_age_ms)),
    })
}

/// A change with the number of its stream.
pub(super) struct Addressed<'a>(pub(super) u32, pub(super) StreamRecord<'a>);

impl Encode for Addressed<'_> {
    #[inline]
    fn tag(&self) -> (u8, u8, u32) {
        let (kind, is_copy) = match self.1 {
            StreamRecord::Event { is_copy, .. } => (EVENT, is_copy),
            StreamRecord::Declared { .. } => (DECLARED, false),
            StreamRecord::Dropped => (DROPPED, false),
            StreamRecord::Trimmed(_) => (TRIMMED, false),
            StreamRecord::Committed { is_copy, .. } => (COMMITTED, is_copy),
            StreamRecord::Forgotten { .. } => (FORGOTTEN, false),
        };
        (kind, if is_copy { COPY } else { 0 }, self.0)
    }

    #[inline]
    fn body_bytes(&self) -> usize {
        match self.1 {
            StreamRecord::Event { payload, .. } => 16 + payload.len(),
            StreamRecord::Declared { name, .. } => 16 + name.len(),
            StreamRecord::Dropped => 0,
            StreamRecord::Trimmed(_) => 12,
            StreamRecord::Committed { name, .. } => 20 + name.len(),
            StreamRecord::Forgotten { name } => name.len(),
        }
    }

    #[inline]
    fn encode(&self, mut body: &mut [u8]) {
        let rest = match self.1 {
            StreamRecord::Event { id, time, payload, .. } => {
                let stamp = u128::from(id.seq) | u128::from(time.0) << SEQ_BITS;
                body.put_u128_le(stamp | u128::from(id.epoch) << 96);
                payload
            }
            StreamRecord::Declared { name, max_bytes, max_age_ms } => {
                body.put_u64_le(max_bytes);
                body.put_u64_le(max_age_ms);
                name.as_bytes()
            }
            StreamRecord::Dropped => &[],
            StreamRecord::Trimmed(id) => {
                put_id(id, &mut body);
                &[]
            }
            StreamRecord::Committed { name, id, version, .. } => {
                put_id(id, &mut body);
                body.put_u64_le(version);
                name.as_bytes()
            }
            StreamRecord::Forgotten { name } => name.as_bytes(),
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
        (EVENT, 0 | COPY) => {
            let stamp = body.try_get_u128_le().ok()?;
            let id = EventId { seq: stamp as u64 & LAST_SEQ, epoch: (stamp >> 96) as u32 };
            let time = Millis((stamp >> SEQ_BITS) as u64 & Millis::NEVER.0);
            return (id.seq != 0).then_some(StreamRecord::Event {
                id,
                time,
                payload: body,
                is_copy,
            });
        }
        (DECLARED, 0) => {
            let (max_bytes, max_age_ms) = (number(body)?, number(body)?);
            let name = name(body)?;
            spec(name, max_bytes, max_age_ms).check().ok()?;
            StreamRecord::Declared { name, max_bytes, max_age_ms }
        }
        (DROPPED, 0) => StreamRecord::Dropped,
        (TRIMMED, 0) => StreamRecord::Trimmed(id(body)?),
        (COMMITTED, 0 | COPY) => {
            let (id, version) = (id(body)?, number(body).filter(|&count| count < 1 << 63)?);
            StreamRecord::Committed { id, version, name: name(body)?, is_copy }
        }
        (FORGOTTEN, 0) => StreamRecord::Forgotten { name: name(body)? },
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
