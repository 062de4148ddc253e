//! How long a worker that is stopping waits for its handlers, and for its store.

use std::time::{Duration, Instant};

use super::shared::Shared;
use crate::clock::Millis;

/// How long a handler has to return once the end of the grace period has interrupted it.
const TIME_TO_RETURN: Duration = Duration::from_secs(1);
/// How long a store may answer none of the last calls before the worker ends without it.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

/// What a worker has yet to see the end of.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Unfinished {
    pub(super) receiving: usize,
    pub(super) handling: usize,
    pub(super) settling: usize,
    /// Extensions and releases of the heartbeat's.
    pub(super) calls: usize,
}

/// The grace period follows the worker's clock. The two short waits after it are for other threads, so
/// they are real time.
pub(super) struct Shutdown {
    pub(super) grace_ends_at: Millis,
    grace_ended_at: Option<Instant>,
    last_seen: Unfinished,
    /// When `last_seen` changed, or the grace period ended.
    progressed_at: Instant,
}

impl Shutdown {
    pub(super) fn begin(grace_ends_at: Millis) -> Self {
        let (last_seen, progressed_at) = (Unfinished::default(), Instant::now());
        Self { grace_ends_at, grace_ended_at: None, last_seen, progressed_at }
    }

    pub(super) fn advance(&mut self, shared: &Shared, now: Millis) {
        if !self.is_grace_over() && (now >= self.grace_ends_at || shared.stopper.skips_grace()) {
            self.progressed_at = Instant::now();
            (self.grace_ends_at, self.grace_ended_at) = (Millis::NEVER, Some(self.progressed_at));
        }
    }

    pub(super) fn is_grace_over(&self) -> bool {
        self.grace_ended_at.is_some()
    }

    pub(super) fn abandons_handlers(&self, shared: &Shared) -> bool {
        !shared.has_obedient_handlers
            && self.grace_ended_at.is_some_and(|at| at.elapsed() >= TIME_TO_RETURN)
    }

    /// Whether the worker should end now, and leave behind what is still `unfinished`.
    pub(super) fn is_over(&mut self, shared: &Shared, unfinished: Unfinished) -> bool {
        if unfinished != self.last_seen {
            (self.last_seen, self.progressed_at) = (unfinished, Instant::now());
        }
        // A settlement is worth the whole grace period, since without it a job runs again. So is an
        // engine's call: it ends soon, and the program may want to reopen the directory.
        let is_worth_grace = unfinished.settling > 0 || shared.source.is_engine();
        let is_given_up = unfinished.handling == 0
            && (self.is_grace_over() || !is_worth_grace)
            && self.progressed_at.elapsed() >= TIME_TO_ANSWER;
        is_given_up || unfinished == Unfinished::default()
    }
}
