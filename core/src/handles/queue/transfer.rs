//! Moving and editing a queue's messages.

use std::sync::Arc;

use super::Queue;
use crate::api::{Enqueued, MessageId};
use crate::call::{Done, FirstNow, Step};
use crate::error::{Error, Result};
use crate::limits;
use crate::queue::calls;

impl Queue {
    /// Moves ready, delayed and dead messages to another queue in one atomic step, and returns how many it moved.
    ///
    /// Each gets a new id there and starts with no attempts spent. It keeps its payload, its options, and what is left of
    /// its delay and its time to live. One that is leased stays, as does one whose dedupe key `target` knows.
    ///
    /// # Errors
    /// Those of [`enqueue_batch`](Self::enqueue_batch) on `target`, after which nothing has moved.
    ///
    /// ```
    /// use leaseq::{Engine, QueueSpec};
    ///
    /// let engine = Engine::in_memory()?;
    /// let (slow, fast) = (engine.declare(QueueSpec::new("slow"))?, engine.declare(QueueSpec::new("fast"))?);
    /// let id = slow.enqueue("order 7")?.id();
    /// assert_eq!(slow.move_to(&fast, &[id])?, 1);
    /// assert_eq!(fast.receive()?.payload(), "order 7");
    /// # Ok::<(), leaseq::Error>(())
    /// ```
    pub fn move_to(&self, target: &Queue, ids: &[MessageId]) -> Result<usize> {
        self.shared().run(self.move_step(target, ids)?)
    }

    /// The async twin of [`move_to`](Self::move_to).
    pub async fn move_to_async(&self, target: &Queue, ids: &[MessageId]) -> Result<usize> {
        self.shared().run_async(self.move_step(target, ids)?).await
    }

    /// Discards a ready, delayed or dead message, and in the same step enqueues its copy with this payload, as
    /// [`move_to`](Self::move_to) would. `None`, with nothing changed, if the message is leased or gone.
    pub fn edit(&self, id: MessageId, payload: &[u8]) -> Result<Option<Enqueued>> {
        self.shared().run(self.edit_step(id, payload)?)
    }

    /// The async twin of [`edit`](Self::edit).
    pub async fn edit_async(&self, id: MessageId, payload: &[u8]) -> Result<Option<Enqueued>> {
        self.shared().run_async(self.edit_step(id, payload)?).await
    }

    fn move_step(
        &self,
        target: &Queue,
        ids: &[MessageId],
    ) -> Result<impl FnMut() -> Step<Done<usize>>> {
        limits::batch(ids.len())?;
        let name = target.name();
        if !Arc::ptr_eq(self.shared(), target.shared()) {
            return Err(Error::invalid(format!("queue {name:?} belongs to another engine")));
        }
        if self.state.number == target.state.number {
            return Err(Error::invalid(format!("the messages are in queue {name:?} already")));
        }
        let (mut ids, first_now) = (ids.to_vec(), FirstNow::default());
        ids.sort_unstable();
        ids.dedup();
        Ok(move || calls::transfer(&self.state, &ids, &target.state, &first_now))
    }

    fn edit_step(
        &self,
        id: MessageId,
        payload: &[u8],
    ) -> Result<impl FnMut() -> Step<Done<Option<Enqueued>>>> {
        limits::payload(payload.len(), self.shared().max_payload_bytes())?;
        let first_now = FirstNow::default();
        Ok(move || calls::edit(&self.state, id, payload, &first_now))
    }
}
