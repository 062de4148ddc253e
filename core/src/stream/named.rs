//! The positions that named followers have committed.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::record::EventId;
use crate::log::Position;

/// What a named follower has committed.
#[derive(Clone, Copy)]
pub(super) struct Named {
    pub(super) id: EventId,
    /// Counts the commits under this name, so that replay notices a lost one.
    pub(super) version: u64,
    pub(super) stored_at: Position,
}

#[derive(Default)]
pub(super) struct Names {
    by_name: BTreeMap<Box<str>, Named>,
}

impl Names {
    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Named> {
        self.by_name.get(name)
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Named> {
        self.by_name.get_mut(name)
    }

    pub(super) fn insert(&mut self, name: &str, named: Named) {
        if let Some(known) = self.by_name.get_mut(name) {
            return *known = named;
        }
        self.by_name.insert(name.into(), named);
    }

    pub(super) fn remove(&mut self, name: &str) -> bool {
        self.by_name.remove(name).is_some()
    }

    /// Those whose names follow `name`, in order.
    pub(super) fn after(&self, name: &str) -> impl Iterator<Item = (&str, &Named)> + use<'_> {
        let later = self.by_name.range::<str, _>((Excluded(name), Unbounded));
        later.map(|(name, named)| (&**name, named))
    }
}
