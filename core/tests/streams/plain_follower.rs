//! A follower as the manual describes it: a bounded queue, into which each event and delta is put.

use std::collections::VecDeque;

pub(crate) struct PlainFollower {
    capacity: usize,
    /// How many events it has had.
    pub(crate) had: usize,
    /// What it gets next, whatever its queue holds.
    history: VecDeque<Told>,
    queue: VecDeque<Told>,
    pub(crate) is_live: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Told {
    Event,
    /// The payload is the key, which is 0 for none, and then a number.
    Delta([u8; 2]),
    Tip(usize),
    Reset(usize),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Losses {
    pub(crate) resets: u64,
    pub(crate) evictions: u64,
}

impl PlainFollower {
    pub(crate) fn new(capacity: usize, had: usize, tip: usize) -> Self {
        let (history, queue) = Default::default();
        let mut this = Self { capacity, had, history, queue, is_live: false };
        this.go_live_if_near(tip);
        this
    }

    /// False if it was not taken. `tip` counts an event that arrives.
    pub(crate) fn send(&mut self, arrival: Told, tip: usize, losses: &mut Losses) -> bool {
        if !self.is_live {
            return false;
        }
        self.queue.push_back(arrival);
        if self.queue.len() <= self.capacity {
            return true;
        }
        let key =
            |at: usize| if let Told::Delta([key, _]) = self.queue[at] { Some(key) } else { None };
        let mut deltas = (0..self.queue.len()).filter(|&at| key(at).is_some());
        let is_superseded = |&at: &usize| {
            key(at) != Some(0) && (at + 1..self.queue.len()).any(|later| key(later) == key(at))
        };
        let Some(victim) = deltas.clone().find(is_superseded).or(deltas.next()) else {
            (self.queue, self.is_live) = ([Told::Reset(tip)].into(), false);
            losses.resets += 1;
            return false;
        };
        losses.evictions += 1;
        self.queue.remove(victim);
        victim < self.capacity
    }

    /// Whether it has had its `Tip`, and no `Reset` since.
    pub(crate) fn is_past_history(&self) -> bool {
        self.is_live && self.history.is_empty()
    }

    pub(crate) fn next(&mut self, tip: usize) -> Option<Told> {
        if !self.is_live && self.queue.is_empty() && !self.go_live_if_near(tip) {
            return Some(Told::Event);
        }
        self.history.pop_front().or_else(|| self.queue.pop_front())
    }

    fn go_live_if_near(&mut self, tip: usize) -> bool {
        self.is_live = tip - self.had <= self.capacity;
        if self.is_live {
            self.history = (self.had..tip).map(|_| Told::Event).chain([Told::Tip(tip)]).collect();
        }
        self.is_live
    }
}
