//! What one connection holds of the budget.

use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Poll};

use leaseq::{Error, ErrorKind};

use super::budget::{AccountId, Budget, WaiterKey};

/// What each [`Part`] may hold however full the budget is.
pub(crate) const SMALL_BYTES: usize = 4 << 10;
const PARTS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    /// Input that has not been served.
    Requests,
    /// Output that has not been sent.
    Replies,
    /// What a request has left behind: an open transaction, or the messages of a blocked put.
    Kept,
}

/// How many more bytes an account needed, and was denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shortage(pub(crate) usize);

/// Dropping it gives everything back.
pub(crate) struct Account {
    budget: Rc<Budget>,
    id: AccountId,
    parts: [Cell<usize>; PARTS],
    waiting: Cell<Option<WaiterKey>>,
}

/// An account's [`Part::Kept`], which is given back when this is dropped.
pub(crate) struct Hold(Rc<Account>);

impl Account {
    pub(crate) fn new(budget: Rc<Budget>) -> Rc<Self> {
        let id = budget.open_account();
        Rc::new(Self { budget, id, parts: Default::default(), waiting: Cell::default() })
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Whether it holds no more than any connection may.
    #[inline]
    pub(crate) fn is_small(&self) -> bool {
        self.total() <= PARTS * SMALL_BYTES
    }

    /// Adds `bytes` to `part`, before they are allocated.
    pub(crate) fn take(&self, part: Part, bytes: usize) -> Result<(), Shortage> {
        let grown = self.parts[part as usize].get() + bytes;
        if bytes > 0 && grown > SMALL_BYTES && !self.fits_without_reserve(bytes) {
            self.check(bytes)?;
            self.budget.take_reserve(self.id);
        }
        self.set(part, grown);
        Ok(())
    }

    /// Records what `part` holds now.
    #[inline]
    pub(crate) fn set(&self, part: Part, bytes: usize) {
        match self.parts[part as usize].replace(bytes) {
            old if old < bytes => self.budget.add(bytes - old),
            old if old > bytes => self.budget.give_back(self.id, old - bytes, self.is_small()),
            _ => {}
        }
    }

    /// Whether there is room for `bytes` more. It takes nothing.
    pub(crate) fn check(&self, bytes: usize) -> Result<(), Shortage> {
        let budget = &self.budget;
        let has_room = self.fits_without_reserve(bytes)
            || (budget.may_use_reserve(self.id) && budget.used() + bytes <= budget.limit());
        if has_room { Ok(()) } else { Err(Shortage(bytes)) }
    }

    /// Makes room for a reply of `bytes` that is about to be written whole.
    #[inline]
    pub(crate) fn reserve_reply(&self, bytes: usize) -> Result<(), Shortage> {
        if bytes <= SMALL_BYTES { Ok(()) } else { self.take(Part::Replies, bytes) }
    }

    /// Ready once `shortage` has passed. An account waits for one at a time, the last that was polled.
    pub(crate) fn poll_room(&self, Shortage(bytes): Shortage, cx: &Context<'_>) -> Poll<()> {
        self.stop_waiting();
        if self.check(bytes).is_ok() {
            return Poll::Ready(());
        }
        let key = (self.budget.ceiling(self.total() + bytes).saturating_sub(bytes), self.id);
        self.budget.add_waiter(key, bytes, cx.waker().clone());
        self.waiting.set(Some(key));
        Poll::Pending
    }

    #[inline]
    pub(crate) fn stop_waiting(&self) {
        if let Some(key) = self.waiting.take() {
            self.budget.remove_waiter(key);
        }
    }

    /// For a follower that is not reading: ready once it must give up the deltas that wait for it.
    pub(crate) fn poll_too_many_deltas(&self, cx: &Context<'_>) -> Poll<()> {
        if self.budget.has_too_many_deltas() {
            return Poll::Ready(());
        }
        self.budget.add_laggard(self.id, cx.waker().clone());
        Poll::Pending
    }

    /// Whether `shortage` would pass if every other connection closed and the replies were read.
    pub(crate) fn could_pass(&self, Shortage(bytes): Shortage) -> bool {
        self.total() - self.parts[Part::Replies as usize].get() + bytes <= self.budget.limit()
    }

    /// The error for a client that does not wait for `shortage` to pass.
    #[cold]
    pub(crate) fn refusal(&self, shortage: Shortage) -> Error {
        let (limit, Shortage(bytes)) = (self.budget.limit(), shortage);
        if self.could_pass(shortage) {
            let text = format!(
                "the server's memory budget of {limit} bytes has no room for {bytes} more; nothing \
                 was done, so try again later"
            );
            return Error::new(ErrorKind::Unavailable, text);
        }
        let text = format!(
            "this needs more than the server's whole memory budget of {limit} bytes; send or ask \
             for less at once, or raise --max-memory"
        );
        Error::new(ErrorKind::TooLarge, text)
    }

    #[inline]
    fn total(&self) -> usize {
        self.parts.iter().map(Cell::get).sum()
    }

    fn fits_without_reserve(&self, bytes: usize) -> bool {
        self.budget.used() + bytes <= self.budget.ceiling(self.total() + bytes)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.stop_waiting();
        self.budget.remove_laggard(self.id);
        self.budget.give_back(self.id, self.total(), true);
    }
}

impl Hold {
    /// An account has one at a time.
    pub(crate) fn new(account: &Rc<Account>) -> Self {
        debug_assert_eq!(account.parts[Part::Kept as usize].get(), 0, "another holds this part");
        Self(account.clone())
    }

    pub(crate) fn take(&self, bytes: usize) -> Result<(), Shortage> {
        self.0.take(Part::Kept, bytes)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.set(Part::Kept, 0);
    }
}
