//! How far long work has come.

/// What a progress callback is told. Within a stage `done_bytes` rises to `total_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done.
    pub stage: Stage,
    /// How much of it is done.
    pub done_bytes: u64,
    /// How much there is.
    pub total_bytes: u64,
}

/// One pass over a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Files are written to the new directory.
    Copying,
    /// Records are held against their checksums.
    Checking,
}

impl Progress {
    pub(super) fn start(stage: Stage, total_bytes: u64) -> Self {
        Self { stage, done_bytes: 0, total_bytes }
    }

    pub(super) fn advance(&mut self, bytes: u64) -> Self {
        self.done_bytes = self.done_bytes.saturating_add(bytes).min(self.total_bytes);
        *self
    }
}
