//! The calls that every store has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leaseq::internal::{Seal, Waits};
use leaseq::{
    DeadLetter, Engine, Enqueued, Lease, Message, MessageId, Nack, Page, Peeked, QueueFeatures,
    QueueSet, QueueSpec, QueueStats, QueueStore, Receipt, Receive, Result, Schedule, Scheduled,
    Setting,
};

use super::handle::AnyStore;
use crate::shared::SharedEngine;

/// Only an engine ends a wait when it is closed. Any other is made of calls of this length.
const WAIT_SLICE: Duration = Duration::from_secs(1);

macro_rules! pass_on {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*) => {$(
        #[inline]
        fn $method(&self, $($argument: $kind),*) -> Result<$answer> {
            self.on_store(|store| store.$method($($argument),*))
        }
    )*};
}

macro_rules! queue_store {
    ($($store:ty),*) => {$(
        impl QueueStore for $store {
            fn features(&self) -> QueueFeatures {
                self.known_features()
            }

            fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
                self.wait_for(request, |store, request| store.receive(queue, request))
            }

            fn receive_any<'s>(&self, set: &'s QueueSet, request: Receive) -> Result<Vec<(&'s str, Lease)>> {
                self.wait_for(request, |store, request| store.receive_any(set, request))
            }

            fn as_engine(&self, _: Seal) -> Option<&Engine> {
                self.engine_from_the_start()
            }

            fn waits(&self, queue: &str, seal: Seal) -> Option<Arc<Waits>> {
                self.on_store(|store| Ok(store.waits(queue, seal))).ok()?
            }

            fn is_told(&self, seal: Seal) -> bool {
                self.on_store(|store| Ok(store.is_told(seal))).unwrap_or(false)
            }

            pass_on! {
                scheduled_queue(name: &str, seal: Seal) -> Option<String>;
                tick(seal: Seal) -> ();
                declare(spec: QueueSpec) -> ();
                spec(queue: &str) -> Option<QueueSpec>;
                alter(queue: &str, settings: &[Setting]) -> ();
                enqueue(queue: &str, message: Message<'_>) -> Enqueued;
                enqueue_batch(queue: &str, messages: &[Message<'_>]) -> Vec<Enqueued>;
                ack(queue: &str, receipt: Receipt) -> bool;
                ack_batch(queue: &str, receipts: &[Receipt]) -> usize;
                ack_each(queue: &str, receipts: &[Receipt]) -> Vec<bool>;
                nack(queue: &str, receipt: Receipt, nack: Nack) -> bool;
                release(queue: &str, receipt: Receipt) -> bool;
                release_after(queue: &str, receipt: Receipt, delay: Duration) -> bool;
                extend(queue: &str, receipt: Receipt, visibility: Duration) -> bool;
                stats(queue: &str) -> QueueStats;
                has_pending(queue: &str) -> bool;
                find(queue: &str, id: MessageId) -> Option<Peeked>;
                cancel(queue: &str, id: MessageId) -> bool;
                queue_names() -> Vec<String>;
                peek(queue: &str, page: Page) -> Vec<Peeked>;
                discard(queue: &str, id: MessageId) -> bool;
                pause(queue: &str) -> ();
                resume(queue: &str) -> ();
                dead_letters(queue: &str, page: Page) -> Vec<DeadLetter>;
                redrive(queue: &str, id: MessageId) -> bool;
                redrive_all(queue: &str) -> u64;
                purge(queue: &str) -> u64;
                schedule(schedule: Schedule) -> ();
                unschedule(name: &str) -> bool;
                schedules() -> Vec<Scheduled>;
                identity() -> Option<u64>;
            }
        }
    )*};
}
queue_store!(AnyStore, SharedEngine);

impl AnyStore {
    fn wait_for<T>(
        &self,
        request: Receive,
        receive: impl Fn(&dyn QueueStore, Receive) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut left = request.parts().wait;
        while left > WAIT_SLICE && self.engine().is_none() {
            let began = Instant::now();
            let leases = self.on_store(|store| receive(store, request.clone().wait(WAIT_SLICE)))?;
            if !leases.is_empty() {
                return Ok(leases);
            }
            left = left.saturating_sub(began.elapsed());
        }
        self.on_store(|store| receive(store, request.wait(left)))
    }
}
