//! What a [`Caller`] waits for between its calls: memory, a stream's updates, and a blocked call.

use std::task::{Context, Poll, ready};
use std::time::Instant;

use leaseq::Result;

use super::blocked::Woken;
use super::caller::Caller;
use super::changes::Changes;
use super::reply::{Outcome, ReplyEncoder};
use crate::server::memory::{MemoryWait, Shortage};

impl<E: ReplyEncoder> Caller<E> {
    pub(crate) fn memory_wait(&mut self) -> &mut MemoryWait {
        &mut self.memory_wait
    }

    /// Has the request that met `shortage` wait, after which its driver tries it again. Fails with its
    /// answer if it may wait no longer.
    pub(crate) fn wait_for_memory(&mut self, shortage: Shortage) -> Outcome {
        if self.memory_wait.begin(&self.account, shortage, self.broker.config().memory_timeout) {
            return Ok(());
        }
        self.broker.traffic().memory_refusals.add(1);
        Err(self.account.refusal(shortage).into())
    }

    /// Ready when the request that waits for memory is to be tried again.
    pub(crate) fn poll_memory(&mut self, is_late: bool, cx: &Context<'_>) -> Poll<()> {
        self.memory_wait.poll(&self.account, is_late, cx)
    }

    /// Ready when the followed stream has updates to deliver, and all earlier output has been sent.
    pub(crate) fn poll_updates(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.subscription {
            Some(it) if self.outbox.unsent_bytes() == 0 => it.poll(&self.account, cx),
            _ => Poll::Pending,
        }
    }

    /// For a client that is not reading: gives up what waits for its follower, if memory needs that.
    pub(crate) fn note_unread(&mut self, cx: &Context<'_>) {
        self.subscription.iter_mut().for_each(|it| it.note_unread(&self.account, cx));
    }

    /// When to [`give_up`](Self::give_up) the blocked call.
    pub(crate) fn blocked_until(&self) -> Option<Instant> {
        self.blocked.as_ref()?.deadline()
    }

    /// Ready when the engine has woken the blocked call, or there is none.
    pub(crate) fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(blocked) = &mut self.blocked else { return Poll::Ready(()) };
        (self.woken, self.blocked) = (Some(ready!(blocked.poll(cx)).into()), None);
        Poll::Ready(())
    }

    /// Ends the blocked call as if it had not been allowed to wait.
    pub(crate) fn give_up(&mut self) {
        if let Some(blocked) = self.blocked.take() {
            self.woken = Some(blocked.give_up().into());
        }
    }

    /// Writes the updates that have been polled, and then the answer to a blocked call that has ended.
    #[inline]
    pub(crate) async fn deliver(&mut self) {
        self.pace.restart();
        if let Some(it) = self.subscription.as_mut().filter(|it| it.has_update()) {
            if !Box::pin(it.push(&mut self.outbox, &self.account, &mut self.pace)).await {
                self.subscription = None;
            }
            self.count_output();
        }
        if let Some(woken) = self.woken.take()
            && let Err(refusal) = Box::pin(self.answer(*woken)).await
        {
            self.reply(Err(refusal));
        }
    }

    async fn answer(&mut self, woken: Result<Woken>) -> Outcome {
        match woken? {
            Woken::Stored(reply, pipeline) => {
                debug_assert!(self.changes.is_durable(), "the replaced changes need no sync");
                self.changes = Changes::new(Some(pipeline));
                self.reply(Ok(reply));
            }
            Woken::Leased(source, get, leased) => self.get(source, get, leased).await?,
            Woken::Appended(stream, read) => self.read(stream, read).await?,
            Woken::Again(call) => self.call(call).await?,
            Woken::Empty => self.start_reply().listing(0),
        }
        Ok(())
    }
}
