//! An ordered set that mostly has one member or none.

use std::collections::BTreeSet;

/// Only a second member allocates.
#[derive(Default)]
pub(super) enum Few<T> {
    #[default]
    None,
    One(T),
    #[allow(clippy::box_collection, reason = "the box keeps the other variants small")]
    Many(Box<BTreeSet<T>>),
}

impl<T: Ord + Copy> Few<T> {
    #[inline(always)]
    pub(super) fn insert(&mut self, new: T) {
        match self {
            Self::None => *self = Self::One(new),
            Self::One(_) | Self::Many(_) => self.insert_another(new),
        }
    }

    #[inline(never)]
    fn insert_another(&mut self, new: T) {
        match self {
            Self::Many(all) => _ = all.insert(new),
            Self::One(old) => *self = Self::Many(Box::new([*old, new].into())),
            Self::None => *self = Self::One(new),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, member: T) {
        match self {
            Self::One(only) if *only == member => *self = Self::None,
            Self::Many(all) => {
                all.remove(&member);
                if all.is_empty() {
                    *self = Self::None;
                }
            }
            Self::None | Self::One(_) => {}
        }
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<T> {
        match self {
            Self::None => None,
            Self::One(only) => Some(*only),
            Self::Many(all) => all.first().copied(),
        }
    }

    /// The first member from `least` on.
    #[inline(always)]
    pub(super) fn first_from(&self, least: T) -> Option<T> {
        match self {
            Self::None => None,
            Self::One(only) => (*only >= least).then_some(*only),
            Self::Many(all) => all.range(least..).next().copied(),
        }
    }
}
