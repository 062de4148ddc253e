//! The queue that messages come from. Its calls are repeated through an outage.

use std::time::{Duration, Instant};

use leaseq::{ErrorKind, Lease, Nack, QueueStats, QueueStore, Receipt};

use super::failure::Outcome;
use super::forward::Forward;
use super::forward_hops::Place;
use super::forward_target::check_is_no_backlog;
use super::stop_signals::StopSignals;

/// How long a receive waits, and so how late a signal may be seen.
const RECEIVE_WAIT: Duration = Duration::from_secs(1);
const LAPSE_POLL: Duration = Duration::from_millis(50);

pub(super) struct ForwardSource<'a> {
    store: &'a dyn QueueStore,
    forward: &'a Forward,
    signals: &'a StopSignals,
    /// Whether it may hold leases whose receipts nobody has.
    may_have_orphans: bool,
    /// How many calls in a row have failed.
    failures: u32,
    /// How many receives in a row have. On a full disk they fail while `stats` goes on answering.
    failed_receives: u32,
}

impl<'a> ForwardSource<'a> {
    pub(super) fn new(
        store: &'a dyn QueueStore,
        forward: &'a Forward,
        signals: &'a StopSignals,
    ) -> Self {
        Self { store, forward, signals, may_have_orphans: true, failures: 0, failed_receives: 0 }
    }

    /// The first look at the queue. An error here points to a mistake in the arguments.
    pub(super) fn check(&self) -> Outcome<QueueStats> {
        let stats = self.store.stats(&self.forward.queue)?;
        check_is_no_backlog(self.store, &self.forward.queue)?;
        Ok(stats)
    }

    /// `None` if a signal has ended the wait for an answer.
    pub(super) fn stats(&mut self) -> Outcome<Option<QueueStats>> {
        self.retry(|store, queue| store.stats(queue))
    }

    /// As [`stats`](Self::stats), at a cost that does not grow with the queue.
    pub(super) fn has_pending(&mut self) -> Outcome<Option<bool>> {
        self.retry(|store, queue| store.has_pending(queue))
    }

    /// Which queue this is, or `None` as for `stats`. It is asked for each batch, since the address may
    /// lead to another store after a restart.
    pub(super) fn place(&mut self) -> Outcome<Option<Place<'a>>> {
        let identity = self.retry(|store, _| match store.identity() {
            // A document store may have no room for it until it has been drained.
            Err(error) if error.kind() == ErrorKind::Full => Ok(None),
            identity => identity,
        })?;
        let Forward { queue, dedupe_prefix, .. } = self.forward;
        Ok(identity.map(|store| Place { store, queue, prefix: dedupe_prefix.as_deref() }))
    }

    /// A last look before the exit, which is not worth a wait for a store that is away.
    pub(super) fn last_stats(&self) -> Option<QueueStats> {
        ((self.failures, self.failed_receives) == (0, 0))
            .then(|| self.store.stats(&self.forward.queue).ok())?
    }

    /// Leases up to `count` messages, and none after a signal or a failure that may pass.
    pub(super) fn receive(&mut self, count: usize, should_wait: bool) -> Outcome<Vec<Lease>> {
        self.await_orphans()?;
        if self.signals.is_stopping() {
            return Ok(Vec::new());
        }
        let wait = if should_wait { RECEIVE_WAIT } else { Duration::ZERO };
        match self.store.receive(&self.forward.queue, self.forward.request(count).wait(wait)) {
            Err(error) if error.is_retryable() => {
                self.may_have_orphans = true;
                self.forward.back_off(self.signals, &error, &mut self.failed_receives);
                Ok(Vec::new())
            }
            leases => Ok(leases.inspect(|_| self.failed_receives = 0)?),
        }
    }

    /// An extension that fails costs a repeat at worst.
    pub(super) fn extend(&self, leases: &[Lease]) {
        let Forward { queue, visibility, .. } = self.forward;
        let extend = |lease: &Lease| self.store.extend(queue, lease.receipt(), *visibility);
        drop(leases.iter().try_for_each(|lease| extend(lease).map(drop)));
    }

    pub(super) fn ack(&mut self, receipts: &[Receipt]) -> Outcome {
        if self.retry(|store, queue| store.ack_batch(queue, receipts))? != Some(receipts.len()) {
            tracing::warn!("some forwarded messages may not be acknowledged, and would come again");
        }
        Ok(())
    }

    /// False if the lease was lost first.
    pub(super) fn dead_letter(&mut self, lease: &Lease, reason: &str) -> Outcome<bool> {
        let nack = Nack::DeadLetter(reason.into());
        Ok(self.retry(|store, queue| store.nack(queue, lease.receipt(), nack.clone()))?
            == Some(true))
    }

    /// Releases leases, which spends no attempt.
    pub(super) fn release(&mut self, leases: &[Lease]) -> Outcome {
        for lease in leases {
            if self.retry(|store, queue| store.release(queue, lease.receipt()))?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// A killed forwarder, or a receive whose answer was lost, leaves messages leased. Later messages
    /// would overtake them, so this waits for the leases to lapse. It waits one `visibility` at most,
    /// because a longer lease must be another consumer's.
    fn await_orphans(&mut self) -> Outcome {
        if !std::mem::take(&mut self.may_have_orphans) {
            return Ok(());
        }
        let (began, mut has_said) = (Instant::now(), false);
        loop {
            let (is_last_look, asked) = (began.elapsed() > self.forward.visibility, Instant::now());
            if self.stats()?.is_none_or(|stats| stats.leased == 0)
                || is_last_look
                || self.signals.is_stopping()
            {
                return Ok(());
            }
            if !std::mem::replace(&mut has_said, true) {
                tracing::info!("waiting for earlier leases to lapse, to keep the order");
            }
            // A document store counts the whole queue for `stats`, so a slow count is repeated seldom.
            let pause = (asked.elapsed() * 20).min(self.forward.visibility / 4);
            self.signals.sleep(pause.max(LAPSE_POLL));
        }
    }

    /// `None` if a signal has ended the wait.
    fn retry<T>(
        &mut self,
        call: impl Fn(&dyn QueueStore, &str) -> leaseq::Result<T>,
    ) -> Outcome<Option<T>> {
        loop {
            match call(self.store, &self.forward.queue) {
                Err(error) if error.is_retryable() => {
                    self.forward.back_off(self.signals, &error, &mut self.failures)
                }
                answer => return Ok(Some(answer.inspect(|_| self.failures = 0)?)),
            }
            if self.signals.is_stopping() {
                return Ok(None);
            }
        }
    }
}
