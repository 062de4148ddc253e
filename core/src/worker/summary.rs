//! What a worker has done.

use super::slot::HeldLease;

/// A worker's deliveries, by how they ended. A message counts once for each of its deliveries, even
/// for one that a shutdown released and a receive in flight took again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Handled and acknowledged, by the worker or through [`Job::commit`](super::Job::commit).
    pub succeeded: u64,
    /// Failed, and given back for another attempt.
    pub retried: u64,
    /// Failed, and made a dead letter with the error as its reason.
    pub dead_lettered: u64,
    /// Given back with the attempt unspent: deferred, not attempted, or cut off by a shutdown or an outage.
    pub released: u64,
    /// Not settled, because the lease was lost or the store had not answered when the worker ended.
    pub lost: u64,
}

impl Summary {
    /// Counts leases that their runner will not settle.
    pub(super) fn add_unsettled(&mut self, held: &[HeldLease]) {
        let acked = held.iter().filter(|held| held.state.is_acked()).count() as u64;
        self.succeeded += acked;
        self.lost += held.len() as u64 - acked;
    }

    pub(super) fn add(&mut self, other: Self) {
        self.succeeded += other.succeeded;
        self.retried += other.retried;
        self.dead_lettered += other.dead_lettered;
        self.released += other.released;
        self.lost += other.lost;
    }
}
