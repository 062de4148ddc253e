//! The random choices. Values come from small sets, so that deadlines, groups and keys collide.

use std::time::Duration;

use super::plain::Letter;
use crate::{Message, Nack, QueueSpec};

pub(super) struct Dice {
    rng: fastrand::Rng,
    /// In a plain phase backlogs grow to hundreds, and few messages have options or come back.
    pub(super) is_plain: bool,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), is_plain: false }
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        self.rng.usize(..end)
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
        let most = if self.is_plain { self.pick(&[3, 20, 70, 200]) } else { 5 };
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
        spec
    }

    /// Half of a plain phase's batches have no option at all, since one changes the path of all.
    pub(super) fn letters(&mut self, count: usize) -> Vec<Letter> {
        let is_bare = self.is_plain && self.one_in(2);
        (0..count).map(|_| if is_bare { self.bare_letter() } else { self.letter() }).collect()
    }

    pub(super) fn nack(&mut self) -> Nack {
        match self.below(4) {
            0 => Nack::DeadLetter("é".repeat(self.pick(&[0, 3, 3, 200]))),
            1 => Nack::After(Duration::ZERO),
            _ => Nack::After(self.span()),
        }
    }

    fn bare_letter(&mut self) -> Letter {
        let most = if self.one_in(300) { 9000 } else { 40 };
        Letter { payload: self.bytes(most), ..Letter::default() }
    }

    fn letter(&mut self) -> Letter {
        let header = |dice: &mut Self| (format!("h{}", dice.below(2)), dice.bytes(9));
        let headers = self.option(5, |dice| (0..=dice.below(3)).map(|_| header(dice)).collect());
        Letter {
            priority: self.option(3, |dice| dice.pick(&[1, 5, 9])).unwrap_or(0),
            delay_ms: self.option(5, Self::span_ms).unwrap_or(0),
            ttl_ms: self.option(5, Self::span_ms),
            group: self.option(3, |dice| format!("g{}", dice.below(4))),
            key: self.option(3, |dice| format!("k{}", dice.below(12))),
            headers: headers.unwrap_or_default(),
            ..self.bare_letter()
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
        let mut message = Message::new(&self.payload).priority(self.priority);
        if self.delay_ms > 0 {
            message = message.delay(Duration::from_millis(self.delay_ms));
        }
        if let Some(ttl_ms) = self.ttl_ms {
            message = message.ttl(Duration::from_millis(ttl_ms));
        }
        if let Some(group) = &self.group {
            message = message.group(group);
        }
        if let Some(key) = &self.key {
            message = message.dedupe_key(key);
        }
        self.headers.iter().fold(message, |message, (name, value)| message.header(name, value))
    }
}
