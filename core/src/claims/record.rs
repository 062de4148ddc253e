//! The records of claims. `docs/inbox.md` has the layouts.

use bytes::{Buf, BufMut};

use super::key;
use crate::clock::Millis;
use crate::log::{Encode, Record};
use crate::reclaim::{Family, Need};

/// The subject of these records. Queues and streams are numbered from 1.
pub(crate) const SUBJECT: u32 = 0;

const CLAIMED: u8 = 48;
const PRUNED: u8 = 49;
/// The flag of a record that compaction wrote.
const COPY: u8 = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) enum ClaimRecord<'a> {
    Claimed {
        key: &'a str,
        time: Millis,
        is_copy: bool,
    },
    /// Of the claims earlier in the log, those made before this time are gone.
    Pruned {
        before: Millis,
    },
}

#[inline]
pub(crate) fn is_ours(kind: u8) -> bool {
    matches!(kind, CLAIMED | PRUNED)
}

/// The key of a claim is its time.
pub(crate) fn need(record: &Record<'_>) -> Need {
    match decode(record).filter(|_| record.is_intact()) {
        Some(ClaimRecord::Claimed { time, .. }) => Need::keyed(Family::Timed, time.0, record),
        Some(ClaimRecord::Pruned { .. }) => Need::Never,
        None => Need::Unknown,
    }
}

/// `None` if the record is of another kind, or is malformed.
#[inline]
pub(crate) fn decode<'a>(record: &Record<'a>) -> Option<ClaimRecord<'a>> {
    let is_ours = is_ours(record.kind()) && record.subject() == SUBJECT;
    is_ours.then(|| decode_body(record.kind(), record.flags(), record.body()))?
}

pub(crate) fn decode_body(kind: u8, flags: u8, mut body: &[u8]) -> Option<ClaimRecord<'_>> {
    let time = Some(Millis(body.try_get_u64_le().ok()?)).filter(|&time| time < Millis::NEVER)?;
    match (kind, flags) {
        (CLAIMED, 0 | COPY) => {
            let key = str::from_utf8(body).ok().filter(|text| key::is_key(text))?;
            Some(ClaimRecord::Claimed { key, time, is_copy: flags == COPY })
        }
        (PRUNED, 0) if body.is_empty() => Some(ClaimRecord::Pruned { before: time }),
        _ => None,
    }
}

impl ClaimRecord<'_> {
    fn fields(&self) -> (Millis, &str) {
        match *self {
            Self::Claimed { key, time, .. } => (time, key),
            Self::Pruned { before } => (before, ""),
        }
    }
}

impl Encode for ClaimRecord<'_> {
    fn tag(&self) -> (u8, u8, u32) {
        match *self {
            Self::Claimed { is_copy, .. } => (CLAIMED, if is_copy { COPY } else { 0 }, SUBJECT),
            Self::Pruned { .. } => (PRUNED, 0, SUBJECT),
        }
    }

    fn body_bytes(&self) -> usize {
        8 + self.fields().1.len()
    }

    fn encode(&self, mut body: &mut [u8]) {
        let (time, key) = self.fields();
        body.put_u64_le(time.0);
        body.put_slice(key.as_bytes());
    }
}
