//! A table behind its lock, and what calls can learn of it or leave for it without the lock.

use std::ops::{Deref, DerefMut};

use crossbeam_utils::CachePadded;

use super::facade::Table;
use crate::clock::Millis;
use crate::queue::rules::{Rank, Rules, Seq};
use crate::sync::shim::Ordering::{Release, SeqCst};
use crate::sync::shim::{AtomicBool, AtomicU64, Mutex, MutexGuard, unlock_fairly};

/// Only the holder of the lock writes `first` and `due`. Either may be too low while the lock is held,
/// which only sends a caller to the lock.
pub(crate) struct SharedTable {
    /// Padded, so that compaction stays off the cache lines that plain calls read.
    table: CachePadded<Mutex<Table>>,
    /// The best deliverable [`Rank`], or `Rank::FIRST` while receivers must take turns under the lock.
    first: AtomicU64,
    /// No timer is earlier.
    due: AtomicU64,
    /// Hidden entries whose sync is done. The thread that syncs serves every queue and must not wait for
    /// the lock of one, so it leaves them here for the next holder to show.
    synced: Mutex<Vec<Seq>>,
    /// Set until `first` and `due` cover all of those. It changes only under the lock of `synced`.
    has_synced: AtomicBool,
}

/// A hold of the lock.
pub(crate) struct TableGuard<'a> {
    /// `None` only while it is dropped.
    guard: Option<MutexGuard<'a, Table>>,
    /// Whether to hand the lock to a waiting thread. Otherwise a thread that locks again at once mostly wins.
    pub(crate) unlocks_fairly: bool,
}

impl SharedTable {
    pub(crate) fn new(table: Table, rules: &Rules) -> Self {
        let (first, due) =
            (AtomicU64::new(first_of(&table, rules).0), AtomicU64::new(table.due(rules).0));
        let (synced, has_synced) = (Mutex::new(Vec::new()), AtomicBool::new(false));
        Self { table: Mutex::new(table).into(), first, due, synced, has_synced }
    }

    #[inline]
    pub(crate) fn lock(&self) -> TableGuard<'_> {
        TableGuard::new(self.table.lock())
    }

    pub(crate) fn try_lock(&self) -> Option<TableGuard<'_>> {
        self.table.try_lock().map(TableGuard::new)
    }

    #[inline]
    pub(crate) fn first(&self) -> Rank {
        if self.has_synced() { Rank::FIRST } else { Rank(self.first.load(SeqCst)) }
    }

    #[inline]
    pub(crate) fn due(&self) -> Millis {
        if self.has_synced() { Table::AT_ONCE } else { Millis(self.due.load(SeqCst)) }
    }

    /// Brings `first` and `due` up to date.
    #[inline(always)]
    pub(crate) fn publish(&self, table: &Table, rules: &Rules) {
        for (published, value) in
            [(&self.first, first_of(table, rules).0), (&self.due, table.due(rules).0)]
        {
            let old = published.load(SeqCst);
            if value < old {
                published.store(value, SeqCst);
            } else if value > old {
                // It pairs with the loads in `first` and `due`. Whoever still reads the old value only
                // takes the lock, so later reads of this thread may overtake the store.
                published.store(value, Release);
            }
        }
    }

    /// Lowers `first` and `due` for a message that is about to come.
    #[inline]
    pub(crate) fn expect(&self, first: Rank, due: Millis) {
        for (published, value) in [(&self.first, first.0), (&self.due, due.0)] {
            if published.load(SeqCst) > value {
                published.store(value, SeqCst);
            }
        }
    }

    #[inline]
    pub(crate) fn has_synced(&self) -> bool {
        self.has_synced.load(SeqCst)
    }

    /// Leaves hidden entries to be shown. Until they are, `first` and `due` send every caller to the lock.
    pub(crate) fn leave_synced(&self, seqs: &[Seq]) {
        let mut synced = self.synced.lock();
        synced.extend(seqs);
        self.has_synced.store(true, SeqCst);
    }

    /// Shows the entries that have been left so far.
    pub(crate) fn show_synced(&self, table: &mut Table, rules: &Rules) {
        let seqs = std::mem::take(&mut *self.synced.lock());
        seqs.into_iter().for_each(|seq| table.make_visible(seq));
        self.publish(table, rules);
        let synced = self.synced.lock();
        self.has_synced.store(!synced.is_empty(), SeqCst);
    }
}

#[inline(always)]
fn first_of(table: &Table, rules: &Rules) -> Rank {
    if table.takes_turns(rules) { Rank::FIRST } else { table.first() }
}

impl<'a> TableGuard<'a> {
    #[inline]
    fn new(guard: MutexGuard<'a, Table>) -> Self {
        #[cfg(test)]
        super::touched::begin_hold();
        Self { guard: Some(guard), unlocks_fairly: false }
    }
}

impl Deref for TableGuard<'_> {
    type Target = Table;

    #[inline]
    fn deref(&self) -> &Table {
        self.guard.as_ref().expect("only `drop` takes the guard")
    }
}

impl DerefMut for TableGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Table {
        self.guard.as_mut().expect("only `drop` takes the guard")
    }
}

impl Drop for TableGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(guard) = self.guard.take_if(|_| self.unlocks_fairly) {
            unlock_fairly(guard);
        }
    }
}
