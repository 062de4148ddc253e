//! The engine as a store: each call looks its queue up by name.

use std::time::Duration;

use super::features::QueueFeatures;
use super::port::{QueueStore, Seal};
use crate::api::{
    DeadLetter, Enqueued, Lease, Message, MessageId, Nack, Page, Peeked, QueueSpec, QueueStats,
    Receipt, Receive, Setting,
};
use crate::error::Result;
use crate::handles::{Engine, QueueSet};
use crate::schedule::{Schedule, Scheduled};

impl QueueStore for Engine {
    fn features(&self) -> QueueFeatures {
        QueueFeatures::ALL
    }

    fn declare(&self, spec: QueueSpec) -> Result<()> {
        Engine::declare(self, spec).map(drop)
    }

    fn spec(&self, queue: &str) -> Result<Option<QueueSpec>> {
        Ok(Some(self.queue(queue)?.spec()))
    }

    fn alter(&self, queue: &str, settings: &[Setting]) -> Result<()> {
        self.queue(queue)?.alter(settings)
    }

    fn enqueue(&self, queue: &str, message: Message<'_>) -> Result<Enqueued> {
        self.queue(queue)?.enqueue(message)
    }

    fn enqueue_batch(&self, queue: &str, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        self.queue(queue)?.enqueue_many(messages, Duration::ZERO)
    }

    fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
        self.queue(queue)?.receive_batch(request)
    }

    fn receive_any<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        Engine::receive_any(self, set, request)
    }

    fn ack(&self, queue: &str, receipt: Receipt) -> Result<bool> {
        self.queue(queue)?.ack(receipt)
    }

    fn ack_batch(&self, queue: &str, receipts: &[Receipt]) -> Result<usize> {
        self.queue(queue)?.ack_batch(receipts.iter().copied())
    }

    fn ack_each(&self, queue: &str, receipts: &[Receipt]) -> Result<Vec<bool>> {
        self.queue(queue)?.ack_each(receipts.iter().copied())
    }

    fn nack(&self, queue: &str, receipt: Receipt, nack: Nack) -> Result<bool> {
        self.queue(queue)?.nack(receipt, nack)
    }

    fn release(&self, queue: &str, receipt: Receipt) -> Result<bool> {
        self.queue(queue)?.release(receipt)
    }

    fn release_after(&self, queue: &str, receipt: Receipt, delay: Duration) -> Result<bool> {
        self.queue(queue)?.release_after(receipt, delay)
    }

    fn extend(&self, queue: &str, receipt: Receipt, visibility: Duration) -> Result<bool> {
        self.queue(queue)?.extend(receipt, visibility)
    }

    fn stats(&self, queue: &str) -> Result<QueueStats> {
        self.queue(queue)?.stats()
    }

    fn has_pending(&self, queue: &str) -> Result<bool> {
        self.shared().run(self.queue(queue)?.has_pending_step())
    }

    fn find(&self, queue: &str, id: MessageId) -> Result<Option<Peeked>> {
        self.queue(queue)?.find(id)
    }

    fn cancel(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.queue(queue)?.cancel(id)
    }

    fn queue_names(&self) -> Result<Vec<String>> {
        Ok(self.queues()?.iter().map(|queue| queue.name().into()).collect())
    }

    fn peek(&self, queue: &str, page: Page) -> Result<Vec<Peeked>> {
        self.queue(queue)?.peek(page)
    }

    fn discard(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.queue(queue)?.discard(id)
    }

    fn pause(&self, queue: &str) -> Result<()> {
        self.queue(queue)?.pause()
    }

    fn resume(&self, queue: &str) -> Result<()> {
        self.queue(queue)?.resume()
    }

    fn dead_letters(&self, queue: &str, page: Page) -> Result<Vec<DeadLetter>> {
        self.queue(queue)?.dead_letters(page)
    }

    fn redrive(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.queue(queue)?.redrive(id)
    }

    fn redrive_all(&self, queue: &str) -> Result<u64> {
        self.queue(queue)?.redrive_all()
    }

    fn purge(&self, queue: &str) -> Result<u64> {
        self.queue(queue)?.purge()
    }

    fn schedule(&self, schedule: Schedule) -> Result<()> {
        Engine::schedule(self, schedule)
    }

    fn unschedule(&self, name: &str) -> Result<bool> {
        Engine::unschedule(self, name)
    }

    fn schedules(&self) -> Result<Vec<Scheduled>> {
        Engine::schedules(self)
    }

    fn identity(&self) -> Result<Option<u64>> {
        Ok(Some(self.shared().log.identity))
    }

    fn as_engine(&self, _: Seal) -> Option<&Engine> {
        Some(self)
    }
}
