//! Who does an engine's upkeep, and how much of it one call may do.

use std::time::Duration;

/// Who prepares segments, flushes, gives space back and wakes sleepers for timers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Upkeep {
    /// Four background threads, in short steps.
    #[default]
    Threads,
    /// The program, through [`Engine::run_upkeep`](crate::Engine::run_upkeep). Blocking calls then use no thread
    /// but their own.
    ///
    /// If the program forgets, calls do what they need themselves, and are slow then. That includes a flush that
    /// is half an interval late. Changes after the last call stay unflushed until the next call, or the close.
    Manual,
}

/// What one [`Engine::run_upkeep`](crate::Engine::run_upkeep) may do. A bare `Duration` is one that never waits
/// for the disk.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct UpkeepBudget {
    pub(crate) time: Duration,
    pub(crate) may_wait_for_disk: bool,
}

impl UpkeepBudget {
    /// No step begins after `time`, but for the first. A step in memory takes some tens of microseconds.
    pub fn new(time: Duration) -> Self {
        Self { time, may_wait_for_disk: false }
    }

    /// Allows the steps that sync, or make, rename or remove a file. Each takes as long as the disk does.
    pub fn may_wait_for_disk(self, may_wait_for_disk: bool) -> Self {
        Self { may_wait_for_disk, ..self }
    }
}

impl From<Duration> for UpkeepBudget {
    fn from(time: Duration) -> Self {
        Self::new(time)
    }
}

/// What [`Engine::run_upkeep`](crate::Engine::run_upkeep) has left undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UpkeepLeft {
    /// Nothing is due, but for what other threads are doing.
    Nothing,
    /// The time ran out before a step that the budget allows.
    Steps,
    /// The only steps that are due may wait for the disk, which the budget did not allow.
    DiskSteps,
}
