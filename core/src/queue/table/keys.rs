//! Dedupe keys: taken while their message exists, and for a window after its ack.

use std::collections::VecDeque;
use std::sync::Arc;

use super::key_map::{Hashed, KeyMap};
use crate::clock::Millis;
use crate::log::framed;
use crate::queue::rules::Seq;

#[derive(Default)]
pub(super) struct Keys {
    taken: KeyMap<Holder>,
    /// The keys whose message has been acknowledged, as their windows opened. One that is out
    /// of order, after a change of the setting, ends on time and is only forgotten later.
    windows: VecDeque<(Millis, Seq, Arc<str>)>,
    window_bytes: u64,
}

/// The message that took a key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holder {
    pub(crate) seq: Seq,
    pub(crate) epoch: u32,
    /// `NEVER` while the message exists.
    pub(crate) until: Millis,
}

impl Keys {
    #[inline]
    pub(super) fn hashed<T: AsRef<str>>(&self, text: T) -> Hashed<T> {
        self.taken.hashed(text)
    }

    /// Who has a key, asked for a message that wants it.
    #[inline]
    pub(super) fn holder(&mut self, key: Hashed<&str>, now: Millis) -> Option<Holder> {
        // More windows end here than can begin, so they never pile up.
        self.prune(now, 2);
        self.taken.get(key).copied().filter(|holder| now < holder.until)
    }

    /// Gives a key to a message. Of two that want one, after lost records, the later keeps it.
    pub(super) fn take(&mut self, key: &Hashed<Arc<str>>, holder: Holder) {
        self.taken.insert(key, holder, |current, new| {
            if current.seq <= new.seq {
                *current = new;
            }
        });
    }

    /// Frees a key, if that message still has it.
    pub(super) fn free(&mut self, key: Hashed<&str>, seq: Seq) {
        self.taken.remove_if(key, |holder| holder.seq == seq);
    }

    /// Keeps a key taken until `holder.until`.
    pub(super) fn open_window(&mut self, key: Hashed<Arc<str>>, holder: Holder) {
        self.take(&key, holder);
        self.window_bytes += window_bytes(&key.text);
        self.windows.push_back((holder.until, holder.seq, key.text));
    }

    /// Forgets up to `most` windows that have ended. True if more are left.
    #[inline]
    pub(super) fn prune(&mut self, now: Millis, most: usize) -> bool {
        for _ in 0..most {
            let has_ended = self.windows.front().is_some_and(|first| first.0 <= now);
            let Some((_, seq, key)) = has_ended.then(|| self.windows.pop_front()).flatten() else {
                return false;
            };
            self.window_bytes -= window_bytes(&key);
            self.free(self.hashed(&*key), seq);
        }
        true
    }

    pub(super) fn earliest(&self) -> Option<Millis> {
        self.windows.iter().map(|it| it.0).min()
    }

    /// Gives memory back after a burst.
    pub(super) fn shrink(&mut self) {
        self.taken.shrink();
        if self.windows.len() < self.windows.capacity() / 8 {
            self.windows.shrink_to(self.windows.len() * 2);
        }
    }

    /// The space that the windows' records take.
    pub(super) fn stored_bytes(&self) -> u64 {
        self.window_bytes
    }
}

fn window_bytes(key: &str) -> u64 {
    framed(20 + key.len()) as u64
}
