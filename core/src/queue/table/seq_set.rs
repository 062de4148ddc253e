//! An ordered set of numbers that mostly lie close together.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::queue::rules::{Seq, set_bits};

/// A tree of 64-bit maps, which stays shallow where a tree of the numbers would not. A map's key is the
/// number of its first member divided by 64.
///
/// Members mostly come at the back and go at the front, so the words at both ends are kept out of the
/// tree. No word is zero.
#[derive(Default)]
pub(super) struct SeqSet {
    /// Before all others. `None` only if the set is empty.
    front: Option<(u64, u64)>,
    middle: BTreeMap<u64, u64>,
    /// After all others. It is not refilled from the tree.
    back: Option<(u64, u64)>,
    len: u64,
}

impl SeqSet {
    #[inline(always)]
    pub(super) fn set(&mut self, seq: Seq, is_member: bool) {
        if is_member { self.insert(seq) } else { self.remove(seq) }
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, seq: Seq) {
        let key = seq.0 / 64;
        let word = match (&mut self.front, &mut self.back) {
            (None, _) => {
                (self.front, self.len) = (Some((key, bit(seq))), 1);
                return;
            }
            (Some((end, word)), _) | (_, Some((end, word))) if *end == key => word,
            _ => self.another_word(key),
        };
        let is_new = *word & bit(seq) == 0;
        *word |= bit(seq);
        self.len += u64::from(is_new);
    }

    /// The word at `key`, which is not that of the front. It is made if need be.
    #[inline(never)]
    fn another_word(&mut self, key: u64) -> &mut u64 {
        if let Some((front, word)) = self.front.take_if(|front| key < front.0) {
            self.middle.insert(front, word);
            return &mut self.front.insert((key, 0)).1;
        }
        let last = self.back.map(|back| back.0).or_else(|| Some(*self.middle.last_key_value()?.0));
        if last.is_none_or(|last| last < key) {
            self.middle.extend(self.back.replace((key, 0)));
        }
        match &mut self.back {
            Some((back, word)) if *back == key => word,
            _ => self.middle.entry(key).or_insert(0),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, seq: Seq) {
        if self.len == 1 && self.front == Some((seq.0 / 64, bit(seq))) {
            (self.front, self.len) = (None, 0);
        } else {
            self.remove_among_others(seq);
        }
    }

    #[inline(never)]
    fn remove_among_others(&mut self, seq: Seq) {
        let key = seq.0 / 64;
        let mut empties = |word: &mut u64| {
            self.len -= u64::from(*word & bit(seq) != 0);
            *word &= !bit(seq);
            *word == 0
        };
        if let Some((_, word)) = self.front.as_mut().filter(|front| front.0 == key) {
            if empties(word) {
                let next = if self.middle.is_empty() { None } else { self.middle.pop_first() };
                self.front = next.or_else(|| self.back.take());
            }
        } else if let Some((_, word)) = self.back.as_mut().filter(|back| back.0 == key) {
            if empties(word) {
                self.back = None;
            }
        } else if let Entry::Occupied(mut word) = self.middle.entry(key)
            && empties(word.get_mut())
        {
            word.remove();
        }
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Seq> {
        let (index, word) = self.front?;
        Some(Seq(index * 64 + u64::from(word.trailing_zeros())))
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// The members from `from` on, in order.
    pub(super) fn from(&self, from: Seq) -> impl Iterator<Item = Seq> {
        let start = from.0 / 64;
        let middle = self.middle.range(start..).map(|(&key, &word)| (key, word));
        let words = self.front.into_iter().chain(middle).chain(self.back);
        words.filter(move |word| word.0 >= start).flat_map(move |(index, word)| {
            let rest = if index == start { word & !(bit(from) - 1) } else { word };
            set_bits(rest).map(move |offset| Seq(index * 64).plus(offset))
        })
    }
}

#[inline]
fn bit(seq: Seq) -> u64 {
    1 << (seq.0 % 64)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_as_a_plain_ordered_set() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut set, mut plain) = (SeqSet::default(), BTreeSet::new());
            let words = random.u64(1..8);
            for _ in 0..300 {
                let seq = Seq(random.u64(..words) * 64 + random.u64(..2) * 63);
                if random.bool() {
                    set.insert(seq);
                    plain.insert(seq);
                } else {
                    set.remove(seq);
                    plain.remove(&seq);
                }
                let from = Seq(random.u64(..words * 64));
                assert!(set.from(from).eq(plain.range(from..).copied()), "seed {seed}");
                assert_eq!(set.first(), plain.first().copied(), "seed {seed}");
                assert_eq!(set.len(), plain.len() as u64, "seed {seed}");
            }
        }
    }
}
