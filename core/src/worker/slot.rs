//! One runner, as the heartbeat sees it.

use std::sync::Arc;

use super::job::JobState;
use super::summary::Summary;
use crate::api::Receipt;
use crate::clock::Millis;

#[derive(Clone)]
pub(super) struct HeldLease {
    /// Its index in the `Source`.
    pub(super) queue: usize,
    pub(super) receipt: Receipt,
    pub(super) attempt: u32,
    pub(super) state: Arc<JobState>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Receiving,
    Handling,
    /// The runner is telling the store the outcome. The leases are still extended, since that call may
    /// hang on a dead connection while a new one works.
    Settling,
    /// The handler has outlasted the grace period, and is no longer waited for.
    Abandoned,
    /// The runner is gone. Any leases that it has left are the heartbeat's to release.
    Ended,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) stage: Stage,
    pub(super) held: Vec<HeldLease>,
    /// Rises with each new `held`. An extension runs without the lock, and checks this afterwards so as
    /// not to put the old leases' deadlines on new ones.
    pub(super) serial: u64,
    pub(super) started_at: Millis,
    /// [`Millis::NEVER`] while an extension is under way.
    pub(super) extend_at: Millis,
    pub(super) summary: Summary,
}
