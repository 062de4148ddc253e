//! How many messages the subjects hold, and when each is next to be tidied. Only those that change or
//! come due are visited, so an idle one costs no time.

use std::collections::{BTreeMap, BTreeSet};

use crate::clock::Millis;

#[derive(Default)]
pub(super) struct Census {
    /// Of the subjects that hold any.
    messages: BTreeMap<u32, u64>,
    total_messages: u64,
    /// The subjects that have changed since the last round of tidying began.
    changed: BTreeSet<u32>,
    agenda: BTreeSet<(Millis, u32)>,
    /// The same entries, by subject.
    times: BTreeMap<u32, Millis>,
    /// The time at which that round began.
    round: Millis,
}

impl Census {
    pub(super) fn messages(&self) -> u64 {
        self.total_messages
    }

    /// Notes a subject that has changed, and now holds `messages`.
    pub(super) fn count(&mut self, subject: u32, messages: u64) {
        let before = match messages {
            0 => self.messages.remove(&subject),
            _ => self.messages.insert(subject, messages),
        };
        self.total_messages = self.total_messages - before.unwrap_or(0) + messages;
        self.changed.insert(subject);
    }

    pub(super) fn forget(&mut self, subject: u32) {
        self.count(subject, 0);
        self.changed.remove(&subject);
        self.set_time(subject, None);
    }

    /// Begins a round of tidying, for the subjects that have changed or are due by `now`.
    pub(super) fn begin_round(&mut self, now: Millis) {
        self.round = now;
        for subject in std::mem::take(&mut self.changed) {
            self.set_time(subject, Some(now));
        }
    }

    /// The next subject of this round. It stays so until it is scheduled again.
    pub(super) fn next(&self) -> Option<u32> {
        self.agenda.first().filter(|first| first.0 <= self.round).map(|first| first.1)
    }

    /// Has a subject that has just been tidied visited again at `time`, but in no earlier round than the next.
    pub(super) fn schedule(&mut self, subject: u32, time: Option<Millis>) {
        self.changed.remove(&subject);
        let is_past = time.is_some_and(|time| time <= self.round);
        self.set_time(subject, time.filter(|&time| !is_past && time != Millis::NEVER));
        self.changed.extend(is_past.then_some(subject));
    }

    fn set_time(&mut self, subject: u32, time: Option<Millis>) {
        let before = match time {
            Some(time) => self.times.insert(subject, time),
            None => self.times.remove(&subject),
        };
        before.inspect(|&time| _ = self.agenda.remove(&(time, subject)));
        self.agenda.extend(time.map(|time| (time, subject)));
    }
}
