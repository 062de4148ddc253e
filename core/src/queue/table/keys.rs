//! Dedupe keys: taken while their message exists, and for a window after its ack.

use super::windows::{Window, Windows};
use crate::clock::Millis;
use crate::collections::{Hashed, Id, StringMap, Unindexed};
use crate::queue::rules::Seq;

#[derive(Default)]
pub(super) struct Keys {
    taken: StringMap<Holder>,
    /// The keys whose message has been acknowledged, by the end of their window.
    /// A key that is taken again leaves its old window here, which then frees nothing.
    windows: Windows,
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
    #[inline]
    pub(super) fn take(&mut self, key: Hashed<'_>, new: Holder) -> Id {
        let id = match &mut self.loading {
            Some(unindexed) => self.taken.load(key, new, unindexed),
            None => {
                let (id, old) = self.taken.find_or_insert_with(key, || new);
                if old.seq.0 <= new.seq.0 {
                    *old = new;
                }
                id
            }
        };
        if new.until.0 != Millis::NEVER.0 {
            self.windows.insert(Window { until: new.until, key: id });
        }
        id
    }

    pub(super) fn begin_loading(&mut self) {
        self.loading = Some(Unindexed::default());
    }

    pub(super) fn end_loading(&mut self) {
        let unindexed = self.loading.take().unwrap_or_default();
        self.taken.index(unindexed, |new, old| old.seq.0 <= new.seq.0);
    }

    /// The key at `id`, if the message `seq` still has it.
    #[inline(always)]
    pub(super) fn held_by(&self, id: Id, seq: Seq) -> Option<Key<'_>> {
        let (name, holder) = self.taken.get(id)?;
        (holder.seq.0 == seq.0).then_some(Key { name, epoch: holder.epoch })
    }

    /// Frees the key of a message that goes, or keeps it taken until the end of `window`.
    pub(super) fn release(&mut self, id: Id, seq: Seq, window: Option<Millis>) {
        let Some((_, holder)) = self.taken.get_mut(id).filter(|it| it.1.seq.0 == seq.0) else {
            return;
        };
        match window {
            Some(Millis::NEVER) => {}
            Some(until) => {
                holder.until = until;
                self.windows.insert(Window { until, key: id });
            }
            None => _ = self.taken.remove(id),
        }
    }

    #[inline]
    pub(super) fn earliest_window(&self) -> Option<Millis> {
        self.windows.earliest()
    }

    /// Forgets the window that ends first. False if none has ended.
    #[inline]
    pub(super) fn forget_window(&mut self, now: Millis) -> bool {
        let has_ended = self.earliest_window().is_some_and(|until| until <= now);
        if has_ended {
            self.forget_first();
        }
        has_ended
    }

    fn forget_first(&mut self) {
        #[cfg(test)]
        super::touched::count(1);
        if let Some(Window { until, key }) = self.windows.pop()
            && self.taken.get(key).is_some_and(|(_, holder)| holder.until.0 == until.0)
        {
            self.taken.remove(key);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.taken.is_empty()
    }

    pub(super) fn windows(&self) -> usize {
        self.windows.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_window_of_a_key_that_was_taken_again_frees_nothing() {
        let (mut keys, key) = (Keys::default(), Hashed::new("order-1"));
        let holder = |seq| Holder { seq: Seq(seq), until: Millis::NEVER, epoch: 1 };
        let id = keys.take(key, holder(1));
        keys.release(id, Seq(1), Some(Millis(10)));
        let id = keys.take(key, holder(2));
        assert_eq!(keys.holder(key, Millis(15)).map(|holder| holder.seq), Some(Seq(2)));
        keys.release(id, Seq(2), Some(Millis(20)));
        assert_eq!((keys.windows(), keys.earliest_window()), (1, Some(Millis(20))));
        assert!(keys.holder(key, Millis(20)).is_none() && keys.is_empty());
    }
}
