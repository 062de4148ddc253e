//! The random choices. Values come from small sets, so that deadlines, groups and keys collide.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::model::{Name, Serial};
use super::plain_queue::{Letter, Payload};
use super::plain_stream::Event;
use crate::{Message, Nack, QueueSpec, Rate, StreamSpec};

pub(super) const KEYS: [Name; 8] = ["k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7"];
pub(super) const LONGEST_PERIOD_MS: u64 = 300;

#[derive(Default)]
pub(super) struct Dice {
    /// A fuzzer's choices, which come before the generator's.
    script: VecDeque<u8>,
    rng: fastrand::Rng,
    /// In a calm run faults are rare, and backlogs grow to hundreds.
    pub(super) is_calm: bool,
    /// In a plain phase few messages have options or come back.
    pub(super) is_plain: bool,
    /// In a bulky phase records span sectors, and segments fill quickly.
    is_bulky: bool,
    /// In a keyed phase most messages have one of a few dedupe keys.
    is_keyed: bool,
    /// In such a phase messages have tenants or replace others, and queues have limits.
    has_flow_control: bool,
    /// A run that does not set it has no flow control.
    pub(super) wall_time: Option<SystemTime>,
    /// By what a phase multiplies the weights of a menu. Rare orders of events need a lopsided one.
    biases: [usize; 32],
    pub(super) next_serial: Serial,
}

impl Dice {
    pub(super) fn new(seed: u64, is_calm: bool) -> Self {
        let mut dice = Self { rng: fastrand::Rng::with_seed(seed), is_calm, ..Self::default() };
        dice.change_phase();
        dice
    }

    pub(super) fn loaded(script: &[u8]) -> Self {
        Self { script: script.to_vec().into(), ..Self::new(0, false) }
    }

    pub(super) fn is_loaded(&self) -> bool {
        !self.script.is_empty()
    }

    pub(super) fn change_phase(&mut self) {
        self.is_plain = self.one_in(if self.is_calm { 2 } else { 4 });
        self.is_bulky = !self.is_calm && !self.one_in(3);
        self.is_keyed = !self.is_plain && self.one_in(3);
        self.has_flow_control = self.one_in(2);
        let biases: &[usize] = if self.is_calm { &[4] } else { &[1, 4, 4, 4, 24] };
        self.biases = [(); 32].map(|()| self.pick(biases));
    }

    /// One of `menu`, by its weight.
    pub(super) fn order<T: Copy>(&mut self, menu: &[(usize, T)]) -> T {
        // Menus differ in length, and so in their biases.
        let biases = self.biases.into_iter().cycle().skip(menu.len() * menu.len());
        let ends = menu.iter().zip(biases).scan(0, |end, (&(weight, choice), bias)| {
            *end += weight * bias;
            Some((*end, choice))
        });
        let point = self.below(ends.clone().last().unwrap().0);
        ends.clone().find(|&(end, _)| point < end).unwrap().1
    }

    /// For another generator.
    pub(super) fn seed(&mut self) -> u64 {
        self.below(1 << 30) as u64
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        match self.script.pop_front() {
            Some(byte) => usize::from(byte) * end / 256,
            None => self.rng.usize(..end),
        }
    }

    /// Any of `all`, most often a late one.
    pub(super) fn recent<T: Copy>(&mut self, all: &[T]) -> Option<T> {
        let from = all.len().saturating_sub(self.pick(&[5, 30, usize::MAX]));
        (!all.is_empty()).then(|| self.pick(&all[from..]))
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Something that happens once in `count` times, and far less in a plain phase.
    pub(super) fn option<T>(&mut self, count: usize, make: impl Fn(&mut Self) -> T) -> Option<T> {
        self.one_in(if self.is_plain { count * 12 } else { count }).then(|| make(self))
    }

    pub(super) fn span_ms(&mut self) -> u64 {
        self.pick(&[1, 10, 10, 20, 50, 100, 100, 300, 1000, 60_000])
    }

    pub(super) fn span(&mut self) -> Duration {
        Duration::from_millis(self.span_ms())
    }

    /// The size of a batch.
    pub(super) fn count(&mut self) -> usize {
        let most = if self.is_plain && self.is_calm { self.pick(&[3, 20, 70, 200]) } else { 5 };
        1 + self.below(most)
    }

    pub(super) fn spec(&mut self, name: &str) -> QueueSpec {
        let mut spec = QueueSpec::new(name);
        let settings = &mut spec.0;
        settings.description =
            self.option(4, |dice| "d".repeat(dice.below(900))).unwrap_or_default();
        settings.owner = self.option(4, |_| "owner".to_owned()).unwrap_or_default();
        settings.max_attempts = self.pick(&[None, Some(1), Some(2), Some(3), Some(8)]);
        settings.visibility = self.span();
        settings.dedupe_window = if self.one_in(3) { Duration::ZERO } else { self.span() };
        settings.ttl = self.option(4, Self::span);
        settings.max_messages = self.option(4, |dice| dice.pick(&[1, 5, 20, 300]));
        settings.max_bytes = self.option(5, |dice| dice.pick(&[50, 500, 8000]));
        settings.discard_expired = self.one_in(3);
        settings.discard_dead_after = self.option(4, |dice| dice.span() * dice.pick(&[0, 1, 1, 1]));
        settings.discard_oldest_when_full = self.one_in(2);
        if self.has_flow_control && self.wall_time.is_some() {
            let most = |dice: &mut Self| dice.one_in(3).then(|| dice.pick(&[1, 2, 5]));
            // Each count divides a millisecond's nanoseconds, so the engine rounds nothing.
            let rate = |dice: &mut Self| {
                let period = Duration::from_millis(dice.pick(&[10, 50, LONGEST_PERIOD_MS]));
                most(dice).map(|count| Rate::new(count, period))
            };
            (settings.max_leased, settings.max_leased_per_tenant) = (most(self), most(self));
            (settings.rate_limit, settings.rate_limit_per_tenant) = (rate(self), rate(self));
        }
        spec
    }

    /// Half of a plain phase's batches have no option at all, since one changes the path of all.
    pub(super) fn letters(&mut self, count: usize) -> Vec<Rc<Letter>> {
        let is_bare = self.is_plain && self.one_in(2);
        (0..count)
            .map(|_| Rc::new(if is_bare { self.bare_letter() } else { self.letter() }))
            .collect()
    }

    pub(super) fn stream_spec(&mut self, name: &str) -> StreamSpec {
        let mut spec = StreamSpec::new(name);
        if self.one_in(2) {
            spec = spec.max_bytes(self.pick(&[1, 100, 2000]));
        }
        if self.one_in(3) { spec.max_age(self.span()) } else { spec }
    }

    pub(super) fn event(&mut self, time: u64) -> Event {
        let (serial, payload) = self.payload();
        Event { serial, payload: payload.into(), time }
    }

    pub(super) fn nack(&mut self) -> Nack {
        match self.below(4) {
            0 => Nack::DeadLetter("é".repeat(self.pick(&[0, 3, 3, 200]))),
            1 => Nack::After(Duration::ZERO),
            2 => Nack::Retry(self.span(), self.pick(&["x", "y"]).into()),
            _ => Nack::After(self.span()),
        }
    }

    fn payload(&mut self) -> (Serial, Vec<u8>) {
        let usual = if self.is_bulky { 700 } else { 40 };
        let (serial, most) = (self.next_serial, if self.one_in(250) { 9000 } else { usual });
        self.next_serial += 1;
        (serial, [&serial.to_le_bytes(), &*self.bytes(most)].concat())
    }

    fn bare_letter(&mut self) -> Letter {
        let (serial, payload) = self.payload();
        Letter { serial, payload: Payload(payload), ..Letter::default() }
    }

    fn letter(&mut self) -> Letter {
        let header = |dice: &mut Self| (dice.pick(&["h0", "h1"]), dice.bytes(9));
        let headers = self.option(5, |dice| (0..=dice.below(3)).map(|_| header(dice)).collect());
        let letter = Letter {
            priority: self.option(3, |dice| dice.pick(&[1, 5, 9])).unwrap_or(0),
            delay_ms: self.option(5, Self::span_ms).unwrap_or(0),
            ttl_ms: self.option(5, Self::span_ms),
            group: self.option(3, |dice| dice.pick(&["g0", "g1", "g2", "g3"])),
            key: match self.is_keyed && !self.one_in(4) {
                true => Some(self.pick(&KEYS[..3])),
                false => self.option(3, |dice| dice.pick(&KEYS)),
            },
            headers: headers.unwrap_or_default(),
            ..self.bare_letter()
        };
        let Some(now) = self.wall_time.filter(|_| self.has_flow_control) else { return letter };
        let replaces = letter.key.is_some() && self.one_in(2);
        let delay_ms = if replaces && self.one_in(2) { self.span_ms() } else { letter.delay_ms };
        let deliver_at =
            if delay_ms > 0 { now + Duration::from_millis(delay_ms) } else { now - self.span() };
        Letter {
            tenant: self.pick(&[None, Some("t0"), Some("t0"), Some("t1"), Some("t2")]),
            deliver_at: self.option(4, |_| deliver_at),
            max_delay_ms: (replaces && self.one_in(2)).then(|| self.span_ms()),
            replaces,
            delay_ms,
            ..letter
        }
    }

    fn bytes(&mut self, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.below(most)];
        self.rng.fill(&mut bytes);
        bytes
    }
}

impl Letter {
    pub(super) fn message(&self) -> Message<'_> {
        let mut message = Message::new(&self.payload.0).priority(self.priority);
        let delay = (self.delay_ms > 0).then(|| Duration::from_millis(self.delay_ms));
        message = delay.into_iter().fold(message, Message::delay);
        message = self.deliver_at.into_iter().fold(message, Message::deliver_at);
        message = self.tenant.into_iter().fold(message, Message::tenant);
        message = if self.replaces { message.replace(true) } else { message };
        message = self
            .max_delay_ms
            .map(Duration::from_millis)
            .into_iter()
            .fold(message, Message::max_delay);
        message = self.ttl_ms.map(Duration::from_millis).into_iter().fold(message, Message::ttl);
        message = self.group.into_iter().fold(message, Message::group);
        message = self.key.into_iter().fold(message, Message::dedupe_key);
        self.headers.iter().fold(message, |message, (name, value)| message.header(*name, value))
    }
}
