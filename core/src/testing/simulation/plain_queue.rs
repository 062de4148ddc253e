//! A queue as the manual describes it: one list, searched from end to end.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::model::{Name, Serial};
use super::plain_turns::{Turns, allows_a_lease};
use crate::{DeadLetter, ErrorKind, Nack, QueueSettings, QueueStats, Receipt};

/// What is enqueued.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Letter {
    pub(super) serial: Serial,
    pub(super) payload: Payload,
    pub(super) priority: u8,
    pub(super) delay_ms: u64,
    /// The same delay, given as a wall time.
    pub(super) deliver_at: Option<SystemTime>,
    pub(super) tenant: Option<Name>,
    pub(super) replaces: bool,
    pub(super) max_delay_ms: Option<u64>,
    pub(super) ttl_ms: Option<u64>,
    pub(super) group: Option<Name>,
    pub(super) key: Option<Name>,
    pub(super) headers: Vec<(Name, Vec<u8>)>,
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Payload(pub(super) Vec<u8>);

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// The key of an acknowledged message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Window {
    pub(super) serial: Serial,
    pub(super) key: Name,
    pub(super) until: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    Ready,
    Delayed { until: u64 },
    Leased { until: u64 },
    Dead { since: u64, reason: String },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Item {
    pub(super) letter: Rc<Letter>,
    pub(super) enqueued_at: u64,
    /// When it last became ready.
    pub(super) ready_at: u64,
    pub(super) phase: Phase,
    pub(super) attempts: u32,
    pub(super) deliveries: u32,
    pub(super) last_error: Option<String>,
    pub(super) consumer: Option<Name>,
    pub(super) receipt: Option<Receipt>,
    ttl_ms: Option<u64>,
    expires_at: u64,
    holds_group: bool,
    /// Its dedupe key, until another message takes that.
    key: Option<Name>,
    /// When its run of replacements began, until it is delivered.
    run_began_at: Option<u64>,
}

#[derive(Clone)]
pub(super) struct PlainQueue {
    pub(super) settings: Rc<QueueSettings>,
    pub(super) is_paused: bool,
    pub(super) items: Vec<Item>,
    pub(super) discarded: u64,
    pub(super) windows: Vec<Window>,
    pub(super) turns: Turns,
    /// The leased messages and the windows whose keys the last call has taken. They lose them in `reach`, since
    /// no record says so, and a crash may keep that call without their last change.
    pub(super) outdone: Vec<Serial>,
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
    pub(super) fn survives(&mut self, now: u64, settings: &QueueSettings) -> bool {
        match self.phase {
            Phase::Leased { until } if until <= now => self.fail(until, until, settings),
            _ => {}
        }
        if let Phase::Delayed { until } = self.phase
            && until <= now
        {
            (self.phase, self.ready_at) = (Phase::Ready, until);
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

impl PlainQueue {
    pub(super) fn new(settings: Rc<QueueSettings>, now: u64) -> Self {
        let (items, windows, turns, outdone) = Default::default();
        Self { settings, is_paused: false, items, discarded: 0, windows, turns, outdone, now }
    }

    /// Applies the clock. It follows every change, and every move of the clock.
    pub(super) fn reach(&mut self, now: u64) {
        for serial in self.outdone.drain(..) {
            self.windows.retain(|window| window.serial != serial);
            self.items
                .iter_mut()
                .filter(|it| it.letter.serial == serial)
                .for_each(|it| it.key = None);
        }
        let before = self.items.len();
        self.items.retain_mut(|item| item.survives(now, &self.settings));
        self.windows.retain(|window| now < window.until);
        self.discarded += (before - self.items.len()) as u64;
        self.turns.pass(now - self.now, &self.settings);
        self.now = now;
        if self.turns.has_overtaken() {
            let heads =
                self.turns.heads(&self.deliverable(Serial::MAX), &self.items, &self.settings);
            let heads: Vec<_> =
                heads.iter().map(|&place| self.items[place].letter.serial).collect();
            self.turns.keep_waiting_only(&heads);
        }
    }

    /// What the stats should show at `now`, but for the totals since the open.
    pub(super) fn stats(&self, now: u64) -> QueueStats {
        let Self { discarded, is_paused, .. } = *self;
        let mut stats =
            QueueStats { bytes: self.size().1, discarded, is_paused, ..QueueStats::default() };
        for item in &self.items {
            match item.phase {
                Phase::Ready => {
                    stats.ready += 1;
                    let age = Duration::from_millis(now - item.ready_at);
                    stats.oldest_ready_age = stats.oldest_ready_age.max(Some(age));
                }
                Phase::Delayed { .. } => stats.delayed += 1,
                Phase::Leased { .. } => stats.leased += 1,
                Phase::Dead { .. } => stats.dead += 1,
            }
        }
        self.turns.add_stats(&mut stats, &self.items, &self.settings);
        stats
    }

    /// Messages, and their payload bytes.
    pub(super) fn size(&self) -> (u64, u64) {
        (
            self.items.len() as u64,
            self.items.iter().map(|item| item.letter.payload.0.len() as u64).sum(),
        )
    }

    /// Answers each with its own serial, or that of the message which has its key. `before` is the
    /// size at the start of the call.
    pub(super) fn enqueue(
        &mut self,
        letters: &[Rc<Letter>],
        before: (u64, u64),
        hidden_from: Serial,
    ) -> Result<Vec<Serial>, ErrorKind> {
        let (mut next, mut answers) = (self.clone(), Vec::new());
        let first_new = letters.first().map_or(0, |first| first.serial).min(hidden_from);
        let mut arriving = (0, 0);
        for letter in letters {
            let replacing = letters.iter().rfind(|it| it.replaces && it.key == letter.key);
            let holder = letter.key.and_then(|key| next.holders_of(key).next());
            let answer = replacing.map(|it| it.serial).or(holder).unwrap_or(letter.serial);
            answers.push(answer);
            if answer == letter.serial {
                next.push(letter);
                arriving = (arriving.0 + 1, arriving.1 + letter.payload.0.len() as u64);
            }
        }
        while let Some(could_fit) = next.passed_cap(before, arriving) {
            let may_go = |item: &Item| item.letter.serial < first_new && item.is_waiting();
            let oldest = next.items.iter().position(may_go);
            let oldest = oldest.filter(|_| could_fit && self.settings.discard_oldest_when_full);
            next.items.remove(oldest.ok_or(if could_fit {
                ErrorKind::Full
            } else {
                ErrorKind::TooLarge
            })?);
            next.discarded += 1;
        }
        *self = next;
        Ok(answers)
    }

    /// Leases up to `count`, and returns their places in `items`. Where tenants leave a choice, it follows `chosen`.
    /// The caller adds the receipts.
    pub(super) fn receive(
        &mut self,
        count: usize,
        visibility_ms: Option<u64>,
        consumer: Option<Name>,
        hidden_from: Serial,
        chosen: &[Serial],
    ) -> Vec<usize> {
        let (mut deliverable, mut places) = (self.deliverable(hidden_from), Vec::new());
        let Self { items, turns, settings, .. } = self;
        let until = self.now + visibility_ms.unwrap_or(ms(settings.visibility));
        while places.len() < count && !self.is_paused && !turns.holds_all(items, settings) {
            let mut heads = turns.heads(&deliverable, items, settings);
            let Some(&first) = heads.first() else { break };
            heads.retain(|&head| items[head].letter.priority == items[first].letter.priority);
            let is_chosen =
                |&head: &usize| chosen.get(places.len()) == Some(&items[head].letter.serial);
            let place = heads.remove(heads.iter().position(is_chosen).unwrap_or(0));
            turns.serve(&items[place], heads.iter().map(|&head| &items[head]), settings);
            let item = &mut items[place];
            (item.phase, item.holds_group) = (Phase::Leased { until }, item.letter.group.is_some());
            (item.attempts, item.consumer, item.run_began_at) = (item.attempts + 1, consumer, None);
            item.deliveries += 1;
            deliverable.retain(|&other| other != place);
            places.push(place);
        }
        places
    }

    /// The places of the ready messages that wait for no group, best first.
    fn deliverable(&self, hidden_from: Serial) -> Vec<usize> {
        let holders = self.items.iter().filter(|item| item.holds_group);
        let mut busy: BTreeSet<_> =
            holders.map(|item| (item.letter.tenant, item.letter.group)).collect();
        let visible = self.items.partition_point(|item| item.letter.serial < hidden_from);
        let mut places: Vec<usize> = (0..visible).collect();
        places.retain(|&place| self.items[place].phase == Phase::Ready);
        places.sort_by_key(|&place| Reverse(self.items[place].letter.priority));
        places.retain(|&place| {
            let Item { letter, holds_group, .. } = &self.items[place];
            *holds_group || letter.group.is_none() || busy.insert((letter.tenant, letter.group))
        });
        places
    }

    pub(super) fn ack(&mut self, receipt: Receipt) -> Option<Serial> {
        let Item { letter, key, .. } = self.items.remove(self.delivered_as(receipt)?);
        let (serial, until) = (letter.serial, self.now + ms(self.settings.dedupe_window));
        self.windows.extend(key.filter(|_| until > self.now).map(|key| Window {
            serial,
            key,
            until,
        }));
        Some(serial)
    }

    pub(super) fn nack(&mut self, receipt: Receipt, nack: &Nack) -> bool {
        self.settle(receipt, |item, now, settings| {
            item.receipt = None;
            match nack {
                Nack::After(delay) => item.fail(now, now + ms(*delay), settings),
                Nack::Retry(delay, error) => {
                    item.last_error = Some(error.clone());
                    item.fail(now, now + ms(*delay), settings);
                }
                Nack::DeadLetter(reason) => {
                    item.last_error = None;
                    item.die(now, reason);
                }
            }
        })
    }

    pub(super) fn release(&mut self, receipt: Receipt, delay_ms: u64) -> bool {
        self.settle(receipt, |item, now, _| {
            (item.receipt, item.attempts) = (None, item.attempts - 1);
            item.come_back(now, now + delay_ms);
        })
    }

    pub(super) fn extend(&mut self, receipt: Receipt, visibility_ms: u64) -> bool {
        let may_run = |item: &Item| {
            !item.is_waiting() || allows_a_lease(item.letter.tenant, &self.items, &self.settings)
        };
        self.delivered_as(receipt).is_some_and(|place| may_run(&self.items[place]))
            && self.settle(receipt, |item, now, _| {
                item.phase = Phase::Leased { until: now + visibility_ms };
            })
    }

    pub(super) fn end_leases(&mut self) {
        let leased = self.items.iter().filter(|item| matches!(item.phase, Phase::Leased { .. }));
        for receipt in leased.filter_map(|item| item.receipt).collect::<Vec<_>>() {
            self.nack(receipt, &Nack::After(Duration::ZERO));
        }
    }

    /// Redrives the dead letters that are named, and counts them.
    pub(super) fn redrive(&mut self, is_named: impl Fn(Serial) -> bool) -> u64 {
        let mut count = 0;
        for item in &mut self.items {
            if is_named(item.letter.serial) && matches!(item.phase, Phase::Dead { .. }) {
                (item.phase, item.ready_at, item.attempts) = (Phase::Ready, self.now, 0);
                item.last_error = None;
                item.expires_at = item.ttl_ms.map_or(u64::MAX, |ttl_ms| self.now + ttl_ms);
                count += 1;
            }
        }
        count
    }

    pub(super) fn discard(&mut self, is_named: impl Fn(Serial) -> bool, even_leased: bool) -> bool {
        let may_go = |item: &Item| {
            is_named(item.letter.serial)
                && (even_leased || !matches!(item.phase, Phase::Leased { .. }))
        };
        let Some(place) = self.items.iter().position(may_go) else { return false };
        self.items.remove(place);
        self.discarded += 1;
        true
    }

    pub(super) fn purge(&mut self) -> u64 {
        self.windows.clear();
        self.discarded += self.items.len() as u64;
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

    /// Whether an earlier message has the key of `item`, or another one holds its group too.
    pub(super) fn has_rival_of(&self, item: &Item) -> bool {
        let Letter { serial, group, tenant, .. } = *item.letter;
        let mut others = self.items.iter().filter(|other| other.letter.serial != serial);
        item.key.and_then(|key| self.holders_of(key).min()).is_some_and(|first| first < serial)
            || item.holds_group
                && others.any(|it| {
                    it.holds_group && (it.letter.tenant, it.letter.group) == (tenant, group)
                })
    }

    pub(super) fn holders_of(&self, key: Name) -> impl Iterator<Item = Serial> {
        let live = self.items.iter().filter(move |item| item.key == Some(key));
        let acked = self.windows.iter().filter(move |window| window.key == key);
        let all = live.map(|item| item.letter.serial).chain(acked.map(|window| window.serial));
        all.filter(|serial| !self.outdone.contains(serial))
    }

    /// Takes `key` from whoever has it. Returns when the run of a message that goes for it began.
    fn take_key(&mut self, key: Name) -> Option<u64> {
        self.outdone
            .extend(self.windows.iter().filter(|window| window.key == key).map(|it| it.serial));
        let place = self.items.iter().position(|item| item.key == Some(key))?;
        let item = &mut self.items[place];
        if matches!(item.phase, Phase::Leased { .. }) {
            self.outdone.push(item.letter.serial);
            return None;
        }
        self.discarded += 1;
        Some(self.items.remove(place)).filter(Item::is_waiting)?.run_began_at
    }

    fn push(&mut self, letter: &Rc<Letter>) {
        let replaced = letter.key.filter(|_| letter.replaces).and_then(|key| self.take_key(key));
        let began_at = replaced.unwrap_or(self.now);
        let latest = letter.max_delay_ms.map_or(u64::MAX, |most| self.now.max(began_at + most));
        let ttl_ms = letter.ttl_ms.or(self.settings.ttl.map(ms));
        self.items.push(Item {
            letter: letter.clone(),
            enqueued_at: self.now,
            ready_at: self.now,
            phase: Phase::Delayed { until: latest.min(self.now + letter.delay_ms) },
            attempts: 0,
            deliveries: 0,
            last_error: None,
            consumer: None,
            receipt: None,
            ttl_ms,
            expires_at: ttl_ms.map_or(u64::MAX, |ttl_ms| self.now + ttl_ms),
            holds_group: false,
            key: letter.key,
            run_began_at: Some(began_at),
        });
    }

    /// If the queue has grown past a cap: whether the arrivals alone fit both caps. A lowered cap
    /// deletes nothing, so a queue that was above it only cannot grow.
    fn passed_cap(&self, before: (u64, u64), arriving: (u64, u64)) -> Option<bool> {
        let (messages, bytes) = self.size();
        let by_bytes = self.settings.max_bytes.filter(|&most| bytes > most.max(before.1));
        let by_count = self.settings.max_messages.filter(|&most| messages > most.max(before.0));
        let could_fit = self.settings.max_messages.is_none_or(|most| arriving.0 <= most)
            && self.settings.max_bytes.is_none_or(|most| arriving.1 <= most);
        by_bytes.or(by_count).map(|_| could_fit)
    }
}
