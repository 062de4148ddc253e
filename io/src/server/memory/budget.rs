//! The sum of what all connections hold, and those that wait for it to fall.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Waker;

/// An account that holds more is large, and must leave room for those that are not.
const LARGE_BYTES: usize = 1 << 20;

pub(super) type AccountId = u64;

/// The highest use of the budget at which a waiter has room without the reserve, and who it is.
pub(super) type WaiterKey = (usize, AccountId);

pub(crate) struct Budget {
    limit: usize,
    in_accounts: Cell<usize>,
    /// Any thread may drop a delta.
    pub(super) in_deltas: Arc<AtomicUsize>,
    peak: Cell<usize>,
    last_account: Cell<AccountId>,
    reserve_holder: Cell<Option<AccountId>>,
    /// Each with the bytes that it waits for.
    waiters: RefCell<BTreeMap<WaiterKey, (usize, Waker)>>,
    /// The followers that are not reading. They are woken to give up their deltas.
    laggards: RefCell<BTreeMap<AccountId, Waker>>,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self {
            limit,
            in_accounts: Cell::default(),
            in_deltas: Arc::default(),
            peak: Cell::default(),
            last_account: Cell::default(),
            reserve_holder: Cell::default(),
            waiters: RefCell::default(),
            laggards: RefCell::default(),
        })
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    #[inline]
    pub(crate) fn used(&self) -> usize {
        self.in_accounts.get() + self.in_deltas.load(SeqCst)
    }

    /// The most that has ever been used.
    pub(crate) fn peak(&self) -> usize {
        self.peak.get()
    }

    /// How many connections wait for room.
    pub(crate) fn waiting(&self) -> usize {
        self.waiters.borrow().len()
    }

    /// What the holder of the reserve is sure to have room for.
    pub(crate) fn reserve_bytes(&self) -> usize {
        self.limit / 4
    }

    /// Whether there is room for what only saves time, such as reading or replying ahead.
    #[inline]
    pub(crate) fn has_spare(&self) -> bool {
        self.used() < self.ceiling(usize::MAX)
    }

    /// Whether a client that holds memory to no purpose is in the way of others.
    pub(crate) fn is_short(&self) -> bool {
        !self.has_spare() || self.waiting() > 0
    }

    /// How far an account that would hold `bytes` may fill the budget without the reserve.
    #[inline]
    pub(super) fn ceiling(&self, bytes: usize) -> usize {
        self.limit / 8 * if bytes > LARGE_BYTES { 5 } else { 6 }
    }

    pub(super) fn open_account(&self) -> AccountId {
        self.last_account.update(|last| last + 1);
        self.last_account.get()
    }

    pub(super) fn may_use_reserve(&self, id: AccountId) -> bool {
        self.reserve_holder.get().is_none_or(|holder| holder == id)
    }

    pub(super) fn take_reserve(&self, id: AccountId) {
        debug_assert!(self.may_use_reserve(id), "the reserve has one holder");
        self.reserve_holder.set(Some(id));
    }

    #[inline]
    pub(super) fn add(&self, bytes: usize) {
        self.in_accounts.update(|held| held + bytes);
        self.note_peak();
    }

    #[inline]
    pub(super) fn note_peak(&self) {
        self.peak.update(|peak| peak.max(self.used()));
    }

    /// Takes back `bytes` from an account, which `is_small` if it has no further use for the reserve.
    #[inline]
    pub(super) fn give_back(&self, id: AccountId, bytes: usize, is_small: bool) {
        self.in_accounts.update(|held| held - bytes);
        if self.reserve_holder.get() == Some(id) && (is_small || self.has_spare()) {
            self.reserve_holder.set(None);
        }
        if self.waiting() > 0 {
            self.wake_waiters();
        }
    }

    /// Wakes as many as there is room for, and one more if the reserve is free.
    #[cold]
    pub(crate) fn wake_waiters(&self) {
        let (mut waiters, mut used) = (self.waiters.borrow_mut(), self.used());
        while let Some(waiter) = waiters.last_entry().filter(|waiter| used <= waiter.key().0) {
            let (bytes, waker) = waiter.remove();
            used += bytes;
            waker.wake();
        }
        if self.reserve_holder.get().is_none()
            && let Some((_, (_, waker))) = waiters.pop_last()
        {
            waker.wake();
        }
    }

    pub(super) fn add_waiter(&self, key: WaiterKey, bytes: usize, waker: Waker) {
        self.waiters.borrow_mut().insert(key, (bytes, waker));
    }

    pub(super) fn remove_waiter(&self, key: WaiterKey) {
        self.waiters.borrow_mut().remove(&key);
    }

    /// Whether followers that are not reading must give up the deltas that wait for them.
    pub(super) fn has_too_many_deltas(&self) -> bool {
        self.in_deltas.load(SeqCst) > self.limit / 8
    }

    pub(super) fn add_laggard(&self, id: AccountId, waker: Waker) {
        self.laggards.borrow_mut().insert(id, waker);
    }

    pub(super) fn remove_laggard(&self, id: AccountId) {
        self.laggards.borrow_mut().remove(&id);
    }

    pub(super) fn wake_laggards(&self) {
        self.laggards.take().into_values().for_each(Waker::wake);
    }
}
