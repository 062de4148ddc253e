//! The inventory's part of a keep list. `docs/format.md` has the layout.

use bytes::{Buf, BufMut};

use super::inventory::{Inventory, Share};
use super::keys::{Family, KeySet, Page};
use crate::log::{Position, is_cold};

/// The most pages that one run stands for, so that few bytes cannot claim much memory.
const RUN_PAGES: usize = 127;
/// Above every key's page.
const PAGE_LIMIT: u64 = 1 << 54;
/// Above what the copies of any share take.
const BYTES_LIMIT: u64 = 1 << 40;

impl Inventory {
    /// The shares of the segments that are cold or before `head`.
    pub(super) fn encode(&self, head: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (subject, share) in
            self.shares().filter(|it| it.1.segment < head || is_cold(it.1.segment))
        {
            let segment =
                (share.segment & !Position::COLD) << 1 | u64::from(is_cold(share.segment));
            let class = u64::from(share.size_class) << 2 | share.family as u64;
            for field in [subject.into(), segment, class, share.bytes] {
                put(&mut bytes, field);
            }
            put_keys(&mut bytes, &share.keys);
        }
        bytes
    }

    /// `None` if `bytes` are malformed, or name a segment that is not among the sorted `segments`.
    pub(crate) fn decode(mut bytes: &[u8], segments: &[u64]) -> Option<Self> {
        let (mut this, bytes) = (Self::default(), &mut bytes);
        while !bytes.is_empty() {
            let (subject, segment) = (get(bytes)?.try_into().ok()?, get(bytes)?);
            let segment = segment >> 1 | if segment & 1 == 0 { 0 } else { Position::COLD };
            segments.binary_search(&segment).ok()?;
            let class = u8::try_from(get(bytes)?).ok()?;
            let (family, size_class) = (Family::ALL[usize::from(class & 3)], class >> 2);
            let share_bytes = get(bytes).filter(|count| (1..BYTES_LIMIT).contains(count))?;
            let keys = get_keys(bytes).filter(|keys| !keys.is_empty())?;
            this.add(subject, Share { segment, family, size_class, bytes: share_bytes, keys });
        }
        Some(this)
    }
}

/// Runs of equal pages, each a count, a flag, a distance and bits; and then a zero.
fn put_keys(bytes: &mut Vec<u8>, keys: &KeySet) {
    let runs = keys.pages().chunk_by(|a, b| a.number + 1 == b.number && a.bits == b.bits);
    let mut next = 0;
    for run in runs.flat_map(|run| run.chunks(RUN_PAGES)) {
        let Page { number, bits } = run[0];
        // Scattered keys are mostly alone in their page.
        let is_single = bits.is_power_of_two();
        put(bytes, (run.len() as u64) << 1 | u64::from(is_single));
        put(bytes, number - next);
        if is_single {
            bytes.put_u8(bits.ilog2() as u8)
        } else {
            bytes.put_u64_le(bits)
        }
        next = number + run.len() as u64;
    }
    put(bytes, 0);
}

fn get_keys(bytes: &mut &[u8]) -> Option<KeySet> {
    let (mut pages, mut next) = (Vec::new(), 0_u64);
    while let run @ 1.. = u8::try_from(get(bytes)?).ok()? {
        let first = next.checked_add(get(bytes)?).filter(|&first| first < PAGE_LIMIT)?;
        let bits = match run & 1 {
            0 => bytes.try_get_u64_le().ok()?,
            _ => 1_u64.checked_shl(bytes.try_get_u8().ok()?.into())?,
        };
        next = Some(first + u64::from(run >> 1)).filter(|&end| end <= PAGE_LIMIT)?;
        pages.extend((first..next).map(|number| Page { number, bits }));
    }
    Some(KeySet::of(pages))
}

fn put(bytes: &mut Vec<u8>, number: u64) {
    // Writing to a `Vec` cannot fail.
    let _ = leb128::write::unsigned(bytes, number);
}

fn get(bytes: &mut &[u8]) -> Option<u64> {
    leb128::read::unsigned(bytes).ok()
}

/// Checks that shares which parse survive being written back, and says whether they did parse.
#[cfg(any(test, feature = "testing"))]
pub(crate) fn check_round_trip(bytes: &[u8]) -> bool {
    let segments = [1, 2, 3, Position::COLD | 1];
    let Some(read) = Inventory::decode(bytes, &segments) else { return false };
    let is_too_large = read.shares().any(|(_, share)| share.bytes >= BYTES_LIMIT);
    let again = Inventory::decode(&read.encode(4), &segments);
    assert!(is_too_large || again.is_some_and(|again| again.shares().eq(read.shares())));
    true
}
