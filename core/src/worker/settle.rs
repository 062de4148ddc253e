//! Telling the store how a handler's jobs have ended.

use std::pin::pin;
use std::slice;
use std::time::Duration;

use super::shared::{Answer, Shared};
use super::slot::HeldLease;
use super::store_queue::StoreQueue;
use super::summary::Summary;
use crate::admission::span::ContainedSpan;
use crate::admission::{Failure, Outcome};
use crate::api::{Nack, Receipt};
use crate::clock::Millis;
use crate::error::{ErrorKind, Result};
use crate::sync::contain::contain;

/// What a handler returned: one outcome for all its jobs, or one for each.
pub(super) enum HandlerOutcome {
    All(Outcome),
    Each(Vec<Outcome>),
}

impl From<Result<(), Failure>> for HandlerOutcome {
    fn from(result: Result<(), Failure>) -> Self {
        Self::All(result.into())
    }
}

impl From<Result<Vec<Outcome>, Failure>> for HandlerOutcome {
    fn from(result: Result<Vec<Outcome>, Failure>) -> Self {
        result.map_or_else(|failure| Self::All(Outcome::Failed(failure)), Self::Each)
    }
}

/// A lease as it was when its handler returned.
struct Handled {
    queue: usize,
    receipt: Receipt,
    attempt: u32,
    lapses_at: Millis,
    is_excused: bool,
    is_acked: bool,
}

/// How a lease goes back.
#[derive(Clone)]
enum Return {
    Release,
    Defer(Duration),
    Nack(Nack),
}

/// The leases that a runner is settling. It is reused, so that a delivery allocates nothing here.
#[derive(Default)]
pub(super) struct Settlement {
    leases: Vec<Handled>,
    acks: Vec<Receipt>,
    /// What [`Shared::cancellations`] said before the leases were received.
    cancellations: u64,
}

impl Settlement {
    pub(super) fn fill(&mut self, held: &[HeldLease], cancellations: u64) {
        self.cancellations = cancellations;
        self.leases.clear();
        self.leases.extend(held.iter().map(|HeldLease { queue, receipt, attempt, state }| {
            Handled {
                queue: *queue,
                receipt: *receipt,
                attempt: *attempt,
                lapses_at: state.lapses_at(),
                is_excused: state.is_excused(),
                is_acked: state.is_acked(),
            }
        }));
    }

    /// Settles the successes first, and with one call for each run of them from one queue. A failure is settled
    /// in its job's span, if `spans` has one.
    pub(super) async fn send(
        &mut self,
        shared: &Shared,
        handled: HandlerOutcome,
        spans: &[ContainedSpan],
    ) -> Summary {
        let Self { leases, acks, cancellations } = self;
        let outcome = |index: usize| match &handled {
            HandlerOutcome::All(outcome) => outcome,
            HandlerOutcome::Each(outcomes) => &outcomes[index],
        };
        let mut summary = Summary::default();
        let is_success = |&index: &usize| {
            matches!(outcome(index), Outcome::Succeeded) && !leases[index].is_acked
        };
        let mut succeeded = (0..leases.len()).filter(is_success).peekable();
        while let Some(queue) = succeeded.peek().map(|&index| leases[index].queue) {
            acks.clear();
            while let Some(index) = succeeded.next_if(|&index| leases[index].queue == queue) {
                acks.push(leases[index].receipt);
            }
            let (acks, index, queue) = (&acks[..], queue, &shared.source.queues[queue]);
            let acked = match shared.persist("ack", || queue.ack(acks)).await {
                Some(answer) if answer.follows_doubt && are_unlapsed(shared, leases) => acks.len(),
                answer => answer.map_or(0, |answer| answer.value),
            };
            // While its lease runs, only a cancel, a purge or its own handler removes a message. So here the handler
            // has acknowledged it, perhaps in a transaction.
            let is_own = acked < acks.len()
                && shared.cancellations() == *cancellations
                && are_unlapsed(shared, leases);
            let is_settled = |receipt: &&Receipt| shared.source.is_settled(index, receipt.id());
            let acked =
                if is_own { acked.max(acks.iter().filter(is_settled).count()) } else { acked };
            summary.succeeded += acked as u64;
            summary.lost += acks.len().saturating_sub(acked) as u64;
        }
        for (index, lease) in leases.iter().enumerate() {
            let settling = pin!(lease.finish(shared, outcome(index), &mut summary));
            match spans.get(index) {
                Some(span) => span.around(settling).await,
                None => settling.await,
            }
        }
        summary
    }
}

impl Handled {
    /// Does what is left once the successes have been acknowledged.
    async fn finish(&self, shared: &Shared, outcome: &Outcome, summary: &mut Summary) {
        summary.succeeded += u64::from(self.is_acked);
        match outcome {
            Outcome::Failed(failure) | Outcome::Indeterminate(failure) if self.is_acked => {
                let (queue, id) = (&*shared.source.queues[self.queue].name, self.receipt.id());
                let error = failure.reason();
                contain(
                    || tracing::warn!(queue, %id, error, "a job failed after its commit, and is not retried"),
                );
            }
            Outcome::Failed(failure) | Outcome::Indeterminate(failure) => {
                self.fail(shared, failure, summary).await;
            }
            Outcome::NotAttempted if !self.is_acked => {
                self.give_back(shared, Return::Release, summary).await;
            }
            Outcome::NotAttempted | Outcome::Succeeded => {}
        }
    }

    /// Logs only once the store has been told, since a log may block.
    async fn fail(&self, shared: &Shared, failure: &Failure, summary: &mut Summary) {
        let queue = &*shared.source.queues[self.queue].name;
        let (id, attempt) = (self.receipt.id(), self.attempt);
        if let Some(wait) = failure.deferral()
            && self.give_back(shared, Return::Defer(wait), summary).await
        {
            let cause = failure.reason();
            contain(|| tracing::debug!(queue, %id, attempt, ?wait, cause, "a job was deferred"));
            return;
        }
        if self.is_excused && !failure.is_permanent() {
            self.give_back(shared, Return::Release, summary).await;
            let cause = failure.reason();
            contain(|| {
                tracing::warn!(queue, %id, attempt, cause, "a job was cut off, and is not blamed");
            });
            return;
        }
        let wait = failure.next_try(attempt, shared.max_attempts(self.queue).await, shared.backoff);
        let nack = match wait {
            None => Nack::DeadLetter(failure.to_string()),
            Some(wait) if shared.source.keeps_errors => Nack::Retry(wait, failure.to_string()),
            Some(wait) => Nack::After(wait),
        };
        self.give_back(shared, Return::Nack(nack), summary).await;
        let error = failure.reason();
        contain(|| {
            tracing::warn!(queue, %id, attempt, retry_in = ?wait, error, "a job failed");
        });
    }

    /// False, with nothing done, if the store cannot defer.
    async fn give_back(&self, shared: &Shared, how: Return, summary: &mut Summary) -> bool {
        let call = || {
            nack_or_release(shared, &shared.source.queues[self.queue], self.receipt, how.clone())
        };
        let is_settled = match shared.persist("nack or release", call).await {
            Some(Answer { value: None, .. }) => return false,
            Some(Answer { value: Some(has_held), follows_doubt }) => {
                has_held || (follows_doubt && are_unlapsed(shared, slice::from_ref(self)))
            }
            None => false,
        };
        match how {
            _ if !is_settled => summary.lost += 1,
            Return::Release | Return::Defer(_) => summary.released += 1,
            Return::Nack(Nack::After(_) | Nack::Retry(..)) => summary.retried += 1,
            Return::Nack(Nack::DeadLetter(_)) => summary.dead_lettered += 1,
        }
        true
    }
}

/// Nobody else can have taken leases that have not lapsed. So if the store refuses their receipts after
/// it left an earlier try unanswered, that try has settled them.
fn are_unlapsed(shared: &Shared, leases: &[Handled]) -> bool {
    let now = shared.now();
    leases.iter().all(|lease| now < lease.lapses_at)
}

/// Whether the receipt held. `None` if the store cannot defer.
async fn nack_or_release(
    shared: &Shared,
    queue: &StoreQueue,
    receipt: Receipt,
    how: Return,
) -> Result<Option<bool>> {
    let answer = match how {
        Return::Release => queue.release(receipt).await,
        Return::Defer(wait) => match queue.release_after(receipt, wait).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(None),
            answer => answer,
        },
        Return::Nack(nack) => queue.nack(receipt, nack).await,
    };
    match answer {
        // Waiting for room could be for ever, if it is this worker's acks that would make it. The lapse
        // of the lease brings the message back instead.
        Err(error) if error.kind() == ErrorKind::Full => {
            shared.store_failed("nack or release", error);
            Ok(Some(false))
        }
        answer => answer.map(Some),
    }
}
