//! The records that queues write to the log. `docs/format.md` has the layouts.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::block::RUN_SLOTS;
use super::message_record::{self, Stored};
use super::order::Seq;
use super::rules::Rules;
use super::state::{Phase, State};
use crate::api::{QueueSettings, QueueSpec};
use crate::clock::Millis;
use crate::log::{Encode, Record};

const REMOVED: u8 = 17;
const LEASED: u8 = 18;
const CHANGED: u8 = 19;
const DECLARED: u8 = 20;
const DROPPED: u8 = 21;
const PURGED: u8 = 22;
const WINDOW: u8 = 23;
const DISCARDED: u8 = 24;
const RELIED_ON: u8 = 25;

/// The most messages that one record may remove or lease.
const MAX_RUN: usize = 64;
const _: () = assert!(RUN_SLOTS <= MAX_RUN);

/// Everything that can be said of a queue but a message. `R` and `S` are owned when read.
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
}

/// An event with the number of its queue.
pub(super) struct About<'a>(pub(super) u32, pub(super) Event<'a>);

impl Encode for About<'_> {
    #[inline]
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
        };
        (kind, 0, self.0)
    }

    #[inline]
    fn body_bytes(&self) -> usize {
        match self.1 {
            Event::Removed { .. } => 16,
            Event::Leased { consumer, .. } => 16 + consumer.len(),
            Event::Changed { state, .. } => 41 + state.note.as_deref().map_or(0, str::len),
            Event::Declared { rules, .. } => {
                69 + texts(rules.settings()).iter().map(|text| 2 + text.len()).sum::<usize>()
            }
            Event::Dropped => 0,
            Event::Purged { .. } | Event::Discarded { .. } | Event::ReliedOn { .. } => 8,
            Event::Window { key, .. } => 20 + key.len(),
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
        }
    }
}

/// A record as it is read.
pub(crate) enum Decoded<'a> {
    Message(Stored<'a>),
    Event(Event<'a, Box<Rules>, State>),
}

/// `None` if the record is of no known kind, or is malformed.
#[inline(always)]
pub(crate) fn decode<'a>(record: &Record<'a>) -> Option<Decoded<'a>> {
    decode_body(record.kind(), record.flags(), record.epoch(), record.body())
}

#[inline(always)]
pub(crate) fn decode_body(kind: u8, flags: u8, epoch: u32, body: &[u8]) -> Option<Decoded<'_>> {
    match kind {
        message_record::KIND => Stored::decode(flags, epoch, body).map(Decoded::Message),
        _ if flags != 0 => None,
        _ => decode_event(kind, body).map(Decoded::Event),
    }
}

/// Whether compaction wrote this message or window. An original window is in its ack's batch.
pub(crate) fn is_copy(record: &Record<'_>) -> bool {
    match record.kind() {
        message_record::KIND => record.flags() & message_record::HAS_EPOCH != 0,
        WINDOW => !record.is_member(),
        _ => false,
    }
}

pub(crate) fn is_message(kind: u8) -> bool {
    kind == message_record::KIND
}

/// Whether a record of this kind can be needed once every record before it has gone.
#[inline]
pub(crate) fn may_be_live(kind: u8) -> bool {
    matches!(kind, message_record::KIND | DECLARED | WINDOW)
}

#[inline]
fn decode_event(kind: u8, mut body: &[u8]) -> Option<Event<'_, Box<Rules>, State>> {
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
        _ => return None,
    };
    body.is_empty().then_some(event)
}

const PHASES: [Phase; 4] = [Phase::Ready, Phase::Delayed, Phase::Leased, Phase::Dead];

fn encode_state(seq: Seq, state: &State, mut body: &mut [u8]) {
    body.put_u64_le(seq.0);
    body.put_u64_le(state.version);
    body.put_u8(state.phase as u8 | bits([false, false, state.has_receipt, state.holds_group]));
    body.put_uint_le(state.at.0, 6);
    body.put_uint_le(state.expires_at.0, 6);
    body.put_u32_le(state.attempts);
    body.put_u64_le(state.delivery);
    body.put_slice(state.note.as_deref().unwrap_or_default().as_bytes());
}

fn decode_state(body: &mut &[u8]) -> Option<State> {
    let version = number(body)?;
    let flags = body.try_get_u8().ok().filter(|flags| flags >> 4 == 0)?;
    Some(State {
        version,
        phase: PHASES[usize::from(flags & 3)],
        has_receipt: flags & 4 != 0,
        holds_group: flags & 8 != 0,
        at: time(body, 6)?,
        expires_at: time(body, 6)?,
        attempts: body.try_get_u32_le().ok()?,
        delivery: number(body)?,
        note: Some(rest(body)?).filter(|note| !note.is_empty()).map(Into::into),
    })
}

fn encode_rules(rules: &Rules, mut body: &mut [u8]) {
    let settings = rules.settings();
    body.put_u8(bits([
        rules.is_paused,
        settings.discard_expired,
        settings.discard_oldest_when_full,
        rules.dead_age_ms.is_some(),
    ]));
    body.put_u32_le(settings.max_attempts.unwrap_or(0));
    body.put_u64_le(rules.visibility_ms);
    body.put_u64_le(rules.window_ms);
    for optional in [rules.ttl_ms, settings.max_messages, settings.max_bytes, rules.dead_age_ms] {
        body.put_u64_le(optional.unwrap_or(0));
    }
    for text in texts(settings) {
        body.put_u16_le(text.len() as u16);
        body.put_slice(text.as_bytes());
    }
}

fn decode_rules(body: &mut &[u8]) -> Option<Rules> {
    let flags = body.try_get_u8().ok().filter(|flags| flags >> 4 == 0)?;
    let optional = |body: &mut &[u8]| number(body).map(|value| Some(value).filter(|&v| v != 0));
    let text = |body: &mut &[u8]| {
        let bytes = body.try_get_u16_le().ok()?;
        Some(str::from_utf8(body.split_off(..usize::from(bytes))?).ok()?.to_owned())
    };
    let spec = QueueSpec(QueueSettings {
        max_attempts: Some(body.try_get_u32_le().ok()?).filter(|&attempts| attempts != 0),
        visibility: Duration::from_millis(number(body)?),
        dedupe_window: Duration::from_millis(number(body)?),
        ttl: optional(body)?.map(Duration::from_millis),
        max_messages: optional(body)?,
        max_bytes: optional(body)?,
        discard_dead_after: Some(Duration::from_millis(number(body)?)).filter(|_| flags & 8 != 0),
        discard_expired: flags & 2 != 0,
        discard_oldest_when_full: flags & 4 != 0,
        name: text(body)?,
        description: text(body)?,
        owner: text(body)?,
    });
    spec.check().is_ok().then(|| Rules::new(spec, flags & 1 != 0))
}

fn texts(settings: &QueueSettings) -> [&str; 3] {
    [&settings.name, &settings.description, &settings.owner]
}

/// Lowest bit first.
fn bits(flags: [bool; 4]) -> u8 {
    flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag))
}

#[inline]
fn number(body: &mut &[u8]) -> Option<u64> {
    body.try_get_u64_le().ok()
}

#[inline]
pub(super) fn seq(body: &mut &[u8]) -> Option<Seq> {
    number(body).map(Seq).filter(|&seq| seq < Seq::LIMIT)
}

#[inline]
pub(super) fn time(body: &mut &[u8], bytes: usize) -> Option<Millis> {
    let time = if bytes == 8 { number(body)? } else { body.try_get_uint_le(bytes).ok()? };
    Some(Millis(time)).filter(|&time| time <= Millis::NEVER)
}

#[inline]
fn rest<'a>(body: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(std::mem::take(body)).ok()
}

/// Panics unless an event that parses, written and parsed again, is the same event.
#[cfg(feature = "testing")]
pub(crate) fn check_round_trip(kind: u8, flags: u8, body: &[u8]) {
    let event = match decode_body(kind, flags, 1, body) {
        Some(Decoded::Event(event)) => event,
        Some(Decoded::Message(stored)) => {
            let attributes = stored.attributes;
            let header_bytes: usize = attributes.headers().map(|(n, v)| n.len() + v.len()).sum();
            return assert!(
                header_bytes <= body.len() && (stored.is_plain() || !attributes.0.is_empty())
            );
        }
        None => return,
    };
    let borrowed = match event {
        Event::Changed { seq, ref state } => Event::Changed { seq, state },
        Event::Declared { ref rules, next_seq, discarded } => {
            Event::Declared { rules: &**rules, next_seq, discarded }
        }
        Event::Removed { first, count } => Event::Removed { first, count },
        Event::Leased { first, count, deadline, consumer } => {
            Event::Leased { first, count, deadline, consumer }
        }
        Event::Dropped => Event::Dropped,
        Event::Purged { below } => Event::Purged { below },
        Event::Window { seq, epoch, until, key } => Event::Window { seq, epoch, until, key },
        Event::Discarded { total } => Event::Discarded { total },
        Event::ReliedOn { seq } => Event::ReliedOn { seq },
    };
    let record = About(1, borrowed);
    let mut written = vec![0; record.body_bytes()];
    record.encode(&mut written);
    assert_eq!((record.tag().0, written.len()), (kind, body.len()));
    assert_eq!(format!("{:?}", decode_event(kind, &written)), format!("{:?}", Some(&event)));
}
