//! Where producers wait for room under a cap. Each says what it needs, so only those who fit are woken.

use std::collections::{BTreeMap, BTreeSet};

use super::contain::take_failed_wakes;
use super::shim::{self, AtomicUsize, Event, Mutex, Ordering::SeqCst};
use super::signal::Sleeper;

/// How many of the longest waiters are offered room before the smallest need is. Without them, small needs
/// that keep coming would pass a slightly larger one for ever.
const FAVOURED: usize = 16;

/// An amount of room. A count that no cap limits is zero in a need, and `u32::MAX` in what is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Room {
    pub(crate) messages: u32,
    pub(crate) bytes: u32,
}

impl Room {
    /// A count in 32 bits, which hold more than any one call needs.
    pub(crate) fn count(count: u64) -> u32 {
        count.try_into().unwrap_or(u32::MAX)
    }
}

/// A waiter calls [`join`](Self::join), tries again, and only then sleeps, as with a `Signal`. A wake-up
/// takes it out of the line. It may then leave room unused, by taking less, by not fitting any more, or by
/// giving up. So a waiter whose [`Place::leave`] says that it was woken must call [`wake`](Self::wake) too.
pub(crate) struct Line {
    sleepers: AtomicUsize,
    waiters: Mutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    by_ticket: BTreeMap<u64, (Room, Event)>,
    by_need: BTreeSet<(Room, u64)>,
    next_ticket: u64,
}

/// One waiter's place in a line.
pub(crate) struct Place<'a> {
    line: &'a Line,
    /// `None` once it has left.
    pub(crate) ticket: Option<u64>,
    pub(crate) need: Room,
    pub(crate) sleeper: Option<Sleeper<'a>>,
}

impl Line {
    pub(crate) fn new() -> Self {
        Self { sleepers: AtomicUsize::new(0), waiters: Mutex::new(Waiters::default()) }
    }

    /// One that has only looked again, without a wake-up, keeps its turn by giving its `old` ticket.
    pub(crate) fn join(&self, need: Room, old: Option<u64>) -> Place<'_> {
        let event = Event::new();
        let listener = event.listen();
        let mut waiters = self.waiters.lock();
        let ticket = old.unwrap_or(waiters.next_ticket);
        waiters.next_ticket += 1;
        waiters.by_ticket.insert(ticket, (need, event));
        waiters.by_need.insert((need, ticket));
        drop(waiters);
        let sleeper = Some(Sleeper::new(listener, &self.sleepers));
        Place { line: self, ticket: Some(ticket), need, sleeper }
    }

    #[inline]
    pub(crate) fn has_sleepers(&self) -> bool {
        shim::write_then_read();
        self.sleepers.load(SeqCst) > 0
    }

    /// Wakes up to `count` waiters who together fit into `free`.
    pub(crate) fn wake(&self, mut free: Room, mut count: usize) {
        while count > 0 {
            // A waker is the program's code, so it runs after unlocking.
            let Some((need, event)) = self.waiters.lock().take_fitting(free) else { return };
            shim::wake(&event, 1);
            if take_failed_wakes() == 0 {
                free = Room {
                    messages: free.messages - need.messages,
                    bytes: free.bytes - need.bytes,
                };
                count -= 1;
            }
        }
    }

    pub(crate) fn wake_all(&self) {
        if !self.has_sleepers() {
            return;
        }
        let mut waiters = self.waiters.lock();
        waiters.by_need.clear();
        let all = std::mem::take(&mut waiters.by_ticket);
        drop(waiters);
        all.values().for_each(|(_, event)| shim::wake(event, 1));
        take_failed_wakes();
    }
}

impl Waiters {
    fn take_fitting(&mut self, free: Room) -> Option<(Room, Event)> {
        let fits = |need: Room| need.messages <= free.messages && need.bytes <= free.bytes;
        let mut favoured = self.by_ticket.iter().take(FAVOURED);
        if let Some((&ticket, _)) = favoured.find(|(_, waiter)| fits(waiter.0)) {
            return self.remove(ticket);
        }
        // Of the needs with one count of messages, only the first can have few enough bytes.
        let mut from = Room::default();
        loop {
            let next = self.by_need.range((from, 0)..).next();
            let &(need, ticket) = next.filter(|next| next.0.messages <= free.messages)?;
            if fits(need) {
                return self.remove(ticket);
            }
            from.messages = need.messages.checked_add(1)?;
        }
    }

    fn remove(&mut self, ticket: u64) -> Option<(Room, Event)> {
        self.by_ticket
            .remove(&ticket)
            .inspect(|waiter| _ = self.by_need.remove(&(waiter.0, ticket)))
    }
}

impl Place<'_> {
    /// Leaves the line. True if a wake-up had taken this waiter out already.
    pub(crate) fn leave(&mut self) -> bool {
        self.ticket.take().is_some_and(|ticket| self.line.waiters.lock().remove(ticket).is_none())
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
