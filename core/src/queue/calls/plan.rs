//! Changes that must be decided under locks and stored as one: transactions, and the enqueues that
//! `enqueue.rs` has no shorter way for.
//!
//! A [`Plan`] is one queue's share of such a change, which [`atomic_commit`] stores.

use std::collections::BTreeMap;

use super::arrival::{Arrival, fill_slot, make_visible};
use super::settle::leased;
use crate::api::{Enqueued, Message, MessageId, Receipt};
use crate::call::atomic_commit::{self, Acked, Participant};
use crate::call::{Stall, Step};
use crate::clock::Moment;
use crate::error::{Error, ErrorKind};
use crate::log::{Completion, Position, SpaceClass, Ticket, Writer};
use crate::queue::counters::Cap;
use crate::queue::locked::{Locked, Window};
use crate::queue::record::{self, Event, NewMessage, is_plain};
use crate::queue::rules::{Amount, Rules, Seq};
use crate::queue::state::QueueState;
use crate::queue::table::Holder;
use crate::sync::shim::{Guard, pin};

/// What a change does to one queue. Its acks count as coming before its enqueues.
pub(crate) struct Part<'a> {
    pub(crate) queue: &'a QueueState,
    pub(crate) acks: &'a [Receipt],
    pub(crate) messages: &'a [Message<'a>],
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
    /// The oldest waiting messages, which go to make room.
    victims: Vec<Seq>,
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
        let (locked, now) = Locked::caught_up(part.queue, guard)?;
        let mut plan = Self {
            locked,
            now,
            acks: BTreeMap::new(),
            victims: Vec::new(),
            relied_on: Vec::new(),
            items: Vec::with_capacity(part.messages.len()),
            entered: Amount::default(),
        };
        let credit = plan.check_acks(part.acks)?;
        let amount = plan.check_keys(part.messages);
        plan.check_caps(amount, if caps == Caps::Ignored { amount } else { credit }, caps)?;
        Ok(plan)
    }

    /// Returns the room that the acks free.
    fn check_acks(&mut self, receipts: &[Receipt]) -> Step<Amount> {
        let mut credit = Amount::default();
        for &receipt in receipts {
            match leased(&mut self.locked, receipt).map(|entry| entry.size) {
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
    fn check_keys(&mut self, messages: &'g [Message<'g>]) -> Amount {
        let Locked { queue, rules, .. } = self.locked;
        let (mut amount, mut first_with_key) = (Amount::default(), BTreeMap::new());
        for (index, message) in messages.iter().enumerate() {
            let new = NewMessage::of(queue.number, message, self.now, rules);
            let duplicate = new.attributes().dedupe_key.and_then(|key| {
                let repeat = || {
                    // One message repeats nothing, and need not pay for the map.
                    let first =
                        (messages.len() > 1).then(|| *first_with_key.entry(key).or_insert(index));
                    first.filter(|&first| first != index).map(Item::Repeat)
                };
                self.holder_of(key).map(Item::Duplicate).or_else(repeat)
            });
            self.items.push(duplicate.unwrap_or_else(|| {
                amount += new.size();
                Item::New { new, is_plain: is_plain(message), position: Position::default() }
            }));
        }
        amount
    }

    fn holder_of(&mut self, key: &str) -> Option<MessageId> {
        let Locked { queue, rules, table, .. } = &mut self.locked;
        let key = table.hashed(key);
        let Holder { seq, epoch, .. } = table.key_holder(key, self.now.millis())?;
        let is_freed = rules.window_ms == 0 && self.acks.contains_key(&seq);
        let may_be_lost = match table.get(seq) {
            Some(entry) => !queue.log.is_synced(entry.position),
            // Only its window is left. In `Disk` mode it was synced before anyone could acknowledge it.
            None => !queue.log.waits_for_disk(),
        };
        if !is_freed && may_be_lost {
            self.relied_on.push(seq);
        }
        (!is_freed).then_some(MessageId { epoch, queue: queue.number, seq: seq.0 })
    }

    fn check_caps(&mut self, amount: Amount, mut credit: Amount, caps: Caps) -> Step<()> {
        let Locked { queue, rules, .. } = self.locked;
        let mut from = Seq(0);
        while let Err(cap) = queue.count_in(amount, credit, rules) {
            let refusal = refusal(cap, amount, rules);
            let may_discard = caps == Caps::AsDeclared
                && rules.settings().discard_oldest_when_full
                && matches!(refusal, Stall::AtCap(_));
            let victim = may_discard.then(|| self.oldest_waiting(from)).flatten().ok_or(refusal)?;
            from = victim.plus(1);
            if let Some(entry) = self.locked.table.get(victim)
                && !self.acks.contains_key(&victim)
            {
                credit += entry.size;
                self.victims.push(victim);
            }
        }
        self.entered = amount;
        Ok(())
    }

    /// The first ready or delayed message from `from` on, moved to the table.
    fn oldest_waiting(&mut self, from: Seq) -> Option<Seq> {
        loop {
            let Locked { queue, guard, .. } = self.locked;
            let in_table = self.locked.table.oldest_waiting(from);
            match queue.ring.oldest(guard) {
                Some(front) if in_table.is_none_or(|seq| front.slot.seq < seq) => {
                    self.locked.move_to_table(front.slot, front.word);
                }
                _ => return in_table,
            }
        }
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
                Item::Repeat(_) => unreachable!("a repeat names the first message with its key"),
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
            *window = self.locked.write_ack(seq, self.now, writer);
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
                    let key = new.attributes().dedupe_key;
                    let key = key.map(|key| self.locked.table.hashed(key));
                    self.locked.insert(new, key, *position);
                    arrivals.in_table.extend(waits_for_disk.then_some(new.seq));
                }
                Item::Duplicate(_) | Item::Repeat(_) => {}
            }
        }
        if !waits_for_disk {
            return arrivals.make_visible(&mut self.locked);
        }
        let queue = queue.this.clone();
        after_sync.push(Box::new(move || {
            let (queue, guard) = (queue.upgrade(), pin());
            if let Some(mut locked) =
                queue.as_ref().and_then(|queue| Locked::new(queue, &guard).ok())
            {
                arrivals.make_visible(&mut locked);
            }
        }));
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
    /// The table's messages are announced before the ring's. A receiver who finds one of the ring's
    /// then sees that the table has an earlier one, and waits for the lock instead of overtaking it.
    fn make_visible(self, locked: &mut Locked<'_>) {
        self.in_table.iter().for_each(|&seq| locked.table.make_visible(seq, locked.rules));
        if !self.in_ring.is_empty() {
            locked.publish_first();
            make_visible(locked.queue, self.in_ring, None, locked.guard);
        }
    }
}

/// What to tell a caller whose `amount` a cap has refused.
#[cold]
pub(super) fn refusal(cap: Cap, amount: Amount, rules: &Rules) -> Stall {
    // Waiting cannot help what would not fit into an empty queue, whichever cap it has met first.
    let (max_messages, max_bytes) = rules.caps();
    let for_good = (max_messages.filter(|&limit| amount.messages > limit).map(Cap::Messages))
        .or(max_bytes.filter(|&limit| amount.payload_bytes > limit).map(Cap::Bytes));
    let name = rules.spec.name();
    let (setting, limit, more, unit) = match for_good.as_ref().unwrap_or(&cap) {
        Cap::Messages(limit) => ("max_messages", limit, amount.messages, "messages"),
        Cap::Bytes(limit) => ("max_bytes", limit, amount.payload_bytes, "bytes"),
    };
    if for_good.is_some() {
        let text = format!(
            "{more} {unit} would pass the {setting} of queue {name:?}, which is {limit}, even if it \
             were empty; send less at once, or raise the cap"
        );
        return Stall::Failed(Error::new(ErrorKind::TooLarge, text));
    }
    let text = format!(
        "queue {name:?} is full: {more} more {unit} would pass its {setting} of {limit}; let it \
         drain, clear its dead letters or raise the cap"
    );
    Stall::AtCap(Error::new(ErrorKind::Full, text))
}
