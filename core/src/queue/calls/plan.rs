//! Changes that must be decided under locks and stored as one: transactions, and the enqueues that
//! `enqueue.rs` has no shorter way for.
//!
//! A [`Plan`] is one queue's share of such a change, which [`atomic_commit`] stores.

use std::collections::{BTreeMap, BTreeSet};

use super::admin::is_removable;
use super::arrival::{Arrival, fill_slot, make_visible};
use super::caps::{self, Request};
use super::settle::leased_at;
use crate::api::{Enqueued, Message, MessageId, Receipt};
use crate::call::atomic_commit::{self, Acked, Participant};
use crate::call::driver::Waitable;
use crate::call::{FirstNow, Stall, Step};
use crate::clock::{Millis, Moment};
use crate::collections::Hashed;
use crate::error::{Error, ErrorKind};
use crate::log::{Completion, Position, SpaceClass, Ticket, Writer};
use crate::queue::locked::{Locked, Window};
use crate::queue::record::{self, Event, NewMessage, is_plain};
use crate::queue::rules::{Amount, Phase, Seq};
use crate::queue::state::QueueState;
use crate::queue::table::Holder;
use crate::sync::shim::{Guard, pin};

/// What a change does to one queue. Its acks count as coming before its enqueues.
pub(crate) struct Part<'a> {
    pub(crate) queue: &'a QueueState,
    pub(crate) acks: &'a [Receipt],
    pub(crate) messages: &'a [Message<'a>],
    pub(crate) first_now: &'a FirstNow,
}

/// What a queue's caps may do for a part's messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caps {
    AsDeclared,
    /// Refuse them, but discard no others.
    Sparing,
    Ignored,
}

/// Applies all of a change to one queue, or nothing. `answer` gets each enqueue's outcome in order.
pub(super) fn apply(part: &Part<'_>, answer: impl FnMut(Enqueued)) -> Step<Option<Ticket>> {
    let guard = pin();
    let mut plan = Plan::new(part, &guard)?;
    // A duplicate stores nothing. Only a transaction has other effects, which must be lost if the
    // message that the duplicate stands for is.
    plan.relied_on.clear();
    let ticket = atomic_commit::commit_separable(&part.queue.log, &guard, &mut plan)?;
    plan.answers().for_each(answer);
    Ok(ticket)
}

/// One queue's checked part. Dropped before it is applied, it gives back its room under the caps.
pub(crate) struct Plan<'g> {
    locked: Locked<'g>,
    now: Moment,
    acks: BTreeMap<Seq, Window>,
    /// The messages that are replaced, and the oldest waiting ones, which go to make room.
    victims: Vec<Seq>,
    /// The one among them that was named by its id. Its dedupe key counts as free.
    outgoing: Option<Seq>,
    items: Vec<Item<'g>>,
    /// The messages that duplicates stand for, and power loss may take. Replay then voids the batch.
    relied_on: Vec<Seq>,
    entered: Amount,
}

enum Item<'g> {
    New {
        new: NewMessage<'g>,
        is_plain: bool,
        position: Position,
    },
    Duplicate(MessageId),
    /// A duplicate of the item at this index.
    Repeat(usize),
}

/// Stored messages that receivers cannot see yet.
#[derive(Default)]
struct Arrivals {
    in_ring: Vec<Arrival>,
    in_table: Vec<Seq>,
}

impl<'g> Plan<'g> {
    pub(crate) fn new(part: &Part<'g>, guard: &'g Guard) -> Step<Self> {
        Self::under(Caps::AsDeclared, part, guard)
    }

    pub(crate) fn under(caps: Caps, part: &Part<'g>, guard: &'g Guard) -> Step<Self> {
        Self::empty(part.queue, guard)?.with(caps, part)
    }

    /// Locks the queue.
    pub(super) fn empty(queue: &'g QueueState, guard: &'g Guard) -> Step<Self> {
        let (locked, now) = Locked::with_time(queue, guard)?;
        Ok(Self {
            locked,
            now,
            acks: BTreeMap::new(),
            victims: Vec::new(),
            outgoing: None,
            relied_on: Vec::new(),
            items: Vec::new(),
            entered: Amount::default(),
        })
    }

    /// Has an empty plan discard a message. `None` if that is leased or gone.
    pub(super) fn discarding(mut self, id: MessageId) -> Step<Option<Self>> {
        (self.victims, self.outgoing) = (vec![Seq(id.seq)], Some(Seq(id.seq)));
        Ok(is_removable(&mut self.locked, id, self.now)?.then_some(self))
    }

    /// Whether each enqueue, in order, is no duplicate.
    pub(super) fn are_new(&self) -> impl Iterator<Item = bool> {
        self.items.iter().map(|item| matches!(item, Item::New { .. }))
    }

    /// Checks `part`, which is for the queue that the plan has locked.
    #[inline]
    pub(super) fn with(self, caps: Caps, part: &Part<'g>) -> Step<Self> {
        let (now, mut plan) = (self.now, self);
        plan.items.reserve_exact(part.messages.len());
        let mut credit = plan.check_acks(part.acks)?;
        let amount = plan.check_keys(part.messages)?;
        let replaced: BTreeSet<Seq> = plan.victims.iter().copied().collect();
        replaced
            .iter()
            .filter_map(|&seq| plan.locked.table.get_bare(seq))
            .for_each(|it| credit += it.size);
        let request = Request {
            amount,
            credit: if caps == Caps::Ignored { amount } else { credit },
            may_discard: caps == Caps::AsDeclared
                && plan.locked.rules.settings().discard_oldest_when_full,
            now: now.millis(),
            first_now: part.first_now,
        };
        let is_leaving = |seq| plan.acks.contains_key(&seq) || replaced.contains(&seq);
        plan.victims.extend(caps::admit(&mut plan.locked, request, is_leaving)?);
        plan.entered = amount;
        Ok(plan)
    }

    /// Returns the room that the acks free.
    fn check_acks(&mut self, receipts: &[Receipt]) -> Step<Amount> {
        let mut credit = Amount::default();
        for &receipt in receipts {
            match leased_at(&mut self.locked, receipt, self.now)?.map(|entry| entry.size) {
                Some(size) if self.acks.insert(Seq(receipt.id.seq), None).is_none() => {
                    credit += size
                }
                Some(_) => return Err(self.stale(receipt, "the transaction has it twice")),
                None => {
                    return Err(self.stale(receipt, "its message has been settled or leased again"));
                }
            }
        }
        Ok(credit)
    }

    /// Returns the room that the messages which are no duplicates need.
    fn check_keys(&mut self, messages: &'g [Message<'g>]) -> Step<Amount> {
        let Locked { queue, rules, .. } = self.locked;
        let (mut amount, mut first_with_key) = (Amount::default(), BTreeMap::new());
        // No batch both stores and removes a message. So the last that replaces stands for all with its key.
        let parts =
            messages.iter().map(Message::parts).enumerate().filter(|(_, parts)| parts.replaces);
        let last_to_replace: BTreeMap<_, _> =
            parts.map(|(index, parts)| (parts.dedupe_key, index)).collect();
        for (index, message) in messages.iter().enumerate() {
            let mut new = queue.new_message(message, self.now, rules);
            let key = new.attributes().dedupe_key;
            let duplicate = match (key, last_to_replace.get(&key)) {
                (None, _) => None,
                (Some(key), Some(&last)) if last == index => {
                    new = self.replace(key)?.map_or(new, |began_at| new.in_run(began_at));
                    None
                }
                (Some(_), Some(&last)) => Some(Item::Repeat(last)),
                (Some(key), None) => self.holder_of(key)?.map(Item::Duplicate).or_else(|| {
                    // One message repeats nothing, and need not pay for the map.
                    let first = *first_with_key
                        .entry((messages.len() > 1).then_some(key)?)
                        .or_insert(index);
                    (first != index).then_some(Item::Repeat(first))
                }),
            };
            self.items.push(duplicate.unwrap_or_else(|| {
                amount += new.size();
                Item::New { new, is_plain: is_plain(message), position: Position::default() }
            }));
        }
        Ok(amount)
    }

    /// Has the message with `key` go, unless it is leased or due to be routed. Returns when its run began, if that goes on.
    fn replace(&mut self, key: &str) -> Step<Option<Millis>> {
        let (Locked { queue, guard, .. }, now) = (&self.locked, self.now.millis());
        let (queue, guard) = (*queue, *guard);
        let Some(Holder { seq, .. }) = self.locked.key_holder(Hashed::new(key), now)? else {
            return Ok(None);
        };
        self.locked.run_timer(seq, now)?;
        let entry = self.locked.table.get_bare(seq).filter(|_| !self.acks.contains_key(&seq));
        let Some(entry) =
            entry.filter(|it| it.state.phase != Phase::Leased && !it.state.is_outbound)
        else {
            return Ok(None);
        };
        self.victims.push(seq);
        let goes_on = entry.state.delivery == 0 && entry.state.phase != Phase::Dead;
        let stored = goes_on.then(|| queue.read_unverified(entry.position, guard)).flatten();
        Ok(stored.map(|stored| stored.attributes.run_began_at().unwrap_or(stored.enqueued_at)))
    }

    fn holder_of(&mut self, key: &str) -> Step<Option<MessageId>> {
        let Locked { queue, rules, .. } = self.locked;
        let holder = self.locked.key_holder(Hashed::new(key), self.now.millis())?;
        let Some(Holder { seq, epoch, .. }) = holder else { return Ok(None) };
        let is_freed =
            rules.window_ms == 0 && self.acks.contains_key(&seq) || self.outgoing == Some(seq);
        let may_be_lost = match self.locked.table.get(seq) {
            Some(entry) => !queue.log.is_synced(entry.position),
            // Only its window is left. In `Disk` mode it was synced before anyone could acknowledge it.
            None => !queue.log.waits_for_disk(),
        };
        if !is_freed && may_be_lost {
            self.relied_on.push(seq);
        }
        Ok((!is_freed).then_some(MessageId { epoch, queue: queue.number, seq: seq.0 }))
    }

    /// Each enqueue's outcome in order, once the plan has been committed.
    pub(crate) fn answers(&self) -> impl Iterator<Item = Enqueued> {
        self.items.iter().map(|item| {
            let original = if let Item::Repeat(index) = *item { &self.items[index] } else { item };
            match original {
                Item::New { new, .. } => Enqueued::new(
                    self.locked.queue.new_id(new.seq),
                    matches!(item, Item::Repeat(_)),
                ),
                Item::Duplicate(id) => Enqueued::new(*id, true),
                Item::Repeat(_) => unreachable!("a repeat names the new message with its key"),
            }
        })
    }

    #[cold]
    fn stale(&self, receipt: Receipt, cause: &str) -> Stall {
        let text = format!(
            "receipt {receipt} is not good for queue {:?}: {cause}; the transaction changed nothing",
            self.locked.queue.name
        );
        Error::new(ErrorKind::StaleReceipt, text).into()
    }
}

impl Participant for Plan<'_> {
    fn space_class(&self) -> SpaceClass {
        if self.entered.messages > 0 { SpaceClass::Grow } else { SpaceClass::Free }
    }

    fn acked(&self) -> Acked {
        let sizes = self.acks.keys().filter_map(|&seq| Some(self.locked.table.get(seq)?.size));
        let record_bytes = sizes.map(|size| record::message_bytes(size) as u64).sum();
        Acked { messages: self.acks.len() as u64, record_bytes }
    }

    fn write(&mut self, writer: &mut Writer<'_>) {
        let Locked { queue, guard, .. } = self.locked;
        for (&seq, window) in &mut self.acks {
            *window = self.locked.ack_records(seq, || self.now).write(writer);
        }
        self.locked.write_discards(&self.victims, writer);
        for &seq in &self.relied_on {
            writer.add(&self.locked.record(Event::ReliedOn { seq }));
        }
        let count = self.entered.messages as usize;
        let mut seq =
            if writer.is_writing() && count > 0 { queue.ring.take(count) } else { Seq(0) };
        for item in &mut self.items {
            let Item::New { new, is_plain, position } = item else { continue };
            (new.seq, seq) = (seq, seq.plus(1));
            *position = writer.add(new);
            if writer.is_writing() && *is_plain {
                fill_slot(queue, new, *position, guard);
            }
        }
    }

    fn apply(&mut self, after_sync: &mut Vec<Completion>) {
        self.entered = Amount::default();
        self.acks.iter().for_each(|(&seq, &window)| self.locked.remove(seq, window));
        self.locked.remove_discarded(&self.victims);
        let (mut arrivals, queue) = (Arrivals::default(), self.locked.queue);
        let waits_for_disk = queue.log.waits_for_disk();
        for item in &self.items {
            match item {
                Item::New { new, is_plain: true, .. } => arrivals.in_ring.push(Arrival::of(new)),
                Item::New { new, position, .. } => {
                    self.locked.insert(
                        new,
                        new.attributes().dedupe_key.map(Hashed::new),
                        *position,
                    );
                    arrivals.in_table.extend(waits_for_disk.then_some(new.seq));
                }
                Item::Duplicate(_) | Item::Repeat(_) => {}
            }
        }
        if waits_for_disk {
            let queue = queue.this.clone();
            after_sync.push(Completion::boxed(move || {
                _ = queue.upgrade().map(|it| arrivals.after_sync(&it))
            }));
        } else if !arrivals.in_ring.is_empty() {
            // The table's messages are announced before the ring's. A receiver who finds one of the ring's
            // then sees that the table has an earlier one, and waits for the lock instead of overtaking it.
            self.locked.publish();
            make_visible(queue, arrivals.in_ring, None, self.locked.guard);
        }
    }
}

impl Drop for Plan<'_> {
    fn drop(&mut self) {
        if self.entered.messages > 0 {
            self.locked.queue.count_back(self.entered);
        }
    }
}

impl Arrivals {
    /// It runs on the thread that syncs for every queue, so it never waits for this one's lock. As in
    /// `apply`, the table's messages are announced first.
    fn after_sync(self, queue: &QueueState) {
        let guard = pin();
        if !self.in_table.is_empty() {
            queue.table.leave_synced(&self.in_table);
            if Locked::if_free(queue, &guard).is_none() {
                // A receiver takes the lock and shows them. For producers at a cap the alarm thread does.
                queue.waiters.offer(1);
                queue.set_alarm();
            }
        }
        if !self.in_ring.is_empty() {
            make_visible(queue, self.in_ring, None, &guard);
        }
    }
}
