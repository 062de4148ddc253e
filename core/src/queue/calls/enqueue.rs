//! Enqueueing. Plain messages take no lock. Others go through a [`plan`], unless one comes alone and
//! meets no obstacle.

use super::arrival::{Arrival, fill_slot, make_visible, make_visible_after_sync};
use super::caps::refusal;
use super::plan::{self, Part};
use crate::api::{Enqueued, Message, MessageId};
use crate::call::{FirstNow, Step};
use crate::collections::Hashed;
use crate::log::{Batch, Encode, SpaceClass, Ticket};
use crate::queue::locked::Locked;
use crate::queue::record::{NewMessage, is_plain};
use crate::queue::rules::{Amount, Rules};
use crate::queue::state::QueueState;
use crate::queue::table::Table;
use crate::sync::shim::{Guard, pin};

/// Stores checked messages, all or none, and answers for each in order.
#[inline]
pub(crate) fn enqueue(
    queue: &QueueState,
    messages: &[Message<'_>],
    first_now: &FirstNow,
    mut answer: impl FnMut(Enqueued),
) -> Step<Option<Ticket>> {
    let guard = pin();
    let rules = queue.check(&guard)?;
    if !messages.is_empty() && messages.iter().all(is_plain) {
        let may_expire = rules.ttl_ms.is_some() || messages.iter().any(Message::has_options);
        let now = if may_expire { queue.log.time.now() } else { queue.log.time.roughly_now() };
        let new = |message| queue.new_message(message, now, rules);
        let stored = match messages {
            // Apart, so that the commonest call compiles to straight code.
            [message] => try_plain(
                queue,
                std::iter::once(new(message)),
                rules,
                first_now,
                &guard,
                &mut answer,
            ),
            _ => try_plain(queue, messages.iter().map(new), rules, first_now, &guard, &mut answer),
        };
        if let Some(stored) = stored {
            return stored;
        }
    } else if let [message] = messages
        && !queue.log.waits_for_disk()
        && let Some(id) = try_tabled(queue, message, &guard)?
    {
        answer(Enqueued::new(id, false));
        return Ok(None);
    }
    plan::apply(&Part { queue, acks: &[], messages, first_now }, answer)
}

/// Stores one message for the table, in `Process` mode. `None` if its key is taken or a cap is in
/// the way, which a plan settles.
#[inline(never)]
fn try_tabled(queue: &QueueState, message: &Message<'_>, guard: &Guard) -> Step<Option<MessageId>> {
    let mut locked = Locked::new(queue, guard)?;
    // Only a deadline needs the exact time. A key that seems taken is looked at again by the plan.
    let parts = message.parts();
    let has_deadline = !parts.delay.is_zero()
        || parts.deliver_at.is_some()
        || parts.ttl.is_some()
        || locked.rules.ttl_ms.is_some();
    let now = if has_deadline { queue.log.time.now() } else { queue.log.time.roughly_now() };
    let new = queue.new_message(message, now, locked.rules);
    let key = parts.dedupe_key.map(Hashed::new);
    let holder = match key {
        Some(key) => locked.key_holder(key, now.millis())?,
        None => None,
    };
    if holder.is_some()
        || queue.count_in(new.size().into(), Amount::default(), locked.rules).is_err()
    {
        return Ok(None);
    }
    let extent = queue.log.allocate(SpaceClass::Grow, new.framed_bytes(), guard);
    let mut extent = extent.inspect_err(|_| queue.count_back(new.size().into()))?;
    let new = new.numbered(queue.ring.take(1));
    let position = extent.write(&new);
    locked.insert(&new, key, position);
    Ok(Some(queue.new_id(new.seq)))
}

/// `None` if a cap is in the way, and the table may be able to make room.
#[inline]
fn try_plain<'a>(
    queue: &QueueState,
    news: impl ExactSizeIterator<Item = NewMessage<'a>> + Clone,
    rules: &Rules,
    first_now: &FirstNow,
    guard: &Guard,
    answer: impl FnMut(Enqueued),
) -> Option<Step<Option<Ticket>>> {
    let (mut amount, mut bytes) = (Amount::default(), Batch::overhead_bytes(news.len()));
    for new in news.clone() {
        amount += new.size();
        bytes += new.framed_bytes();
    }
    if queue.count_in(amount, Amount::default(), rules).is_err() {
        if may_free_room(queue, rules) {
            return None;
        }
        first_now.forget();
        // Another thread may have freed room, and finished doing so, since the first try.
        if let Err(cap) = queue.count_in(amount, Amount::default(), rules) {
            return Some(Err(refusal(cap, amount, rules)));
        }
    }
    Some(store_plain(queue, news, amount, bytes, guard, answer))
}

#[inline]
fn store_plain<'a>(
    queue: &QueueState,
    news: impl ExactSizeIterator<Item = NewMessage<'a>> + Clone,
    amount: Amount,
    bytes: usize,
    guard: &Guard,
    mut answer: impl FnMut(Enqueued),
) -> Step<Option<Ticket>> {
    let mut extent = match queue.log.allocate(SpaceClass::Grow, bytes, guard) {
        Ok(extent) => extent,
        Err(demand) => {
            queue.count_back(amount);
            return Err(demand.for_records(news.len()).into());
        }
    };
    let mut batch = extent.batch(news.len());
    let first = queue.ring.take(news.len());
    let news = news.enumerate().map(move |(index, new)| new.numbered(first.plus(index)));
    let mut last = None;
    for new in news.clone() {
        last = fill_slot(queue, &new, batch.add(&new), guard);
        answer(Enqueued::new(queue.new_id(new.seq), false));
    }
    batch.publish();
    let arrivals = news.map(|new| Arrival::of(&new));
    if !queue.log.waits_for_disk() {
        make_visible(queue, arrivals, last, guard);
        return Ok(None);
    }
    Ok(Some(queue.log.ticket(Some(make_visible_after_sync(queue, arrivals)))))
}

/// Whether a look at the table could find room under a cap.
pub(super) fn may_free_room(queue: &QueueState, rules: &Rules) -> bool {
    rules.settings().discard_oldest_when_full
        || queue.table.due() == Table::AT_ONCE
        || rules.discards_by_time() && queue.due() <= queue.log.time.now().millis()
}
