//! An engine with no background threads, so that a test decides all timing.

use crate::api::{Enqueued, Message, MessageId};
use crate::call::{Done, Step};
use crate::error::Result;
use crate::handles::{Committed, Engine, Queue, Stream, Transaction};
#[cfg(test)]
use crate::log::Log;
use crate::queue::calls;
use crate::reclaim::{Pass, Reach, Urgency};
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
        self.shared().log.allocator().prepare()
    }

    pub(crate) fn flush_manually(&self) -> Result<()> {
        self.shared().log.serve_tickets().and(self.shared().log.flush())
    }

    #[cfg(test)]
    pub(crate) fn reclaim_manually(&self) -> Result<()> {
        self.reclaim_manually_at(Urgency::Tidying)?;
        (0..2).try_for_each(|_| self.shared().log.allocator().shrink_pool(false))
    }

    pub(crate) fn reclaim_manually_at(&self, urgency: Urgency) -> Result<()> {
        let (log, reclaimer) = (&self.shared().log, &self.shared().reclaimer);
        log.trash.empty();
        log.allocator().shrink_pool(false)?;
        reclaimer.begin_tidying(Reach::Tail)?;
        while reclaimer.tidy()? {}
        while reclaimer.reclaim(Pass::whole(urgency), &mut || {})? {}
        // What is reused must not depend on other threads' pins.
        log.await_deleted();
        crate::sync::shim::collect(usize::MAX);
        Ok(())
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
    pub(crate) fn append_unawaited(
        &self,
        events: &[impl crate::AsEvent],
    ) -> Result<StreamPosition> {
        let events = crate::stream::EventParts::of_all(events)?;
        self.shared().run(|| unawaited(self.append_step(&events)))
    }
}

impl Transaction<'_> {
    pub(crate) fn commit_unawaited(self) -> Result<Committed> {
        self.engine.shared().run(|| unawaited(self.step()))?
    }
}

#[cfg(test)]
impl Engine {
    /// Has a new scheduler do up to `steps` of upkeep, and forgets it.
    pub(crate) fn step_upkeep(&self, steps: usize) -> Result<()> {
        let upkeep = crate::engine::upkeep::Manual::new(self.shared());
        let budget = crate::UpkeepBudget::new(std::time::Duration::ZERO).may_wait_for_disk(true);
        (0..steps).for_each(|_| _ = upkeep.run(self.shared(), budget));
        self.shared().log.check()
    }
}
