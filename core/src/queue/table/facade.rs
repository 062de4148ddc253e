//! All that the queue's lock guards.

use std::ops::{Deref, DerefMut};

use super::entries::{Entries, News};
use super::turns::Gate;
use crate::clock::Millis;
use crate::log::Position;
use crate::queue::record::Counts;
use crate::queue::ring::PurgedBlock;
use crate::queue::rules::{Rules, Seq, Totals};
use crate::storage::Lazy;

static NO_ENTRIES: Lazy<Entries> = Lazy::new(Entries::default);

/// It has the methods of its [`Entries`] too.
#[derive(Default)]
pub(crate) struct Table {
    /// Allocated by the first change, so that a queue of plain messages does not pay for it.
    entries: Option<Box<Entries>>,
    pub(super) gate: Gate,
    /// Blocks that a purge has taken out of the ring. The queue's counters include their messages until
    /// each block has been emptied.
    pub(crate) purged_blocks: Vec<PurgedBlock>,
    /// Every message and window below this number has been purged.
    pub(crate) purged_below: Seq,
    /// Where the queue's declaration is.
    pub(crate) declared_at: Position,
    pub(crate) discarded: u64,
    /// How many dead letters have moved to another queue in this run.
    pub(crate) routed: u64,
    /// Whether the last that was to move has had to stay.
    pub(crate) is_route_blocked: bool,
    /// What the newest record of counts says.
    pub(crate) logged_counts: Counts,
    /// The deliveries and acks that went through the table.
    passed: Totals,
    /// The totals last reported. Calls in flight blur a reading, and a counter must never fall.
    reported: Totals,
}

impl Deref for Table {
    type Target = Entries;

    #[inline]
    fn deref(&self) -> &Entries {
        self.entries.as_deref().unwrap_or_else(|| &NO_ENTRIES)
    }
}

impl DerefMut for Table {
    #[inline]
    fn deref_mut(&mut self) -> &mut Entries {
        self.entries.get_or_insert_default()
    }
}

impl Table {
    /// The [`due`](Self::due) of a table with work that waits for no time.
    pub(crate) const AT_ONCE: Millis = Millis(0);

    /// No timer is earlier. Purged blocks count as due, so whoever needs exact counts empties them.
    #[inline]
    pub(crate) fn due(&self, rules: &Rules) -> Millis {
        if self.purged_blocks.is_empty() {
            self.timers_due(rules).min(self.gate.due())
        } else {
            Self::AT_ONCE
        }
    }

    /// A table that `fill` has inserted entries and restored windows into. It may do nothing else.
    pub(crate) fn load<T>(fill: impl FnOnce(&mut Self) -> T) -> (Self, T) {
        let mut table = Self::default();
        table.keys.begin_loading();
        let outcome = fill(&mut table);
        table.keys.end_loading();
        table.take_news();
        table.shrink();
        (table, outcome)
    }

    pub(crate) fn count_delivery(&mut self) {
        self.passed.delivered += 1;
    }

    pub(crate) fn count_ack(&mut self) {
        self.passed.acked += 1;
    }

    /// Adds the table's own totals to those of the ring.
    pub(crate) fn totals(&mut self, ring: Totals) -> Totals {
        let Self { passed, reported, .. } = self;
        *reported = Totals {
            enqueued: ring.enqueued.max(reported.enqueued),
            delivered: (ring.delivered + passed.delivered).max(reported.delivered),
            acked: (ring.acked + passed.acked).max(reported.acked),
        };
        *reported
    }

    /// What has happened since the last call.
    #[inline]
    pub(crate) fn take_news(&mut self) -> News {
        self.entries.as_deref_mut().map(Entries::take_news).unwrap_or_default()
    }

    /// Takes out every entry, key and window. Freeing them takes time in proportion.
    pub(crate) fn take_entries(&mut self) -> Option<Box<Entries>> {
        self.entries.take()
    }

    /// Gives back the memory of a table that has become empty.
    pub(crate) fn shrink(&mut self) {
        self.entries.take_if(|entries| entries.is_empty());
    }
}
