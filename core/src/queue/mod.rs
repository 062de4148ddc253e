//! A queue: an in-memory view of the log.
//!
//! A plain message lives in the lock-free [`ring`] until its first delivery ends. A message with a
//! delay, group or dedupe key, and any message that comes back, lives in the [`table`], behind the
//! queue's lock. A message moves from the ring to the table, never the other way.
//!
//! No call here blocks on the disk or sleeps. One that cannot go on says why with a [`Stall`], having
//! changed nothing that it does not report, and [`drive`] runs it again.

mod admin;
mod alarms;
mod block;
mod bound;
mod carry;
mod draft;
pub(crate) mod drive;
mod enqueue;
mod entry;
mod front;
mod groups;
mod index;
mod inspect;
pub(crate) mod joint;
mod key_map;
mod keys;
mod locked;
mod order;
pub(crate) mod plan;
mod rebuild;
mod receive;
pub(crate) mod record;
mod ring;
mod rules;
mod seq_set;
mod settle;
mod state;
pub(crate) mod summary;
mod table;
mod tally;
mod timers;
mod word;

use std::sync::Arc;

use crossbeam_utils::CachePadded;

pub(crate) use alarms::Alarms;
pub(crate) use carry::{DeadRange, Footprint};
pub(crate) use drive::{Done, Stall, Step};
pub(crate) use rebuild::Rebuild;
pub(crate) use rules::Rules;

use crate::api::{MessageId, QueueSpec, StoredMessage};
use crate::clock::Millis;
use crate::error::{Error, ErrorKind, Result};
use crate::log::{Log, Position};
use crate::sync::rcu_list::RcuList;
use crate::sync::shim::{AtomicU64, Guard, Mutex, pin};
use crate::sync::signal::Signal;
use order::{Rank, Seq};
use record::Stored;
use ring::Ring;
use table::Table;
use tally::{Amount, Tally};

pub(crate) struct QueueState {
    /// The subject of the queue's records.
    pub(crate) number: u32,
    pub(crate) name: Box<str>,
    log: Arc<Log>,
    /// The last is in force. It changes only under the table's lock.
    rules: RcuList<Rules>,
    ring: Ring,
    tally: Tally,
    /// Padded, so that compaction stays off the lines that plain calls read.
    table: CachePadded<Mutex<Table>>,
    /// The table's best deliverable [`Rank`], so that plain receives need not take the lock to ask.
    table_first: AtomicU64,
    /// The time of the table's next timer, for the same reason.
    table_due: AtomicU64,
    /// Held while a purge or the copy of a window is written, so that no copy follows its purge.
    purged_below: Mutex<Seq>,
    /// The names that ring leases refer to by number.
    consumers: RcuList<Arc<str>>,
    /// Where receivers wait.
    deliverable: Signal,
    /// Where producers wait at a cap.
    room: Signal,
    alarms: Arc<Alarms>,
    /// When this queue's alarm is set for.
    alarm_at: AtomicU64,
    this: std::sync::Weak<Self>,
}

/// What a queue starts with.
struct Contents {
    ring: Ring,
    table: Table,
    held: Amount,
    purged_below: Seq,
}

impl QueueState {
    /// An empty queue, of which the log knows nothing until [`store`](Self::store).
    pub(crate) fn new(
        number: u32,
        spec: QueueSpec,
        log: Arc<Log>,
        alarms: Arc<Alarms>,
    ) -> Arc<Self> {
        let ring = Ring::new(Vec::new(), Seq(0), 0);
        let contents = Contents {
            ring,
            table: Table::default(),
            held: Amount::default(),
            purged_below: Seq(0),
        };
        Self::with(number, Rules::new(spec, false), contents, log, alarms)
    }

    fn with(
        number: u32,
        rules: Rules,
        Contents { ring, table, held, purged_below }: Contents,
        log: Arc<Log>,
        alarms: Arc<Alarms>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            number,
            name: rules.spec.name().into(),
            log,
            rules: RcuList::new([rules]),
            ring,
            tally: Tally::new(held),
            table_first: AtomicU64::new(table.first().0),
            table_due: AtomicU64::new(table.due().0),
            table: Mutex::new(table).into(),
            purged_below: Mutex::new(purged_below),
            consumers: RcuList::new([]),
            deliverable: Signal::new(),
            room: Signal::new(),
            alarms,
            alarm_at: AtomicU64::new(Millis::NEVER.0),
            this: this.clone(),
        })
    }

    pub(crate) fn spec(&self) -> QueueSpec {
        self.rules(&pin()).spec.clone()
    }

    /// Wakes everyone who waits here, to look again.
    pub(crate) fn wake_all(&self) {
        self.deliverable.notify_all();
        self.room.notify_all();
    }

    #[inline]
    fn rules<'g>(&'g self, guard: &'g Guard) -> &'g Rules {
        let all = self.rules.load(guard);
        all[all.len() - 1]
    }

    /// The rules, if the queue can still be used.
    #[inline(always)]
    fn check<'g>(&'g self, guard: &'g Guard) -> Result<&'g Rules> {
        self.log.check()?;
        let rules = self.rules(guard);
        if rules.is_dropped { Err(dropped(rules)) } else { Ok(rules) }
    }

    /// The id of a message that is being enqueued.
    #[inline]
    fn new_id(&self, seq: Seq) -> MessageId {
        MessageId { epoch: self.log.epoch, queue: self.number, seq: seq.0 }
    }

    /// A message with its checksum verified.
    #[inline(always)]
    fn verified(&self, position: Position, guard: &Guard) -> Option<StoredMessage> {
        let record = self.log.glance(position, guard)?;
        Stored::read(&record)?.share_if_intact(&record)
    }

    /// A message unverified, for its small fields.
    fn glance<'g>(&'g self, position: Position, guard: &'g Guard) -> Option<Stored<'g>> {
        Stored::read(&self.log.glance(position, guard)?)
    }

    /// Counts out messages that were not leased in the ring, and lets producers have their room.
    fn count_out(&self, amount: Amount) {
        self.tally.leave(amount);
        self.room.notify_all();
    }

    /// Takes back messages that were counted in, and then could not be stored.
    #[cold]
    fn count_back(&self, amount: Amount) {
        self.tally.disown(amount.messages);
        self.count_out(amount);
    }

    #[inline]
    fn table_first(&self) -> Rank {
        Rank(self.table_first.load(crate::sync::shim::Ordering::SeqCst))
    }
}

#[cold]
fn dropped(rules: &Rules) -> Error {
    let text = format!("queue {:?} has been dropped; declare it again", rules.spec.name());
    Error::new(ErrorKind::NoQueue, text)
}
