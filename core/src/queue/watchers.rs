//! How a set of queues hears that one of them is worth another look.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::set::Board;
use crate::clock::Millis;
use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{AtomicU64, Mutex, fence};

/// Each is told once, and then forgotten. As with a `Signal`, a set adds itself and then looks at the queue again,
/// so either it sees a change or whoever made that sees the set.
pub(super) struct Watchers {
    /// By the address of their board.
    all: Mutex<BTreeMap<usize, Watcher>>,
    /// No watcher's `due` is later, and it is zero only if there is no watcher. It changes under the lock of `all`.
    latest_due: AtomicU64,
}

struct Watcher {
    board: Weak<Board>,
    /// The queue's index in the set.
    member: usize,
    /// The set looks again by itself at this time, so it need hear only of earlier timers.
    due: Millis,
}

impl Watchers {
    pub(super) fn new() -> Self {
        Self { all: Mutex::new(BTreeMap::new()), latest_due: AtomicU64::new(0) }
    }

    /// It follows a `Signal::has_sleepers`, which orders it after the caller's change.
    #[inline]
    pub(super) fn has_any(&self) -> bool {
        self.latest_due.load(SeqCst) > 0
    }

    /// Returns when the set must look again by itself: what `due` says once the set has been added.
    pub(super) fn add(
        &self,
        board: &Arc<Board>,
        member: usize,
        due: impl FnOnce() -> Millis,
    ) -> Millis {
        let mut all = self.all.lock();
        let latest = self.latest_due.swap(Millis::NEVER.0, SeqCst);
        fence(SeqCst);
        let (due, new) =
            (due(), || Watcher { board: Arc::downgrade(board), member, due: Millis(0) });
        let watcher = all.entry(Arc::as_ptr(board).addr()).or_insert_with(new);
        // Another of the set's receivers may be about to rely on a later time that it got here.
        watcher.due = watcher.due.max(due);
        self.latest_due.store(latest.max(due.0).max(1), SeqCst);
        due
    }

    pub(super) fn remove(&self, board: &Board) {
        let mut all = self.all.lock();
        all.remove(&std::ptr::from_ref(board).addr());
        if all.is_empty() {
            self.latest_due.store(0, SeqCst);
        }
    }

    #[inline]
    pub(super) fn tell_all(&self) {
        if self.has_any() {
            self.tell(|_| true);
        }
    }

    pub(super) fn tell_of_timer(&self, due: Millis) {
        if due.0 < self.latest_due.load(SeqCst) {
            self.tell(|watcher| due < watcher.due);
        }
    }

    #[cold]
    fn tell(&self, is_concerned: impl Fn(&Watcher) -> bool) {
        let (mut all, mut told) = (self.all.lock(), Vec::new());
        all.retain(|_, watcher| {
            told.extend(is_concerned(watcher).then(|| (watcher.board.clone(), watcher.member)));
            !is_concerned(watcher)
        });
        self.latest_due
            .store(all.values().map(|watcher| watcher.due.0.max(1)).max().unwrap_or(0), SeqCst);
        // The last handle of a board may be dropped below, and the board then removes itself.
        drop(all);
        for (board, member) in told {
            board.upgrade().inspect(|board| board.wake(member));
        }
    }
}
