//! The loop of `leaseq forward`: lease a batch, enqueue it at the target, acknowledge it. One batch is in
//! flight at a time, which keeps the order, and no lease is held during an outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leaseq::internal::pending;
use leaseq::{Error, Lease, QueueStore};

use super::failure::{Failure, Outcome};
use super::forward::Forward;
use super::forward_counts::ForwardCounts;
use super::forward_hops::{self, Doubt, Place};
use super::forward_source::ForwardSource;
use super::forward_target::{Confirmed, ForwardTarget, SendError};
use super::stop_signals::StopSignals;

pub(super) struct Forwarder<'a> {
    pub(super) counts: ForwardCounts,
    forward: &'a Forward,
    source: ForwardSource<'a>,
    target: ForwardTarget,
    signals: &'a StopSignals,
    /// `None` while the target is away.
    store: Option<Arc<dyn QueueStore>>,
    /// Whether the target has ever answered. Until then a permanent error ends the command, since it
    /// points to a mistake in the arguments.
    was_reached: bool,
    /// Whether the target has been seen not to be the source queue itself.
    is_known_to_differ: bool,
    /// The next batch's size. It is 1 after a failure, which finds a refused message and fits a queue
    /// that is nearly full, and then doubles.
    size: usize,
    /// How many calls on the target in a row have failed.
    failures: u32,
}

impl<'a> Forwarder<'a> {
    pub(super) fn new(
        forward: &'a Forward,
        source: &'a dyn QueueStore,
        target: ForwardTarget,
        signals: &'a StopSignals,
    ) -> Self {
        Self {
            counts: ForwardCounts::default(),
            forward,
            source: ForwardSource::new(source, forward, signals),
            target,
            signals,
            store: None,
            was_reached: false,
            is_known_to_differ: false,
            size: 1,
            failures: 0,
        }
    }

    /// Returns whether it has ended because the queue is empty, and not for a signal.
    pub(super) fn run(&mut self) -> Outcome<bool> {
        self.counts.observe(&self.source.check()?);
        let mut is_idle = false;
        while !self.signals.is_stopping() {
            // An empty queue still has its target checked, once.
            let may_end = self.forward.until_empty && (is_idle || self.failures > 0);
            if may_end && self.is_drained()? {
                return Ok(true);
            }
            let Some(store) = self.store.clone() else {
                self.connect()?;
                continue;
            };
            let leases = self.source.receive(self.size, is_idle)?;
            let leased_at = Instant::now();
            is_idle = leases.is_empty();
            if is_idle {
                continue;
            }
            let Some(source) = self.source.place()? else {
                self.source.release(&leases)?;
                continue;
            };
            let batch = self.batch_of(leases, source)?;
            if !batch.is_empty() {
                self.send(store, source, batch, leased_at)?;
            }
        }
        self.source.last_stats().inspect(|stats| self.counts.observe(stats));
        Ok(false)
    }

    fn connect(&mut self) -> Outcome {
        let target = self.target.clone();
        match self.signals.run_interruptibly(move || target.open(), 0, (Duration::MAX, || ()))? {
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

    /// Gives back the leases that might overtake others, makes dead letters of those that have come
    /// round a loop, and returns the rest.
    fn batch_of(&mut self, mut leases: Vec<Lease>, source: Place<'_>) -> Outcome<Vec<Lease>> {
        let early = leases.split_off(in_order(&leases));
        if early.is_empty() && leases.len() == self.size {
            self.size = (self.size * 2).min(self.forward.batch.into());
        } else if !early.is_empty() {
            self.size = leases.len();
        }
        self.source.release(&early)?;
        let mut batch = Vec::with_capacity(leases.len());
        for lease in leases {
            match forward_hops::loop_to_source(&lease, source) {
                Some(doubt) => self.dead_letter(&lease, &self.about(&doubt))?,
                None => batch.push(lease),
            }
        }
        Ok(batch)
    }

    fn send(
        &mut self,
        store: Arc<dyn QueueStore>,
        source: Place<'_>,
        leases: Vec<Lease>,
        leased_at: Instant,
    ) -> Outcome {
        let (leases, visibility) = (Arc::new(leases), self.forward.visibility);
        let (target, batch) = (self.target.clone(), leases.clone());
        let (identity, queue, prefix) =
            (source.store, source.queue.to_owned(), source.prefix.map(str::to_owned));
        let (is_known_to_differ, makes_keys) = (self.is_known_to_differ, !self.forward.no_new_keys);
        let put = move || {
            // Only the queue that issued a receipt accepts it, so a target that does is the source.
            let is_source = || store.extend(target.queue(), batch[0].receipt(), visibility);
            if !is_known_to_differ && is_source().map_err(SendError::Unavailable)? {
                return Err(SendError::IsSource);
            }
            let source = Place { store: identity, queue: &queue, prefix: prefix.as_deref() };
            target.put(&*store, (&batch, leased_at), source, makes_keys)
        };
        let keep_leases = || self.source.extend(&leases);
        let fault = match self.signals.run_interruptibly(put, 1, (visibility / 3, keep_leases)) {
            Ok(Some(Ok(confirmed))) => return self.confirm(&leases, source, &confirmed),
            Ok(Some(Err(fault))) => fault,
            unanswered => return self.source.release(&leases).and(unanswered.map(drop)),
        };
        self.size = 1;
        if let (SendError::Refused(error), [lease]) = (&fault, &leases[..]) {
            return self.dead_letter(lease, &format!("refused by {}: {error}", self.target));
        }
        self.source.release(&leases)?;
        match fault {
            SendError::IsSource => {
                return Err(Failure::Usage(format!("{} is the source itself", self.target)));
            }
            SendError::Full(error) if leases.len() == 1 => self.back_off(&error),
            // The next batch has one message, which may fit or may be the refused one.
            SendError::Refused(_) | SendError::Full(_) => {}
            // The release has let the source expire it.
            SendError::Expired => {}
            SendError::Unavailable(error) => {
                self.store = None;
                self.back_off(&error);
            }
        }
        Ok(())
    }

    /// Acknowledges what the target has, and makes a dead letter of a "duplicate" that is in doubt.
    fn confirm(&mut self, leases: &[Lease], source: Place<'_>, confirmed: &Confirmed) -> Outcome {
        if std::mem::take(&mut self.failures) > 0 {
            tracing::info!("messages are moving again");
        }
        self.is_known_to_differ = true;
        let mut receipts = Vec::new();
        for (lease, answer) in leases.iter().zip(&confirmed.answers) {
            let target = Place { store: confirmed.store, queue: self.target.queue(), prefix: None };
            if answer.is_duplicate()
                && let Some(doubt) = forward_hops::doubt_of_duplicate(lease, source, target)
            {
                self.dead_letter(lease, &self.about(&doubt))?;
                continue;
            }
            self.counts.duplicates += u64::from(answer.is_duplicate());
            self.counts.forwarded += u64::from(!answer.is_duplicate());
            receipts.push(lease.receipt());
        }
        self.source.ack(&receipts)
    }

    fn about(&self, doubt: &Doubt) -> String {
        let target = &self.target;
        match doubt {
            Doubt::Loop(places) => format!(
                "forwarding to {target} makes a loop, through {places}; end the loop, and put the \
                 message again"
            ),
            Doubt::Unknown(why) => format!(
                "{target} has had this dedupe key, and a repeat cannot be told from a loop of \
                 forwarders, since {why}; discard it if it has arrived"
            ),
        }
    }

    fn dead_letter(&mut self, lease: &Lease, reason: &str) -> Outcome {
        if self.source.dead_letter(lease, reason)? {
            tracing::warn!("message {} is a dead letter now: {reason}", lease.id());
            self.counts.refused += 1;
        }
        Ok(())
    }

    fn is_drained(&mut self) -> Outcome<bool> {
        if self.source.has_pending()? != Some(false) {
            return Ok(false);
        }
        let stats = self.source.stats()?.inspect(|stats| self.counts.observe(stats));
        Ok(stats.is_some_and(|stats| pending(&stats) == 0))
    }

    fn back_off(&mut self, error: &Error) {
        self.forward.back_off(self.signals, error, &mut self.failures);
    }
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
