//! An ordered set of numbers that mostly lie close together.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::order::Seq;

/// A tree of 64-bit maps, which stays shallow where a tree of the numbers would not. Members are
/// ordered by a prefix, such as a time, and then by number.
pub(super) struct SeqSet<P = ()> {
    /// The one word of a set that has no other, which is the usual case while consumers keep up.
    only: Option<((P, u64), u64)>,
    words: BTreeMap<(P, u64), u64>,
    len: u64,
}

impl<P> Default for SeqSet<P> {
    fn default() -> Self {
        Self { only: None, words: BTreeMap::new(), len: 0 }
    }
}

impl<P: Ord + Copy> SeqSet<P> {
    pub(super) fn insert(&mut self, prefix: P, seq: Seq) {
        let key = (prefix, seq.0 / 64);
        if let Some((other, word)) = self.only.take_if(|only| only.0 != key) {
            self.words.insert(other, word);
        }
        let word = match self.words.is_empty() {
            true => &mut self.only.get_or_insert((key, 0)).1,
            false => self.words.entry(key).or_insert(0),
        };
        self.len += u64::from(*word & bit(seq) == 0);
        *word |= bit(seq);
    }

    pub(super) fn remove(&mut self, prefix: P, seq: Seq) {
        let key = (prefix, seq.0 / 64);
        if let Some((_, word)) = self.only.as_mut().filter(|only| only.0 == key) {
            self.len -= u64::from(*word & bit(seq) != 0);
            *word &= !bit(seq);
            self.only.take_if(|only| only.1 == 0);
            return;
        }
        let Entry::Occupied(mut word) = self.words.entry(key) else { return };
        self.len -= u64::from(*word.get() & bit(seq) != 0);
        *word.get_mut() &= !bit(seq);
        if *word.get() == 0 {
            word.remove();
        }
    }

    #[inline]
    pub(super) fn first(&self) -> Option<(P, Seq)> {
        let in_tree = || self.words.first_key_value().map(|(&key, &word)| (key, word));
        let ((prefix, index), word) = self.only.or_else(in_tree)?;
        Some((prefix, Seq(index * 64 + u64::from(word.trailing_zeros()))))
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }
}

impl SeqSet {
    /// The members from `from` on, in order.
    pub(super) fn from(&self, from: Seq) -> impl Iterator<Item = Seq> {
        let start = ((), from.0 / 64);
        let in_tree = self.words.range(start..).map(|(&key, &word)| (key, word));
        let words = self.only.filter(|only| only.0 >= start).into_iter().chain(in_tree);
        words.flat_map(move |(((), index), word)| {
            let mut rest = if index == from.0 / 64 { word & !(bit(from) - 1) } else { word };
            std::iter::from_fn(move || {
                let place = (rest != 0).then(|| rest.trailing_zeros())?;
                rest &= rest - 1;
                Some(Seq(index * 64 + u64::from(place)))
            })
        })
    }
}

fn bit(seq: Seq) -> u64 {
    1 << (seq.0 % 64)
}
