//! A queue's records as compaction sees them: their keys, and their copies.

use super::fields::seq;
use super::message::{self, MessageCopy};
use super::{CHANGED, COUNTED, DECLARED, Decoded, Event, LEASED, QueueRecord, WINDOW, decode};
use crate::log::{ColdWriter, Position, Record, framed};
use crate::queue::rules::{Seq, State};
use crate::reclaim::{Family, Keys, Need};

/// The key of a dedupe window is its end in these units.
pub(crate) const WINDOW_KEY_MS: u64 = 16;
/// By how much the body of a state is longer than that of the lease it stands for.
const LEASE_TO_STATE_BYTES: usize = 25;

/// A message's number is the start of the body, which the record's guard covers.
#[inline(always)]
pub(crate) fn need(record: &Record<'_>) -> Need {
    let keys = |family, count, more_bytes| {
        let bytes = framed(record.body().len() + more_bytes) as u32;
        seq(&mut record.body())
            .map(|first| Need::While(Keys { family, first: first.0, count, bytes }))
    };
    let need = match record.kind() {
        message::KIND => {
            keys(Family::Numbered, 1, if record.flags() & message::HAS_EPOCH == 0 { 4 } else { 0 })
        }
        CHANGED => keys(Family::State, 1, 0),
        LEASED => {
            let count = record.body().get(14).filter(|count| (1..=64).contains(*count));
            count.and_then(|&count| keys(Family::State, count.into(), LEASE_TO_STATE_BYTES))
        }
        WINDOW => match decode(record).filter(|_| record.is_intact()) {
            Some(Decoded::Event(Event::Window { until, .. })) => {
                Some(Need::keyed(Family::Timed, until.0 / WINDOW_KEY_MS, record))
            }
            _ => None,
        },
        DECLARED | COUNTED => Some(Need::placed(record)),
        _ => Some(Need::Never),
    };
    need.unwrap_or(Need::Unknown)
}

/// The version of the state that a record gives its messages. A damaged one outranks all, and so is found.
pub(crate) fn version(record: &Record<'_>) -> u64 {
    match decode(record).filter(|_| record.is_intact()) {
        Some(Decoded::Event(Event::Changed { state, .. })) => state.version,
        Some(_) => 1,
        None => u64::MAX,
    }
}

/// Copies a record that takes its epoch from its segment, as one that names it. `None` for any other.
pub(crate) fn copy(record: &Record<'_>, key: u64, cold: &mut ColdWriter<'_>) -> Option<Position> {
    match matches!(record.kind(), message::KIND | LEASED).then(|| decode(record))?? {
        Decoded::Message(stored) => Some(cold.add(&MessageCopy(record.subject(), stored))),
        Decoded::Event(Event::Leased { deadline, consumer, .. }) => {
            let consumer = (!consumer.is_empty()).then(|| consumer.into());
            let state = &State::first_lease(record.epoch(), deadline, consumer);
            Some(cold.add(&QueueRecord(record.subject(), Event::Changed { seq: Seq(key), state })))
        }
        Decoded::Event(_) => None,
    }
}
