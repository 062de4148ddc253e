//! A queue as the manual describes it: one list, searched from end to end.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::{DeadLetter, ErrorKind, MessageId, Nack, QueueSettings, Receipt};

/// What is enqueued.
#[derive(Clone, Debug, Default)]
pub(super) struct Letter {
    pub(super) payload: Vec<u8>,
    pub(super) priority: u8,
    pub(super) delay_ms: u64,
    pub(super) ttl_ms: Option<u64>,
    pub(super) group: Option<String>,
    pub(super) key: Option<String>,
    pub(super) headers: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    Ready,
    Delayed { until: u64 },
    Leased { until: u64 },
    Dead { since: u64, reason: String },
}

#[derive(Clone)]
pub(super) struct Item {
    /// Its place among the queue's enqueues. The engine chooses the ids.
    pub(super) number: usize,
    pub(super) letter: std::rc::Rc<Letter>,
    pub(super) enqueued_at: u64,
    pub(super) phase: Phase,
    pub(super) attempts: u32,
    pub(super) consumer: Option<String>,
    pub(super) receipt: Option<Receipt>,
    ttl_ms: Option<u64>,
    expires_at: u64,
    holds_group: bool,
}

#[derive(Clone)]
pub(super) struct Plain {
    pub(super) settings: QueueSettings,
    pub(super) is_paused: bool,
    pub(super) items: Vec<Item>,
    /// By number.
    pub(super) ids: Vec<MessageId>,
    pub(super) discarded: u64,
    /// For each key, its acknowledged message and the end of its window.
    windows: HashMap<String, (usize, u64)>,
    now: u64,
}

pub(super) fn ms(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

impl Item {
    fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Delayed { .. })
    }

    fn die(&mut self, since: u64, reason: &str) {
        self.phase = Phase::Dead { since, reason: reason.into() };
        (self.receipt, self.holds_group) = (None, false);
    }

    /// A running lease may outlast the time to live, so the message expires no earlier than `at`.
    fn come_back(&mut self, at: u64, until: u64) {
        (self.phase, self.expires_at) = (Phase::Delayed { until }, self.expires_at.max(at));
    }

    fn fail(&mut self, at: u64, retry_at: u64, settings: &QueueSettings) {
        match settings.max_attempts {
            Some(most) if self.attempts >= most => self.die(at, DeadLetter::MAX_ATTEMPTS),
            _ => self.come_back(at, retry_at),
        }
    }

    /// False if it is discarded by `now`.
    fn survives(&mut self, now: u64, settings: &QueueSettings) -> bool {
        match self.phase {
            Phase::Leased { until } if until <= now => self.fail(until, until, settings),
            _ => {}
        }
        if matches!(self.phase, Phase::Delayed { until } if until <= now) {
            self.phase = Phase::Ready;
        }
        if self.is_waiting() && self.expires_at <= now {
            if settings.discard_expired {
                return false;
            }
            self.die(self.expires_at, DeadLetter::EXPIRED);
        }
        match (&self.phase, settings.discard_dead_after) {
            (Phase::Dead { since, .. }, Some(age)) => now < since + ms(age),
            _ => true,
        }
    }
}

impl Plain {
    pub(super) fn new(settings: QueueSettings, now: u64) -> Self {
        let (items, ids, windows) = Default::default();
        Self { settings, is_paused: false, items, ids, discarded: 0, windows, now }
    }

    /// Applies the clock. It follows every change, and every move of the clock.
    pub(super) fn reach(&mut self, now: u64) {
        let before = self.items.len();
        self.items.retain_mut(|item| item.survives(now, &self.settings));
        self.windows.retain(|_, window| now < window.1);
        self.discarded += (before - self.items.len()) as u64;
        self.now = now;
    }

    /// Messages, and their payload bytes.
    pub(super) fn size(&self) -> (u64, u64) {
        (
            self.items.len() as u64,
            self.items.iter().map(|item| item.letter.payload.len() as u64).sum(),
        )
    }

    /// Answers with each message's number and whether it is a duplicate. The caller adds the new ids.
    /// `before` is the size at the start of the call.
    pub(super) fn enqueue(
        &mut self,
        letters: &[Letter],
        before: (u64, u64),
    ) -> Result<Vec<(usize, bool)>, ErrorKind> {
        let (mut next, first_new) = (self.clone(), self.ids.len());
        let (mut answers, mut number) = (Vec::new(), first_new);
        for letter in letters {
            let first = letter.key.as_ref().and_then(|key| next.holder_of(key));
            answers.push((first.unwrap_or(number), first.is_some()));
            if first.is_none() {
                next.push(number, letter);
                number += 1;
            }
        }
        let (grown, old) = (next.size(), self.size());
        let arriving = (grown.0 - old.0, grown.1 - old.1);
        while let Some(could_fit) = next.passed_cap(before, arriving) {
            let may_go = |item: &Item| item.number < first_new && item.is_waiting();
            let oldest = next.items.iter().position(may_go);
            let oldest = oldest.filter(|_| could_fit && self.settings.discard_oldest_when_full);
            next.items.remove(oldest.ok_or(ErrorKind::Full)?);
            next.discarded += 1;
        }
        *self = next;
        Ok(answers)
    }

    /// Leases up to `count`, and returns their places in `items`. The caller adds the receipts.
    pub(super) fn receive(
        &mut self,
        count: usize,
        visibility_ms: Option<u64>,
        consumer: Option<&str>,
    ) -> Vec<usize> {
        let holders = self.items.iter().filter(|item| item.holds_group);
        let mut busy: HashSet<String> =
            holders.filter_map(|item| item.letter.group.clone()).collect();
        let mut places: Vec<usize> = (0..self.items.len()).collect();
        places.retain(|&place| !self.is_paused && self.items[place].phase == Phase::Ready);
        places.sort_by_key(|&place| Reverse(self.items[place].letter.priority));
        places.retain(|&place| {
            let Item { letter, holds_group, .. } = &self.items[place];
            *holds_group || letter.group.clone().is_none_or(|group| busy.insert(group))
        });
        places.truncate(count);
        let until = self.now + visibility_ms.unwrap_or(ms(self.settings.visibility));
        for &place in &places {
            let item = &mut self.items[place];
            (item.phase, item.holds_group) = (Phase::Leased { until }, true);
            (item.attempts, item.consumer) = (item.attempts + 1, consumer.map(str::to_owned));
        }
        places
    }

    pub(super) fn ack(&mut self, receipt: Receipt) -> bool {
        let Some(place) = self.delivered_as(receipt) else { return false };
        let Item { letter, number, .. } = self.items.remove(place);
        if let Some(key) = letter.key.clone().filter(|_| !self.settings.dedupe_window.is_zero()) {
            self.windows.insert(key, (number, self.now + ms(self.settings.dedupe_window)));
        }
        true
    }

    pub(super) fn nack(&mut self, receipt: Receipt, nack: &Nack) -> bool {
        self.settle(receipt, |item, now, settings| {
            item.receipt = None;
            match nack {
                Nack::After(delay) => item.fail(now, now + ms(*delay), settings),
                Nack::DeadLetter(reason) => item.die(now, reason),
            }
        })
    }

    pub(super) fn release(&mut self, receipt: Receipt) -> bool {
        self.settle(receipt, |item, now, _| {
            (item.receipt, item.attempts) = (None, item.attempts - 1);
            item.come_back(now, now);
        })
    }

    pub(super) fn extend(&mut self, receipt: Receipt, visibility_ms: u64) -> bool {
        self.settle(receipt, |item, now, _| {
            item.phase = Phase::Leased { until: now + visibility_ms };
        })
    }

    pub(super) fn end_leases(&mut self) {
        let leased = self.items.iter().filter(|item| matches!(item.phase, Phase::Leased { .. }));
        for receipt in leased.filter_map(|item| item.receipt).collect::<Vec<_>>() {
            self.nack(receipt, &Nack::After(Duration::ZERO));
        }
    }

    /// Redrives one dead letter or all, and counts them.
    pub(super) fn redrive(&mut self, only: Option<MessageId>) -> u64 {
        let mut count = 0;
        for item in &mut self.items {
            let is_named = only.is_none_or(|id| id == self.ids[item.number]);
            if is_named && matches!(item.phase, Phase::Dead { .. }) {
                (item.phase, item.attempts) = (Phase::Ready, 0);
                item.expires_at = item.ttl_ms.map_or(u64::MAX, |ttl_ms| self.now + ttl_ms);
                count += 1;
            }
        }
        count
    }

    pub(super) fn discard(&mut self, id: MessageId) -> bool {
        let may_go = |item: &Item| {
            self.ids[item.number] == id && !matches!(item.phase, Phase::Leased { .. })
        };
        let Some(place) = self.items.iter().position(may_go) else { return false };
        self.items.remove(place);
        self.discarded += 1;
        true
    }

    pub(super) fn purge(&mut self) -> u64 {
        self.windows.clear();
        self.items.drain(..).count() as u64
    }

    fn settle(
        &mut self,
        receipt: Receipt,
        change: impl Fn(&mut Item, u64, &QueueSettings),
    ) -> bool {
        let place = self.delivered_as(receipt);
        place.map(|place| change(&mut self.items[place], self.now, &self.settings)).is_some()
    }

    fn delivered_as(&self, receipt: Receipt) -> Option<usize> {
        self.items.iter().position(|item| item.receipt == Some(receipt))
    }

    fn holder_of(&self, key: &str) -> Option<usize> {
        let live = self.items.iter().find(|item| item.letter.key.as_deref() == Some(key));
        live.map(|item| item.number).or(self.windows.get(key).map(|window| window.0))
    }

    fn push(&mut self, number: usize, letter: &Letter) {
        let ttl_ms = letter.ttl_ms.or(self.settings.ttl.map(ms));
        self.items.push(Item {
            number,
            letter: letter.clone().into(),
            enqueued_at: self.now,
            phase: Phase::Delayed { until: self.now + letter.delay_ms },
            attempts: 0,
            consumer: None,
            receipt: None,
            ttl_ms,
            expires_at: ttl_ms.map_or(u64::MAX, |ttl_ms| self.now + ttl_ms),
            holds_group: false,
        });
    }

    /// If the queue has grown past a cap: whether the arrivals alone are within it. A lowered cap
    /// deletes nothing, so a queue that was above it only cannot grow.
    fn passed_cap(&self, before: (u64, u64), arriving: (u64, u64)) -> Option<bool> {
        let (messages, bytes) = self.size();
        let by_bytes = self.settings.max_bytes.filter(|&most| bytes > most.max(before.1));
        let by_count = self.settings.max_messages.filter(|&most| messages > most.max(before.0));
        by_bytes.map(|most| arriving.1 <= most).or(by_count.map(|most| arriving.0 <= most))
    }
}
