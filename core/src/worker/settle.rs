//! Telling the store how a handler's jobs have ended.

use std::slice;

use super::shared::Shared;
use super::slot::HeldLease;
use super::summary::Summary;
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
    receipt: Receipt,
    attempt: u32,
    lapses_at: Millis,
    is_excused: bool,
}

/// The leases that a runner is settling. It is reused, so that a delivery allocates nothing here.
#[derive(Default)]
pub(super) struct Settlement {
    leases: Vec<Handled>,
    acks: Vec<Receipt>,
}

impl Settlement {
    pub(super) fn fill(&mut self, held: &[HeldLease]) {
        self.leases.clear();
        self.leases.extend(held.iter().map(|HeldLease { receipt, attempt, state }| Handled {
            receipt: *receipt,
            attempt: *attempt,
            lapses_at: state.lapses_at(),
            is_excused: state.is_excused(),
        }));
    }

    /// Settles the successes first, and with one call.
    pub(super) async fn send(&mut self, shared: &Shared, handled: HandlerOutcome) -> Summary {
        let Self { leases, acks } = self;
        let outcome = |index: usize| match &handled {
            HandlerOutcome::All(outcome) => outcome,
            HandlerOutcome::Each(outcomes) => &outcomes[index],
        };
        let mut summary = Summary::default();
        acks.clear();
        let succeeded = (0..leases.len()).filter(|&it| matches!(outcome(it), Outcome::Succeeded));
        acks.extend(succeeded.map(|index| leases[index].receipt));
        if !acks.is_empty() {
            let acks = &acks[..];
            let acked = match shared.persist("ack", || shared.queue.ack(acks)).await {
                Some(answer) if answer.follows_doubt && are_unlapsed(shared, leases) => acks.len(),
                answer => answer.map_or(0, |answer| answer.value),
            };
            (summary.succeeded, summary.lost) =
                (acked as u64, acks.len().saturating_sub(acked) as u64);
        }
        for (index, lease) in leases.iter().enumerate() {
            match outcome(index) {
                Outcome::Succeeded => {}
                Outcome::NotAttempted => lease.give_back(shared, None, &mut summary).await,
                Outcome::Failed(failure) | Outcome::Indeterminate(failure) => {
                    lease.fail(shared, failure, &mut summary).await;
                }
            }
        }
        summary
    }
}

impl Handled {
    /// Logs only once the store has been told, since a log may block.
    async fn fail(&self, shared: &Shared, failure: &Failure, summary: &mut Summary) {
        let (queue, id, attempt) = (&shared.queue.name, self.receipt.id(), self.attempt);
        if self.is_excused && !failure.is_permanent() {
            self.give_back(shared, None, summary).await;
            let cause = failure.reason();
            contain(|| {
                tracing::warn!(queue, %id, attempt, cause, "a job was cut off, and is not blamed");
            });
            return;
        }
        let wait = failure.next_try(attempt, shared.max_attempts().await, shared.backoff);
        let nack = wait.map_or_else(|| Nack::DeadLetter(failure.to_string()), Nack::After);
        self.give_back(shared, Some(nack), summary).await;
        let error = failure.reason();
        contain(|| {
            tracing::warn!(queue, %id, attempt, retry_in = ?wait, error, "a job failed");
        });
    }

    /// Nacks, or with no `nack` releases.
    async fn give_back(&self, shared: &Shared, nack: Option<Nack>, summary: &mut Summary) {
        let call = || nack_or_release(shared, self.receipt, nack.clone());
        let is_settled = shared.persist("nack or release", call).await.is_some_and(|answer| {
            answer.value || (answer.follows_doubt && are_unlapsed(shared, slice::from_ref(self)))
        });
        match nack {
            _ if !is_settled => summary.lost += 1,
            None => summary.released += 1,
            Some(Nack::After(_)) => summary.retried += 1,
            Some(Nack::DeadLetter(_)) => summary.dead_lettered += 1,
        }
    }
}

/// Nobody else can have taken leases that have not lapsed. So if the store refuses their receipts after
/// it left an earlier try unanswered, that try has settled them.
fn are_unlapsed(shared: &Shared, leases: &[Handled]) -> bool {
    let now = shared.now();
    leases.iter().all(|lease| now < lease.lapses_at)
}

async fn nack_or_release(shared: &Shared, receipt: Receipt, nack: Option<Nack>) -> Result<bool> {
    let answer = match nack {
        Some(nack) => shared.queue.nack(receipt, nack).await,
        None => shared.queue.release(receipt).await,
    };
    match answer {
        // Waiting for room could be for ever, if it is this worker's acks that would make it. The lapse
        // of the lease brings the message back instead.
        Err(error) if error.kind() == ErrorKind::Full => {
            shared.store_failed("nack or release", error);
            Ok(false)
        }
        answer => answer,
    }
}
