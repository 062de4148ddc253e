//! Waking sleepers when a lease lapses or a delay ends.

use std::time::Instant;

use super::duty::{Duty, Next};
use crate::clock::Millis;
use crate::engine::shared::Shared;
use crate::queue::serve_alarms;
use crate::sync::notify::Notify;

pub(super) struct Alarms {
    /// When the first is due.
    first: Option<Millis>,
}

impl Alarms {
    pub(super) fn new(shared: &Shared) -> Self {
        shared.log.time.watch(&shared.alarms.changed);
        Self { first: Some(Millis(0)) }
    }
}

impl Duty for Alarms {
    fn name(&self) -> &'static str {
        "leaseq-alarms"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.alarms.changed
    }

    fn next(&mut self, shared: &Shared, _: Instant) -> Next {
        if shared.alarms.changed.take() {
            self.first = Some(Millis(0));
        }
        match self.first {
            Some(first) if first <= shared.log.time.now().millis() => Next::Quick,
            first => Next::Idle(first.and_then(|first| shared.log.time.instant_of(first))),
        }
    }

    fn step(&mut self, shared: &Shared, _: &mut dyn FnMut()) {
        self.first = serve_alarms(&shared.alarms, shared.log.time.now().millis());
    }

    /// Somebody waits for each alarm.
    fn is_behind(&self, _: &Shared) -> bool {
        true
    }
}
