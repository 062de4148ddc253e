//! The parts of one queue.

use std::sync::{Arc, Weak};

use super::counters::Counters;
use super::record::{NOTE_BYTES, NewMessage, Stored};
use super::ring::{Ring, Slot, Word};
use super::rules::Cap;
use super::rules::{Amount, Rules, Seq, State};
use super::table::{SharedTable, Table};
use super::waiters::{Alarms, Waiters};
use crate::api::{Message, MessageId, QueueSpec, StoredMessage};
use crate::call::FirstNow;
use crate::call::driver::Waitable;
use crate::clock::{Millis, Moment};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::log::{Log, Place, Position, SpaceClass};
use crate::sync::line::{Line, Room};
use crate::sync::rcu_list::RcuList;
use crate::sync::shim::{Guard, Ordering::SeqCst, pin};
use crate::sync::signal::Signal;

pub(crate) struct QueueState {
    /// The subject of the queue's records.
    pub(crate) number: u32,
    pub(crate) name: Box<str>,
    /// The last is in force. It changes only under the table's lock.
    rules: RcuList<Rules>,
    pub(super) ring: Ring,
    pub(super) table: SharedTable,
    pub(super) counters: Counters,
    pub(super) waiters: Waiters,
    /// Upkeep tidies a queue in one call at a time, which keeps its time here.
    pub(super) tidy_began: FirstNow,
    pub(super) this: Weak<Self>,
    /// It is the last field, since the log collects what the others retire when they are dropped.
    pub(super) log: Arc<Log>,
}

/// What a queue starts with.
pub(super) struct Contents {
    pub(super) ring: Ring,
    pub(super) table: Table,
    pub(super) held: Amount,
}

impl QueueState {
    /// An empty queue, of which the log knows nothing until `calls::store`.
    pub(crate) fn new(
        number: u32,
        spec: QueueSpec,
        log: Arc<Log>,
        alarms: Arc<Alarms>,
    ) -> Arc<Self> {
        let (table, held) = Default::default();
        let contents = Contents { ring: Ring::empty(), table, held };
        Self::with(number, Rules::new(spec, false), contents, log, alarms)
    }

    pub(super) fn with(
        number: u32,
        rules: Rules,
        Contents { ring, table, held }: Contents,
        log: Arc<Log>,
        alarms: Arc<Alarms>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            number,
            name: rules.spec.name().into(),
            log,
            table: SharedTable::new(table, &rules),
            waiters: Waiters::new(alarms, rules.routes()),
            rules: RcuList::new([rules]),
            ring,
            counters: Counters::new(held),
            tidy_began: FirstNow::default(),
            this: this.clone(),
        })
    }

    pub(crate) fn spec(&self) -> QueueSpec {
        self.rules(&pin()).spec.clone()
    }

    /// The name of the queue that its dead letters move to.
    pub(crate) fn route(&self) -> Option<String> {
        self.rules(&pin()).settings().dead_letter_to.clone()
    }

    /// Has upkeep look for dead letters to move.
    #[cold]
    pub(crate) fn announce_outbound(&self) {
        self.waiters.alarms.outbound.add(self);
    }

    pub(crate) fn is_dropped(&self) -> bool {
        self.rules(&pin()).is_dropped
    }

    pub(crate) fn is_preallocated(&self) -> bool {
        self.ring.is_preallocated()
    }

    /// Gives the ring `blocks` of the full size to use and reuse.
    pub(crate) fn preallocate(&self, blocks: usize) {
        self.ring.preallocate(blocks);
    }

    /// Runs `look` under the table's lock.
    #[cfg(test)]
    pub(crate) fn with_table<T>(&self, look: impl FnOnce(&Table) -> T) -> T {
        look(&self.table.lock())
    }

    /// Wakes everyone who waits here, to look again.
    pub(crate) fn wake_all(&self) {
        self.waiters.offer(usize::MAX);
        self.waiters.room.wake_all();
    }

    #[inline]
    pub(super) fn rules<'g>(&'g self, guard: &'g Guard) -> &'g Rules {
        let all = self.rules.load(guard);
        all[all.len() - 1]
    }

    /// The caller holds the table's lock.
    pub(super) fn set_rules<'g>(&'g self, rules: &Rules, guard: &'g Guard) -> &'g Rules {
        self.rules.push_with(guard, |_| Some(rules.clone().into()));
        self.rules.remove_with(guard, |_| Some(0));
        self.waiters.routes.store(rules.routes(), SeqCst);
        self.wake_all();
        self.rules(guard)
    }

    /// The rules, if the queue can still be used.
    #[inline]
    pub(super) fn check<'g>(&'g self, guard: &'g Guard) -> Result<&'g Rules> {
        self.log.check()?;
        let rules = self.rules(guard);
        if rules.is_dropped { Err(dropped(rules)) } else { Ok(rules) }
    }

    /// No timer is earlier.
    #[inline]
    pub(super) fn due(&self) -> Millis {
        self.ring.due().min(self.table.due())
    }

    /// The id of a message that is being enqueued.
    #[inline]
    pub(super) fn new_id(&self, seq: Seq) -> MessageId {
        MessageId { epoch: self.log.epoch, queue: self.number, seq: seq.0 }
    }

    #[inline(always)]
    pub(super) fn new_message<'a>(
        &self,
        message: &'a Message<'a>,
        now: Moment,
        rules: &Rules,
    ) -> NewMessage<'a> {
        NewMessage::of(self.number, message, now, rules, &self.log.time)
    }

    /// A message with its checksum verified.
    #[inline(always)]
    pub(super) fn read(&self, place: Place<'_>) -> Option<StoredMessage> {
        let record = place.read_unverified()?;
        let stored = Stored::read(&record)?;
        let enqueued_at = self.log.time.wall_time(stored.enqueued_at);
        Stored { enqueued_at, ..stored }.share_if_intact(&record)
    }

    /// A message for its small fields.
    pub(super) fn read_unverified<'g>(
        &'g self,
        position: Position,
        guard: &'g Guard,
    ) -> Option<Stored<'g>> {
        Stored::read(&self.log.read_unverified(position, guard)?)
    }

    /// A consumer's name or a dead letter's reason, cut to what a message was charged for if the log
    /// lives on its reserve.
    #[inline]
    pub(super) fn affordable_note<'a>(&self, note: &'a str) -> &'a str {
        let is_affordable = note.len() <= NOTE_BYTES || self.log.space.allows(SpaceClass::Advance);
        if is_affordable { note } else { limits::cut(note, NOTE_BYTES) }
    }

    /// The state of a lease in the ring, with its expiry left as enqueued.
    pub(super) fn ring_lease(&self, slot: Slot<'_>, word: Word) -> State {
        let consumer = slot.consumer_name(word);
        State {
            version: word.version(),
            ..State::first_lease(self.log.epoch, word.due(), consumer)
        }
    }

    /// Counts `amount` in, under the caps. `credit` is about to leave in the same step.
    #[inline]
    pub(super) fn count_in(
        &self,
        amount: Amount,
        credit: Amount,
        rules: &Rules,
    ) -> Result<(), Cap> {
        self.counters.enter(amount, credit, rules.caps(), || self.offer_room(1))
    }

    /// Counts out messages that were not leased in the ring, and lets producers have their room.
    pub(super) fn count_out(&self, amount: Amount) {
        self.counters.leave(amount);
        self.offer_room(amount.messages as usize);
    }

    /// Wakes a producer for each of `count` messages that have left, if one fits. Each hands on what room it
    /// leaves, so a large message makes way for many small ones.
    #[inline]
    pub(super) fn offer_room(&self, count: usize) {
        if self.waiters.room.has_sleepers() {
            self.wake_producers(count);
        }
    }

    #[cold]
    fn wake_producers(&self, count: usize) {
        // Such producers wait only while all messages are leased or dead. Once one has got in, each of the
        // others can get in by discarding.
        if self.rules(&pin()).settings().discard_oldest_when_full {
            return self.waiters.room.wake_all();
        }
        self.waiters.room.wake(self.free_room(), count);
    }

    fn free_room(&self) -> Room {
        let (messages, bytes) = self.counters.free(self.rules(&pin()).caps());
        Room { messages: Room::count(messages), bytes: Room::count(bytes) }
    }

    /// Takes back messages that were counted in, and then could not be stored.
    #[cold]
    pub(super) fn count_back(&self, amount: Amount) {
        self.counters.disown(amount.messages);
        self.count_out(amount);
    }

    /// Wakes producers at the cap who could discard a message that has just begun to wait.
    #[inline]
    pub(super) fn offer_victim(&self, guard: &Guard) {
        let room = &self.waiters.room;
        if room.has_sleepers() && self.rules(guard).settings().discard_oldest_when_full {
            room.wake_all();
        }
    }
}

impl Waitable for QueueState {
    fn deliverable(&self) -> &Signal {
        &self.waiters.deliverable
    }

    fn producers(&self) -> Option<&Line> {
        Some(&self.waiters.room)
    }

    fn next_timer(&self) -> Millis {
        self.due()
    }

    fn hand_on_room(&self) {
        if self.waiters.room.has_sleepers() {
            self.waiters.room.wake(self.free_room(), 1);
        }
    }

    /// It also follows every lowering of [`due`](Self::due).
    #[inline]
    fn set_alarm(&self) {
        let Waiters { deliverable, room, watchers, routes, .. } = &self.waiters;
        if deliverable.has_sleepers()
            || room.has_sleepers()
            || watchers.has_any()
            || routes.load(SeqCst)
        {
            self.waiters.set_alarm(self);
        }
    }
}

#[cold]
fn dropped(rules: &Rules) -> Error {
    let text = format!("queue {:?} has been dropped; declare it again", rules.spec.name());
    Error::new(ErrorKind::NoQueue, text)
}
