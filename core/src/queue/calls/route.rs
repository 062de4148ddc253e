//! Moving dead letters to the queue of `dead_letter_to`.
//!
//! A message dies under its own queue's lock, and the clock's kills have no record. So it first becomes an *outbound*
//! dead letter, which replay finds again and no age discards. One batch then removes it and enqueues its copy, or a
//! state says that it stays.

use std::slice;
use std::sync::Arc;

use super::list::dead_letter;
use super::plan::{Caps, Part, Plan};
use crate::api::{DeadLetter, Message, MessageId};
use crate::call::atomic_commit::{self, Acked, Participant};
use crate::call::{FirstNow, Stall, Step};
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::log::{Completion, SpaceClass, Ticket, Writer};
use crate::queue::locked::{Locked, Window};
use crate::queue::record::message_bytes;
use crate::queue::rules::{Seq, Size};
use crate::queue::state::QueueState;
use crate::queue::table::Entry;
use crate::queue::timers;
use crate::sync::contain::contain;
use crate::sync::shim::{Guard, pin};

/// What one call of [`route`] has done.
pub(crate) enum Routed {
    /// There was nothing to move.
    Nothing,
    /// It has moved a dead letter of this size, or left it where it was.
    One(usize, Option<Ticket>),
}

/// Applies the timers that are due, which may make dead letters, and sets the alarm for the next.
pub(crate) fn find_outbound(queue: &QueueState, first_now: &FirstNow) -> Step<()> {
    let guard = pin();
    first_now
        .during(queue.log.time.now().millis(), |time| timers::catch_up(queue, time, &guard))?;
    Locked::new(queue, &guard).map(drop)
}

/// Moves the outbound dead letter `id`, or else the first, to the queue that `find` gives for a name.
pub(crate) fn route(
    source: &QueueState,
    id: Option<MessageId>,
    find: impl FnOnce(&str) -> Result<Arc<QueueState>>,
) -> Step<Routed> {
    let guard = pin();
    let locked = Locked::new(source, &guard)?;
    let seq = id.map(|id| Seq(id.seq)).or_else(|| locked.table.first_outbound());
    let outbound = |seq| Some((seq, locked.table.get(seq).filter(|it| it.state.is_outbound)?));
    let Some((seq, entry)) = seq.and_then(outbound) else { return Ok(Routed::Nothing) };
    let (place, rules) = (source.log.locate(entry.position, &guard), locked.rules);
    drop(locked);

    let transfer = || {
        let unset = || Error::invalid("the queue no longer has a dead_letter_to");
        let target = find(rules.settings().dead_letter_to.as_deref().ok_or_else(unset)?)?;
        let message = place.and_then(|place| source.read(place));
        let message = message.ok_or_else(|| source.log.damaged(entry.position))?;
        let letter = dead_letter(message, &entry.state, &source.log.time);
        let copy = copy_of(&letter, &source.name);
        // The added headers may take it past their limits.
        copy.check(usize::MAX)?;
        transfer(source, (seq, &entry), &target, &copy, &guard)
    };
    let ticket = match { transfer }() {
        Err(Stall::AtCap(cause, _) | Stall::Failed(cause)) => {
            stay(source, (seq, &entry), &cause, &guard).map(|()| None)
        }
        outcome => outcome,
    };
    Ok(Routed::One(message_bytes(entry.size), ticket?))
}

fn transfer(
    source: &QueueState,
    (seq, entry): (Seq, &Entry),
    target: &QueueState,
    copy: &Message<'_>,
    guard: &Guard,
) -> Step<Option<Ticket>> {
    let first_now = &FirstNow::default();
    let part = Part { queue: target, acks: &[], messages: slice::from_ref(copy), first_now };
    // A dead letter must not cost the target a message of its own.
    let arrival = || Plan::under(Caps::Sparing, &part, guard);
    let departure = || Locked::with_time(source, guard);
    let ((locked, now), arrival) = if source.number < target.number {
        (departure()?, arrival()?)
    } else {
        let arrival = arrival()?;
        (departure()?, arrival)
    };
    if !is_unchanged(&locked, seq, entry) {
        return Ok(None);
    }
    let departure = Departure { locked, now, seq, size: entry.size, window: None };
    atomic_commit::commit(&source.log, guard, &mut (departure, arrival))
}

fn stay(
    source: &QueueState,
    (seq, entry): (Seq, &Entry),
    cause: &Error,
    guard: &Guard,
) -> Step<()> {
    let mut locked = Locked::new(source, guard)?;
    if !is_unchanged(&locked, seq, entry) {
        return Ok(());
    }
    locked.change(seq, &entry.state.staying(), SpaceClass::Settle)?;
    let was_blocked = std::mem::replace(&mut locked.table.is_route_blocked, true);
    drop(locked);
    if !was_blocked {
        let queue = &*source.name;
        contain(
            || tracing::warn!(queue, %cause, "dead letters cannot move, and stay in their queue"),
        );
    }
    Ok(())
}

/// Another call may have moved, redriven or discarded it while the queue was unlocked.
fn is_unchanged(locked: &Locked<'_>, seq: Seq, entry: &Entry) -> bool {
    locked.table.get_bare(seq).is_some_and(|now| now.state.version == entry.state.version)
}

/// It has no dedupe key, under which the target could drop it as a duplicate. The headers of an earlier move go.
fn copy_of<'a>(letter: &'a DeadLetter, origin: &str) -> Message<'a> {
    let (id, attempts) = (letter.id().to_string(), letter.attempts().to_string());
    let added = [
        (DeadLetter::ORIGIN_HEADER, Some(origin)),
        (DeadLetter::ORIGIN_ID_HEADER, Some(&id)),
        (DeadLetter::REASON_HEADER, Some(letter.reason())),
        (DeadLetter::ATTEMPTS_HEADER, Some(&attempts)),
        (DeadLetter::LAST_ERROR_HEADER, letter.last_error()),
        (DeadLetter::DEDUPE_KEY_HEADER, letter.dedupe_key()),
    ];
    let own = letter.headers().filter(|(name, _)| added.iter().all(|added| added.0 != *name));
    let added = added.iter().filter_map(|&(name, value)| Some((name, value?.as_bytes())));
    own.chain(added).fold(letter.to_bare_message(letter.payload()), |copy, (name, value)| {
        copy.header(name, value)
    })
}

/// The source's share of a move. As after an ack, the dedupe key stays taken for the queue's window.
struct Departure<'g> {
    locked: Locked<'g>,
    now: Moment,
    seq: Seq,
    size: Size,
    window: Window,
}

impl Participant for Departure<'_> {
    fn space_class(&self) -> SpaceClass {
        SpaceClass::Free
    }

    fn acked(&self) -> Acked {
        Acked { messages: 1, record_bytes: message_bytes(self.size) as u64 }
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        self.window = self.locked.ack_records(self.seq, || self.now).write(writer);
    }

    fn apply(&mut self, _: &mut Vec<Completion>) {
        self.locked.take_out(self.seq, self.window);
        self.locked.table.routed += 1;
        self.locked.table.is_route_blocked = false;
    }
}
