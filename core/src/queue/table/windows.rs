//! The ends of dedupe windows, in order.

use std::collections::{BTreeSet, VecDeque};

use crate::clock::Millis;
use crate::collections::Id;

/// The most windows that one allocation holds, and so the most that its growth moves.
const CHUNK: usize = 1024;

/// A queue's windows have one length, so they end in the order in which they begin. Only a shortened
/// window, or a reopen, brings some out of order.
#[derive(Default)]
pub(super) struct Windows {
    /// No chunk is empty.
    in_order: VecDeque<VecDeque<Window>>,
    /// Those that end before the last of `in_order` did when they came.
    others: BTreeSet<Window>,
    len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub(super) struct Window {
    pub(super) until: Millis,
    pub(super) key: Id,
}

impl Windows {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn insert(&mut self, new: Window) {
        match self.in_order.back_mut() {
            Some(chunk) if chunk.back().is_some_and(|last| new.until.0 < last.until.0) => {
                self.len += usize::from(self.others.insert(new));
                return;
            }
            Some(chunk) if chunk.len() < CHUNK => chunk.push_back(new),
            _ => self.in_order.push_back([new].into()),
        }
        self.len += 1;
    }

    /// The earliest end.
    #[inline]
    pub(super) fn earliest(&self) -> Option<Millis> {
        let in_order = self.in_order.front().and_then(VecDeque::front).map(|first| first.until);
        let Some(other) = self.others.first() else { return in_order };
        Some(in_order.unwrap_or(Millis::NEVER).min(other.until))
    }

    /// Takes out the window that ends first.
    pub(super) fn pop(&mut self) -> Option<Window> {
        let earliest = self.earliest()?;
        self.len -= 1;
        if self.others.first().is_some_and(|other| earliest == { other.until }) {
            return self.others.pop_first();
        }
        let chunk = self.in_order.front_mut()?;
        let first = chunk.pop_front();
        if chunk.is_empty() {
            self.in_order.pop_front();
            if self.in_order.len() < self.in_order.capacity() / 4 {
                self.in_order.shrink_to(self.in_order.len() * 2);
            }
        }
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collections::{Hashed, StringMap};

    #[test]
    fn windows_come_out_in_the_order_of_their_ends() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut windows, mut plain) = (Windows::default(), BTreeSet::new());
        let mut keys = StringMap::default();
        for step in 0..12 * CHUNK as u64 {
            if random.u8(..10) < if step < 5 * CHUNK as u64 { 9 } else { 1 } {
                let (key, ()) = keys.find_or_insert_with(Hashed::new(&step.to_string()), || ());
                let early = if random.u8(..8) == 0 { random.u64(..900) } else { 0 };
                let window = Window { until: Millis(1000 + step / 3 - early), key };
                windows.insert(window);
                plain.insert(window);
            } else {
                let (earliest, first) = (windows.earliest(), windows.pop());
                assert_eq!(first.map(|first| first.until), earliest);
                assert!(first.is_none_or(|first| plain.remove(&first)));
            }
            assert_eq!(windows.earliest(), plain.first().map(|first| first.until));
            assert_eq!(windows.len(), plain.len());
        }
    }
}
