//! Lease, enqueue there, acknowledge: one batch at a time, and no lease held during an outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leaseq::{Enqueued, Error, ErrorKind, Lease, Nack, QueueStore, Receipt};

use super::Forward;
use super::events::Events;
use super::target::{Fault, Target, check_is_no_backlog};
use crate::cli::failure::{Failure, Outcome};

/// How long a receive waits, and so how late a signal may be seen.
const RECEIVE_WAIT: Duration = Duration::from_secs(1);
const LAPSE_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) forwarded: u64,
    pub(super) duplicates: u64,
    pub(super) dead: u64,
}

pub(super) struct Pump<'a> {
    pub(super) tally: Tally,
    forward: &'a Forward,
    source: &'a dyn QueueStore,
    target: Target,
    events: Events,
    /// `None` while the target is away.
    store: Option<Arc<dyn QueueStore>>,
    /// Until the target has answered once, an error that no retry mends is a mistake in the command.
    was_reached: bool,
    is_known_to_differ: bool,
    /// Whether the source may hold leases whose receipts nobody has.
    may_have_strays: bool,
    /// The next batch's size. It is 1 after a failure, which finds a refused message and fits a queue
    /// that is nearly full, and then doubles.
    size: usize,
    failures: u32,
}

impl<'a> Pump<'a> {
    pub(super) fn new(
        forward: &'a Forward,
        source: &'a dyn QueueStore,
        target: Target,
        events: Events,
    ) -> Self {
        Self {
            tally: Tally::default(),
            forward,
            source,
            target,
            events,
            store: None,
            was_reached: false,
            is_known_to_differ: false,
            may_have_strays: true,
            size: 1,
            failures: 0,
        }
    }

    /// Returns whether it has ended because the queue is empty, and not for a signal.
    pub(super) fn run(&mut self) -> Outcome<bool> {
        self.source.stats(&self.forward.queue)?;
        check_is_no_backlog(self.source, &self.forward.queue)?;
        let mut is_idle = false;
        while !self.events.is_stopping() {
            // An empty queue still has its target checked, once.
            let may_end = self.forward.until_empty && (is_idle || self.failures > 0);
            if may_end && self.is_drained()? {
                return Ok(true);
            }
            let Some(store) = self.store.clone() else {
                self.connect()?;
                continue;
            };
            let leases = self.take(is_idle)?;
            is_idle = leases.is_empty();
            if !is_idle {
                self.send(store, leases)?;
            }
        }
        Ok(false)
    }

    fn connect(&mut self) -> Outcome {
        let target = self.target.clone();
        match self.events.attend(move || target.open(), 0, (Duration::MAX, || ()))? {
            None => {}
            Some(Ok(store)) => {
                if !self.was_reached {
                    tracing::info!("forwarding to {}", self.target);
                }
                (self.store, self.was_reached) = (Some(store), true);
            }
            Some(Err(error)) if self.was_reached || error.is_retryable() => self.back_off(&error),
            Some(Err(error)) => {
                let failure = format!("cannot forward to {}: {error}", self.target);
                return Err(Failure::Failed(failure));
            }
        }
        Ok(())
    }

    /// Leases the next batch, which may be empty.
    fn take(&mut self, should_wait: bool) -> Outcome<Vec<Lease>> {
        self.await_strays()?;
        if self.events.is_stopping() {
            return Ok(Vec::new());
        }
        let wait = if should_wait { RECEIVE_WAIT } else { Duration::ZERO };
        let request = self.forward.request(self.size).wait(wait);
        let mut leases = match self.source.receive(&self.forward.queue, request) {
            Ok(leases) => leases,
            Err(error) if is_passing(&error) => {
                self.may_have_strays = true;
                self.back_off(&error);
                Vec::new()
            }
            Err(error) => return Err(error.into()),
        };
        let early = leases.split_off(in_order(&leases));
        if early.is_empty() && leases.len() == self.size {
            self.size = (self.size * 2).min(self.forward.batch.into());
        } else if !early.is_empty() {
            self.size = leases.len();
        }
        self.give_back(&early)?;
        Ok(leases)
    }

    /// Lets the leases of a killed forwarder, or of a lost answer, lapse. Later messages would overtake
    /// theirs. Those that outlast ours are some other consumer's.
    fn await_strays(&mut self) -> Outcome {
        if !std::mem::take(&mut self.may_have_strays) {
            return Ok(());
        }
        let (began, mut has_said) = (Instant::now(), false);
        loop {
            let is_last_look = began.elapsed() > self.forward.visibility;
            let stats = self.persist(|source, queue| source.stats(queue))?;
            if stats.is_none_or(|stats| stats.leased == 0)
                || is_last_look
                || self.events.is_stopping()
            {
                return Ok(());
            }
            if !std::mem::replace(&mut has_said, true) {
                tracing::info!("waiting for earlier leases to lapse, to keep the order");
            }
            self.events.sleep(LAPSE_POLL);
        }
    }

    fn send(&mut self, store: Arc<dyn QueueStore>, leases: Vec<Lease>) -> Outcome {
        let (leases, visibility) = (Arc::new(leases), self.forward.visibility);
        let (target, batch) = (self.target.clone(), leases.clone());
        let (prefix, is_known_to_differ) =
            (self.forward.dedupe_prefix.clone(), self.is_known_to_differ);
        let put = move || {
            // Only the queue that issued a receipt honours it.
            let is_source = || store.extend(target.queue(), batch[0].receipt(), visibility);
            if !is_known_to_differ && is_source().map_err(Fault::Away)? {
                return Ok(None);
            }
            target.put(&*store, &batch, prefix.as_deref()).map(Some)
        };
        // An extension that fails costs a repeat at worst.
        let extend =
            |lease: &Lease| self.source.extend(&self.forward.queue, lease.receipt(), visibility);
        let keep_leases = || drop(leases.iter().try_for_each(|lease| extend(lease).map(drop)));
        let fault = match self.events.attend(put, 1, (visibility / 3, keep_leases)) {
            Ok(Some(Ok(Some(answers)))) => return self.confirm(&leases, &answers),
            Ok(Some(Err(fault))) => fault,
            Ok(Some(Ok(None))) => {
                self.give_back(&leases)?;
                return Err(Failure::Usage(format!("{} is the source itself", self.target)));
            }
            unanswered => return self.give_back(&leases).and(unanswered.map(drop)),
        };
        self.size = 1;
        match (fault, &leases[..]) {
            (Fault::Refused(error), [lease]) => self.bury(lease, &error)?,
            (Fault::Refused(_), _) | (Fault::Full(_), [_, _, ..]) => self.give_back(&leases)?,
            (Fault::Full(error), _) => self.give_back(&leases).map(|()| self.back_off(&error))?,
            (Fault::Away(error), _) => {
                self.store = None;
                self.give_back(&leases).map(|()| self.back_off(&error))?;
            }
        }
        Ok(())
    }

    fn confirm(&mut self, leases: &[Lease], answers: &[Enqueued]) -> Outcome {
        if std::mem::take(&mut self.failures) > 0 {
            tracing::info!("messages are moving again");
        }
        self.is_known_to_differ = true;
        let duplicates = answers.iter().filter(|answer| answer.is_duplicate()).count();
        self.tally.forwarded += (answers.len() - duplicates) as u64;
        self.tally.duplicates += duplicates as u64;
        let receipts: Vec<Receipt> = leases.iter().map(Lease::receipt).collect();
        let held = self.persist(|source, queue| source.ack_batch(queue, &receipts))?;
        if held != Some(receipts.len()) {
            tracing::warn!("some forwarded messages may not be acknowledged, and would come again");
        }
        Ok(())
    }

    fn bury(&mut self, lease: &Lease, error: &Error) -> Outcome {
        let reason = format!("refused by {}: {error}", self.target);
        let nack = Nack::DeadLetter(reason.clone());
        let held =
            self.persist(|source, queue| source.nack(queue, lease.receipt(), nack.clone()))?;
        if held == Some(true) {
            tracing::warn!("message {} is a dead letter now, {reason}", lease.id());
            self.tally.dead += 1;
        }
        Ok(())
    }

    /// Spends no attempt.
    fn give_back(&self, leases: &[Lease]) -> Outcome {
        for lease in leases {
            if self.persist(|source, queue| source.release(queue, lease.receipt()))?.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn is_drained(&self) -> Outcome<bool> {
        let stats = self.persist(|source, queue| source.stats(queue))?;
        Ok(stats.is_some_and(|stats| stats.ready + stats.delayed + stats.leased == 0))
    }

    /// Repeats a call through an outage of the source. `None` if a signal has ended the wait.
    fn persist<T>(
        &self,
        call: impl Fn(&dyn QueueStore, &str) -> leaseq::Result<T>,
    ) -> Outcome<Option<T>> {
        let mut failures = 0;
        loop {
            match call(self.source, &self.forward.queue) {
                Err(error) if is_passing(&error) => self.pause(&error, &mut failures),
                answer => return Ok(Some(answer?)),
            }
            if self.events.is_stopping() {
                return Ok(None);
            }
        }
    }

    fn back_off(&mut self, error: &Error) {
        let mut failures = self.failures;
        self.pause(error, &mut failures);
        self.failures = failures;
    }

    /// Logs ever more rarely.
    fn pause(&self, error: &Error, failures: &mut u32) {
        *failures = failures.saturating_add(1);
        if failures.is_power_of_two() {
            tracing::warn!(failures, "{error}; trying again");
        }
        self.events.sleep(self.forward.backoff().delay(*failures));
    }
}

fn is_passing(error: &Error) -> bool {
    error.is_retryable() || error.is_outcome_unknown() && error.kind() != ErrorKind::Damaged
}

/// How many of the leases surely overtake nothing. A receive steps over the later members of a group
/// that it has leased from, so after one of those, only the very next id is sure to be next.
fn in_order(leases: &[Lease]) -> usize {
    let first_grouped = leases.iter().position(|lease| lease.group().is_some());
    let is_next =
        |pair: &&[Lease]| pair[0].id().to_u128().checked_add(1) == Some(pair[1].id().to_u128());
    first_grouped.map_or(leases.len(), |first| {
        first + 1 + leases[first..].windows(2).take_while(is_next).count()
    })
}
