//! Runs a dispatched batch to its end: attempts, backoff, and the policy's last resort.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fmt, mem};

use super::batch::{Batch, Outcome, Outcomes};
use super::failure::Failure;
use super::isolate;
use super::limiter::Limiter;
use super::policy::{FailurePolicy, LastResort};
use super::report::{Disposal, Ending, Report};

/// What a handler knows besides its items. Each call gets a new one.
pub struct Context<'a> {
    limiter: &'a Limiter,
    attempt: u32,
}

impl Context<'_> {
    /// Which attempt this is, from 1. In a batch, that of the item that has had the most.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Whether the channel has been shut down, so that a long handler can end early.
    pub fn is_shut_down(&self) -> bool {
        self.limiter.is_closed()
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("attempt", &self.attempt).finish_non_exhaustive()
    }
}

pub(super) type Handler<T> =
    dyn Fn(&Batch<T>, &Context<'_>) -> Result<Outcomes, Failure> + Send + Sync;

/// One item of a dispatched batch, with its index there and its ending so far.
pub(super) struct Entry<T> {
    index: usize,
    item: T,
    ending: Ending,
    /// Whether anything more will be done with it.
    is_open: bool,
}

impl<T> Entry<T> {
    /// A good item starts as not attempted, and one that could not be decoded with its failure.
    pub(super) fn new(index: usize, item: T, outcome: Outcome, is_open: bool) -> Self {
        Self { index, item, ending: Ending { outcome, attempts: 0, disposal: None }, is_open }
    }
}

/// What a channel's threads share.
pub(super) struct Dispatcher<T> {
    pub(super) limiter: Arc<Limiter>,
    pub(super) handler: Box<Handler<T>>,
    pub(super) policy: FailurePolicy<T>,
    pub(super) has_fresh_threads: bool,
    pub(super) dropped: AtomicU64,
    pub(super) dead_lettered: AtomicU64,
}

impl<T: Send + Sync> Dispatcher<T> {
    pub(super) fn run(&self, mut entries: Vec<Entry<T>>) -> Report<T> {
        // An item that starts with a failure could not be decoded. A retry would fail on the same
        // bytes, so it counts as having spent its attempts, and is given up without any backoff.
        for entry in entries.iter_mut().filter(|entry| entry.ending.outcome.failure().is_some()) {
            entry.ending.attempts = self.policy.max_attempts.unwrap_or(1);
            self.give_up(entry);
        }
        let mut ended = Vec::with_capacity(entries.len());
        let mut wait = None;
        loop {
            hold_back_behind_failures(&mut entries);
            ended.extend(entries.extract_if(.., |entry| !entry.is_open));
            let is_cut_short = |wait| self.limiter.wait_until(Limiter::is_closed, wait);
            if entries.is_empty() || wait.is_some_and(is_cut_short) {
                break;
            }
            self.attempt(&mut entries);
            wait = entries.iter_mut().filter_map(|entry| self.close_or_retry(entry)).max();
        }
        ended.append(&mut entries);
        ended.sort_unstable_by_key(|entry| entry.index);
        Report(ended.into_iter().map(|entry| (entry.item, entry.ending)).collect())
    }

    /// Calls the handler once. The open items form a new `Batch`, so outcomes that it has kept from
    /// an earlier attempt have the wrong `BatchId` and are refused.
    fn attempt(&self, entries: &mut Vec<Entry<T>>) {
        let spent = entries.iter().map(|entry| entry.ending.attempts).max().unwrap_or(0);
        let context = Context { limiter: &self.limiter, attempt: spent.saturating_add(1) };
        let split = |entry: Entry<T>| (entry.item, (entry.index, entry.ending.attempts));
        let (items, progress): (Vec<_>, Vec<_>) = mem::take(entries).into_iter().map(split).unzip();
        let batch = Batch::from(items);

        let span = || tracing::error_span!(parent: None, "delivery", attempt = context.attempt);
        let call = || (self.handler)(&batch, &context)?.handled(batch.id);
        let outcomes = isolate::call(self.has_fresh_threads, span, call)
            .unwrap_or_else(|failure| vec![Outcome::Failed(failure); batch.len()]);

        for ((item, (index, spent)), outcome) in
            batch.into_items().into_iter().zip(progress).zip(outcomes)
        {
            let is_deferred = outcome.failure().and_then(Failure::deferral).is_some();
            let attempts =
                spent.saturating_add(u32::from(outcome != Outcome::NotAttempted && !is_deferred));
            let ending = Ending { outcome, attempts, disposal: None };
            entries.push(Entry { index, item, ending, is_open: true });
        }
    }

    /// Closes an entry that is done with. Returns the wait of one that is to be retried.
    fn close_or_retry(&self, entry: &mut Entry<T>) -> Option<Duration> {
        entry.is_open = entry.ending.outcome != Outcome::Succeeded;
        let FailurePolicy { max_attempts, backoff, .. } = self.policy;
        let wait =
            entry.ending.outcome.failure()?.next_try(entry.ending.attempts, max_attempts, backoff);
        if wait.is_none() {
            self.give_up(entry);
        }
        wait
    }

    fn give_up(&self, entry: &mut Entry<T>) {
        entry.is_open = false;
        entry.ending.disposal = match &self.policy.last_resort {
            LastResort::Fail => None,
            LastResort::Drop => {
                self.dropped.fetch_add(1, SeqCst);
                Some(Disposal::Dropped)
            }
            LastResort::DeadLetter(sink) => {
                let span = || tracing::error_span!(parent: None, "dead_letter");
                let call = || sink(&entry.item, &entry.ending);
                let taken = isolate::call(self.has_fresh_threads, span, call);
                self.dead_lettered.fetch_add(taken.is_ok().into(), SeqCst);
                Some(taken.map_or_else(Disposal::SinkFailed, |()| Disposal::DeadLettered))
            }
        };
    }
}

/// An item that was given up, and neither dropped nor dead-lettered, goes back to the source, which may
/// send it again. Untried items would then have overtaken it, so they are closed and go back too.
fn hold_back_behind_failures<T>(entries: &mut [Entry<T>]) {
    let is_stuck = |Entry { is_open, ending, .. }: &Entry<T>| {
        !is_open && ending.outcome.failure().is_some() && !ending.is_complete()
    };
    if entries.iter().any(is_stuck) {
        for entry in entries {
            entry.is_open &= entry.ending.outcome != Outcome::NotAttempted;
        }
    }
}
