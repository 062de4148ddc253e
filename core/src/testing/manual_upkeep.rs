//! An engine with no background threads, so that a test decides all timing.

use crate::api::{Enqueued, Message, MessageId};
use crate::call::{Done, Step};
use crate::engine::upkeep::duties;
use crate::error::Result;
use crate::handles::{Committed, Engine, Queue, Stream, Transaction};
use crate::log::Log;
use crate::queue::calls;
use crate::stream::StreamPosition;

#[cfg(test)]
impl Engine {
    pub(crate) fn log(&self) -> &Log {
        &self.shared().log
    }
}

/// Each is one round of a background thread.
impl Engine {
    pub(crate) fn prepare_manually(&self) -> Result<()> {
        self.shared().reclaimer.prepare()
    }

    pub(crate) fn flush_manually(&self) -> Result<()> {
        self.shared().log.serve_tickets().and(duties::sync_once(self.shared(), true).map(drop))
    }

    pub(crate) fn reclaim_manually(&self) -> Result<()> {
        let cleared = self.clear_manually();
        let moved = duties::sync_once(self.shared(), false);
        cleared
            .and(moved)
            .and_then(|_| self.shared().reclaimer.exclusively(Log::delete_before_head))
            .map(drop)
    }

    /// The cleaner's part of that, which in `Process` mode leaves the head for a flush to move.
    pub(crate) fn clear_manually(&self) -> Result<()> {
        duties::reclaim_once(self.shared(), true)
    }
}

/// Leaves a call where its future would be after the first poll, and gives away the answer to come.
fn unawaited<T>(step: Step<Done<T>>) -> Step<Done<T>> {
    step.map(|Done(answer, _)| Done::now(answer))
}

impl Queue {
    /// The message that an enqueue with `key` would be a duplicate of. No public call shows a window
    /// without the risk of storing something.
    pub(crate) fn key_holder(&self, key: &str) -> Result<Option<MessageId>> {
        self.shared().run(|| calls::key_holder(&self.state, key).map(Done::now))
    }

    pub(crate) fn enqueue_unawaited(&self, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        let mut step = self.enqueue_batch_step(messages);
        self.shared().run(|| unawaited(step()))
    }
}

impl Stream {
    pub(crate) fn append_unawaited(&self, payloads: &[&[u8]]) -> Result<StreamPosition> {
        self.shared().run(|| unawaited(self.append_step(payloads)))
    }
}

impl Transaction<'_> {
    pub(crate) fn commit_unawaited(self) -> Result<Committed> {
        self.engine.shared().run(|| unawaited(self.step()))?
    }
}
