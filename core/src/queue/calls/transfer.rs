//! An operator's moves and edits: one batch removes messages and enqueues their copies.
//!
//! The messages are read with no lock held. Their contents never change, so under the locks it is enough to check that
//! each is still there and not leased.

use std::slice;
use std::time::Duration;

use super::admin::is_removable;
use super::list::find;
use super::plan::{Caps, Part, Plan};
use crate::api::{Enqueued, Message, MessageId, MessageState, Peeked};
use crate::call::atomic_commit::{self, Participant};
use crate::call::{Done, FirstNow, Step};
use crate::error::Error;
use crate::limits;
use crate::log::{Completion, SpaceClass, Writer};
use crate::queue::locked::Locked;
use crate::queue::record::Event;
use crate::queue::rules::Seq;
use crate::queue::state::QueueState;
use crate::sync::shim::pin;

/// Moves those of `ids` that are not leased and no duplicates in `target`, and counts them. No id comes twice.
pub(crate) fn transfer(
    source: &QueueState,
    ids: &[MessageId],
    target: &QueueState,
    first_now: &FirstNow,
) -> Step<Done<usize>> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    for &id in ids {
        let Some(message) = find(source, id)? else { continue };
        bytes += message.payload().len();
        limits::at_most("a batch", bytes, limits::BATCH_BYTES, "bytes")?;
        found.push(message);
    }
    let copies: Vec<_> = found.iter().map(|it| copy_of(it, it.payload(), source)).collect();
    let (guard, mut seqs, mut messages) = (pin(), Vec::new(), Vec::new());
    let ((mut locked, now), arrival) = if source.number < target.number {
        (Locked::with_time(source, &guard)?, Plan::empty(target, &guard)?)
    } else {
        let arrival = Plan::empty(target, &guard)?;
        (Locked::with_time(source, &guard)?, arrival)
    };
    for (original, copy) in found.iter().zip(copies) {
        if is_removable(&mut locked, original.id(), now)? {
            seqs.push(Seq(original.id().seq));
            messages.push(copy);
        }
    }
    // A move must not cost the target a message of its own.
    let arrival = arrival
        .with(Caps::Sparing, &Part { queue: target, acks: &[], messages: &messages, first_now })?;
    let seqs: Vec<_> =
        seqs.into_iter().zip(arrival.are_new()).filter(|it| it.1).map(|it| it.0).collect();
    let count = seqs.len();
    let ticket =
        atomic_commit::commit(&source.log, &guard, &mut (Departures { locked, seqs }, arrival))?;
    Ok(Done(count, ticket))
}

/// Discards a message and enqueues its copy with another payload. `None` if it is leased or gone.
pub(crate) fn edit(
    queue: &QueueState,
    id: MessageId,
    payload: &[u8],
    first_now: &FirstNow,
) -> Step<Done<Option<Enqueued>>> {
    let Some(original) = find(queue, id)? else { return Ok(Done::now(None)) };
    let (copy, guard) = (copy_of(&original, payload, queue), pin());
    let Some(plan) = Plan::empty(queue, &guard)?.discarding(id)? else {
        return Ok(Done::now(None));
    };
    let part = Part { queue, acks: &[], messages: slice::from_ref(&copy), first_now };
    let mut plan = plan.with(Caps::Sparing, &part)?;
    if !plan.are_new().all(|is_new| is_new) {
        let text = format!(
            "a later message has taken the dedupe key of {id}, so its copy would be a duplicate"
        );
        return Err(Error::invalid(text).into());
    }
    let ticket = atomic_commit::commit(&queue.log, &guard, &mut plan)?;
    let answer = plan.answers().next();
    Ok(Done(answer, ticket))
}

/// It keeps what is left of its delay and of its time to live, and replaces no other message.
fn copy_of<'a>(original: &'a Peeked, payload: &'a [u8], queue: &QueueState) -> Message<'a> {
    let mut copy = original.to_message_with(payload);
    if let MessageState::Delayed { until } = original.state() {
        copy = copy.deliver_at(*until);
    }
    let now = queue.log.time.wall_now().to_system_time();
    let left = original.expires_at().map(|at| at.duration_since(now).unwrap_or_default());
    left.into_iter().fold(copy, |copy, left| copy.ttl(left.max(Duration::from_millis(1))))
}

/// The source's share of a move. It frees the dedupe keys, so that the messages can be moved back.
struct Departures<'g> {
    locked: Locked<'g>,
    seqs: Vec<Seq>,
}

impl Participant for Departures<'_> {
    fn space_class(&self) -> SpaceClass {
        SpaceClass::Free
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        for &first in &self.seqs {
            writer.add(&self.locked.record(Event::Removed { first, count: 1 }));
        }
    }

    fn apply(&mut self, _: &mut Vec<Completion>) {
        self.seqs.iter().for_each(|&seq| self.locked.take_out(seq, None));
    }
}
