//! Stepping over dead rows that cannot be removed.
//!
//! While any transaction in the database stays open, the index entries of finished messages stay where takes begin to look,
//! and each take would read them all. So once a search has passed very many, the next few start at *floors*: the last order
//! that was taken, and the time up to which no timer was due. What is written below a floor, such as a retry or a higher
//! priority, waits for the next whole search. That comes within a second, and whenever nothing lies above the floor.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use leaseq::internal::Mutex;

/// Entries that a search passes before it counts as cluttered. It takes about half a millisecond.
const MANY: u64 = 5000;
/// A whole search is followed by one from the floors for each so many entries that it has passed.
const ENTRIES_PER_TAKE: u64 = 250;
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// By the start of a range of orders. Only cluttered ranges are here.
#[derive(Default)]
pub(super) struct Clutter(Mutex<HashMap<String, Front>>);

struct Front {
    /// An order and a timer.
    floors: [String; 2],
    /// What the last whole search has allowed, and how much of that is left.
    allowed: u64,
    left: u64,
    searched_at: Instant,
}

/// What a take has found that has taken something.
pub(super) struct Found<'a> {
    pub(super) last_order: &'a str,
    pub(super) due_end: &'a str,
    pub(super) search: Search<'a>,
}

pub(super) enum Search<'a> {
    /// With the index entries that it has passed.
    Whole { passed: u64 },
    /// From this order.
    From(&'a str),
}

impl Clutter {
    /// Where a take may begin in `orders` and in `due`. `None` for a whole search, and other threads go on meanwhile.
    pub(super) fn floors(&self, orders: &Range<&str>, due: &Range<&str>) -> Option<[String; 2]> {
        let mut fronts = self.0.lock();
        let front = fronts.get_mut(orders.start)?;
        if front.left == 0 || front.searched_at.elapsed() > LONGEST_GAP {
            (front.left, front.searched_at) = (front.allowed, Instant::now());
            return None;
        }
        front.left -= 1;
        let [order, timer] = front.floors.clone();
        Some([order, timer.min(due.end.to_owned())])
    }

    /// A whole search has stopped at timers that were due, so the next take is to be one too.
    pub(super) fn search_again(&self, start: &str) {
        self.0.lock().get_mut(start).into_iter().for_each(|front| front.left = 0);
    }

    pub(super) fn note(&self, start: &str, Found { last_order, due_end, search }: Found<'_>) {
        let (mut fronts, floors) = (self.0.lock(), || [last_order, due_end].map(str::to_owned));
        match (fronts.get_mut(start), search) {
            (_, Search::Whole { passed: ..MANY }) => drop(fronts.remove(start)),
            // A whole search may have lowered the floor since this one began, and that must stand.
            (Some(front), Search::From(order)) if order <= &*front.floors[0] => {
                front.floors = floors()
            }
            (Some(front), Search::Whole { passed }) => {
                let allowed = passed / ENTRIES_PER_TAKE;
                *front = Front { floors: floors(), allowed, left: allowed, ..*front };
            }
            // The first search marks the entries that can go, and the next skips those. So only a second one counts.
            (None, Search::Whole { .. }) => drop(fronts.insert(
                start.into(),
                Front { floors: floors(), allowed: 0, left: 0, searched_at: Instant::now() },
            )),
            (_, Search::From(_)) => {}
        }
    }
}
