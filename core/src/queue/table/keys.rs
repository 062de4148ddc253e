//! Dedupe keys: taken while their message exists, and for a window after its ack.

use std::collections::BTreeSet;

use crate::clock::Millis;
use crate::collections::{Hashed, Id, StringMap, Unindexed};
use crate::queue::rules::Seq;

#[derive(Default)]
pub(super) struct Keys {
    taken: StringMap<Holder>,
    /// The keys whose message has been acknowledged, by the end of their window.
    windows: BTreeSet<(Millis, Id)>,
    /// Set while a queue is rebuilt.
    loading: Option<Unindexed>,
}

/// The message that took a key. Packed, so that the key's hash fits beside it.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub(crate) struct Holder {
    pub(crate) seq: Seq,
    /// `NEVER` while the message exists.
    pub(crate) until: Millis,
    pub(crate) epoch: u32,
}

/// A message's dedupe key, with the epoch of its id.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub(crate) name: &'a str,
    pub(crate) epoch: u32,
}

impl Keys {
    /// Who has a key, asked for a message that wants it.
    #[inline]
    pub(super) fn holder(&mut self, key: Hashed<'_>, now: Millis) -> Option<Holder> {
        // More windows end here than can begin, so they never pile up.
        _ = self.forget_window(now) && self.forget_window(now);
        let (_, &holder) = self.taken.get(self.taken.find(key)?)?;
        (now < { holder.until }).then_some(holder)
    }

    /// Gives a key to a message or a window. Of two that want one, after lost records, the later keeps it.
    pub(super) fn take(&mut self, key: Hashed<'_>, new: Holder) -> Id {
        let untimed = Holder { until: Millis::NEVER, ..new };
        let (id, old_seq) = match &mut self.loading {
            Some(unindexed) => (self.taken.load(key, untimed, unindexed), new.seq),
            None => {
                let (id, old) = self.taken.find_or_insert_with(key, || untimed);
                (id, old.seq)
            }
        };
        if old_seq <= { new.seq } {
            self.set_holder(id, new);
        }
        id
    }

    pub(super) fn begin_loading(&mut self) {
        self.loading = Some(Unindexed::default());
    }

    pub(super) fn end_loading(&mut self) {
        let unindexed = self.loading.take().unwrap_or_default();
        for (id, _, holder) in self.taken.index(unindexed, |new, old| old.seq.0 <= new.seq.0) {
            self.windows.remove(&(holder.until, id));
        }
    }

    /// The key at `id`, if the message `seq` still has it.
    pub(super) fn held_by(&self, id: Id, seq: Seq) -> Option<Key<'_>> {
        let (name, holder) = self.taken.get(id)?;
        (holder.seq.0 == seq.0).then_some(Key { name, epoch: holder.epoch })
    }

    /// Frees the key of a message that goes, or keeps it taken until the end of `window`.
    pub(super) fn release(&mut self, id: Id, seq: Seq, window: Option<Millis>) {
        let Some(Key { epoch, .. }) = self.held_by(id, seq) else { return };
        match window {
            Some(until) => self.set_holder(id, Holder { seq, until, epoch }),
            None => drop(self.taken.remove(id)),
        }
    }

    #[inline]
    pub(super) fn earliest_window(&self) -> Option<Millis> {
        self.windows.first().map(|first| first.0)
    }

    /// Forgets the window that ends first. False if none has ended.
    #[inline]
    pub(super) fn forget_window(&mut self, now: Millis) -> bool {
        let has_ended = self.earliest_window().is_some_and(|until| until <= now);
        let Some((_, id)) = has_ended.then(|| self.windows.pop_first()).flatten() else {
            return false;
        };
        #[cfg(test)]
        super::touched::count(1);
        self.taken.remove(id);
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.taken.is_empty()
    }

    pub(super) fn windows(&self) -> usize {
        self.windows.len()
    }

    fn set_holder(&mut self, id: Id, new: Holder) {
        let Some((_, holder)) = self.taken.get_mut(id) else { return };
        let (old_until, new_until) = (std::mem::replace(holder, new).until, new.until);
        if old_until != Millis::NEVER {
            self.windows.remove(&(old_until, id));
        }
        if new_until != Millis::NEVER {
            self.windows.insert((new_until, id));
        }
    }
}
