//! The records that queues write to the log. `docs/format.md` has the layouts.

mod fields;
#[cfg(feature = "testing")]
pub(crate) mod fuzz;
mod keep;
mod message;
mod rules;
mod state;
pub(crate) mod summary;

use bytes::{Buf, BufMut};

use crate::clock::Millis;
use crate::log::{Encode, Mark, Record, STATE_BYTES, framed};
use crate::queue::rules::{Rules, Seq, State};
use fields::{number, rest, seq, time};
pub(crate) use keep::{WINDOW_KEY_MS, copy, need, version};
pub(crate) use message::{KIND as MESSAGE, NewMessage, Stored, is_plain, message_bytes};
pub(crate) use rules::SCHEDULES_QUEUE;
use rules::{decode_rules, encode_rules, rules_bytes};
pub(crate) use state::read_state;
use state::{decode_state, encode_state};

const REMOVED: u8 = 17;
const LEASED: u8 = 18;
const CHANGED: u8 = 19;
const DECLARED: u8 = 20;
const DROPPED: u8 = 21;
const PURGED: u8 = 22;
const WINDOW: u8 = 23;
const DISCARDED: u8 = 24;
const RELIED_ON: u8 = 25;
const COUNTED: u8 = 26;

/// The most messages that one record may remove or lease.
pub(crate) const MAX_RUN: usize = 64;
/// The longest note with which a state fits into what its message is charged, beside a copy's growth.
pub(crate) const NOTE_BYTES: usize = 23;
const _: () = assert!(framed(41 + NOTE_BYTES) + framed(0) == STATE_BYTES as usize);

/// Everything that can be said of a queue but a message. `R` and `S` differ in a [`ReadEvent`].
#[derive(Debug)]
pub(crate) enum Event<'a, R = &'a Rules, S = &'a State> {
    /// Consecutive messages are gone for good.
    Removed {
        first: Seq,
        count: usize,
    },
    /// Consecutive messages went out for the first time, in the epoch of the segment.
    Leased {
        first: Seq,
        count: usize,
        deadline: Millis,
        consumer: &'a str,
    },
    Changed {
        seq: Seq,
        state: S,
    },
    Declared {
        rules: R,
        next_seq: Seq,
        discarded: u64,
    },
    Dropped,
    /// Every message and window below a number is gone.
    Purged {
        below: Seq,
    },
    /// The key of an acknowledged message stays taken.
    Window {
        seq: Seq,
        epoch: u32,
        until: Millis,
        key: &'a str,
    },
    /// The batch left an enqueue out as a duplicate of this message, which may not have been synced.
    ReliedOn {
        seq: Seq,
    },
    /// How many messages the queue has discarded so far.
    Discarded {
        total: u64,
    },
    Counted(Counts),
}

/// What replay would otherwise learn only from records that compaction drops. Each only rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Counts {
    pub(crate) next_seq: Seq,
    pub(crate) discarded: u64,
    pub(crate) purged_below: Seq,
}

/// An event with the number of its queue.
pub(crate) struct QueueRecord<'a>(pub(crate) u32, pub(crate) Event<'a>);

impl Encode for QueueRecord<'_> {
    #[inline(always)]
    fn tag(&self) -> (u8, u8, u32) {
        let kind = match self.1 {
            Event::Removed { .. } => REMOVED,
            Event::Leased { .. } => LEASED,
            Event::Changed { .. } => CHANGED,
            Event::Declared { .. } => DECLARED,
            Event::Dropped => DROPPED,
            Event::Purged { .. } => PURGED,
            Event::Window { .. } => WINDOW,
            Event::Discarded { .. } => DISCARDED,
            Event::ReliedOn { .. } => RELIED_ON,
            Event::Counted(_) => COUNTED,
        };
        (kind, 0, self.0)
    }

    #[inline(always)]
    fn body_bytes(&self) -> usize {
        match self.1 {
            Event::Removed { .. } => 16,
            Event::Leased { consumer, .. } => 16 + consumer.len(),
            Event::Changed { state, .. } => 41 + state.note.as_deref().map_or(0, str::len),
            Event::Declared { rules, .. } => 16 + rules_bytes(rules),
            Event::Dropped => 0,
            Event::Purged { .. } | Event::Discarded { .. } | Event::ReliedOn { .. } => 8,
            Event::Window { key, .. } => 20 + key.len(),
            Event::Counted(_) => 24,
        }
    }

    /// It says no less than [`need`] would.
    #[inline(always)]
    fn mark(&self) -> Mark {
        match self.1 {
            Event::Leased { first, count, .. } => Mark::Keys(first.0..first.plus(count).0),
            Event::Changed { seq, .. } => Mark::Keys(seq.0..seq.0 + 1),
            Event::Declared { .. } | Event::Window { .. } | Event::Counted(_) => Mark::Read,
            Event::Removed { .. }
            | Event::Dropped
            | Event::Purged { .. }
            | Event::Discarded { .. }
            | Event::ReliedOn { .. } => Mark::Never,
        }
    }

    #[inline(always)]
    fn encode(&self, mut body: &mut [u8]) {
        match self.1 {
            Event::Removed { first, count } => {
                body.put_u64_le(first.0);
                body.put_u64_le(count as u64);
            }
            Event::Leased { first, count, deadline, consumer } => {
                body.put_u64_le(first.0);
                body.put_u64_le(deadline.0 | (count as u64) << 48);
                if !consumer.is_empty() {
                    body.put_slice(consumer.as_bytes());
                }
            }
            Event::Changed { seq, state } => encode_state(seq, state, body),
            Event::Declared { rules, next_seq, discarded } => {
                body.put_u64_le(next_seq.0);
                body.put_u64_le(discarded);
                encode_rules(rules, body);
            }
            Event::Dropped => {}
            Event::Purged { below: Seq(number) }
            | Event::ReliedOn { seq: Seq(number) }
            | Event::Discarded { total: number } => {
                body.put_u64_le(number);
            }
            Event::Window { seq, epoch, until, key } => {
                body.put_u64_le(seq.0);
                body.put_u64_le(until.0);
                body.put_u32_le(epoch);
                body.put_slice(key.as_bytes());
            }
            Event::Counted(Counts { next_seq, discarded, purged_below }) => {
                [next_seq.0, discarded, purged_below.0]
                    .into_iter()
                    .for_each(|it| body.put_u64_le(it));
            }
        }
    }
}

pub(crate) type ReadEvent<'a> = Event<'a, Box<Rules>, State<&'a str>>;

/// A record as it is read.
pub(crate) enum Decoded<'a> {
    Message(Stored<'a>),
    Event(ReadEvent<'a>),
}

/// `None` if the record is of no known kind, or is malformed.
#[inline]
pub(crate) fn decode<'a>(record: &Record<'a>) -> Option<Decoded<'a>> {
    decode_body(record.kind(), record.flags(), record.epoch(), record.body())
}

#[inline]
pub(crate) fn decode_body(kind: u8, flags: u8, epoch: u32, body: &[u8]) -> Option<Decoded<'_>> {
    match kind {
        message::KIND => Stored::decode(flags, epoch, body).map(Decoded::Message),
        _ if flags != 0 => None,
        _ => decode_event(kind, body).map(Decoded::Event),
    }
}

/// Whether a record of this kind gives messages a new state.
#[inline]
pub(crate) fn is_state(kind: u8) -> bool {
    matches!(kind, LEASED | CHANGED)
}

/// Whether this message or window is a copy, which format 1 has at the tail. An original window is in its ack's batch.
pub(crate) fn is_copy(record: &Record<'_>) -> bool {
    match record.kind() {
        message::KIND => record.flags() & message::HAS_EPOCH != 0,
        WINDOW => !record.is_member(),
        _ => false,
    }
}

#[inline]
fn decode_event(kind: u8, mut body: &[u8]) -> Option<ReadEvent<'_>> {
    let body = &mut body;
    let run = |count: u64| Some(count as usize).filter(|count| (1..=MAX_RUN).contains(count));
    let event = match kind {
        REMOVED => Event::Removed { first: seq(body)?, count: run(number(body)?)? },
        LEASED => {
            let (first, deadline) = (seq(body)?, time(body, 6)?);
            let count = run(body.try_get_u16_le().ok()?.into())?;
            Event::Leased { first, count, deadline, consumer: rest(body)? }
        }
        CHANGED => Event::Changed { seq: seq(body)?, state: decode_state(body)? },
        DECLARED => {
            let (next_seq, discarded) = (seq(body)?, number(body)?);
            Event::Declared { next_seq, discarded, rules: Box::new(decode_rules(body)?) }
        }
        DROPPED => Event::Dropped,
        PURGED => Event::Purged { below: seq(body)? },
        WINDOW => {
            let (seq, until, epoch) = (seq(body)?, time(body, 8)?, body.try_get_u32_le().ok()?);
            Event::Window { seq, epoch, until, key: rest(body)? }
        }
        DISCARDED => Event::Discarded { total: number(body)? },
        RELIED_ON => Event::ReliedOn { seq: seq(body)? },
        COUNTED => {
            let (next_seq, discarded) = (seq(body)?, number(body)?);
            Event::Counted(Counts { next_seq, discarded, purged_below: seq(body)? })
        }
        _ => return None,
    };
    body.is_empty().then_some(event)
}
