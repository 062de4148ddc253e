//! The trait that the engine, the network client and every other store implement.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::features::{QueueFeatures, lacks};
use super::poll;
use super::waits::Waits;
use crate::api::{
    DeadLetter, Enqueued, Lease, Message, MessageId, Nack, Page, Peeked, QueueSpec, QueueStats,
    Receipt, Receive, Setting,
};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Engine, QueueSet};
use crate::limits;
use crate::schedule::{Schedule, Scheduled};

/// How many dead letters the provided `redrive_all` holds at a time.
const REDRIVE_PAGE: usize = 100;

/// Named queues, wherever they are kept. Code written against it moves between stores unchanged.
///
/// Every call may block, and any number of threads may make calls at once. Each behaves as the
/// [`Queue`](crate::Queue) method of its name does, except that `receive` is that one's
/// [`receive_batch`](crate::Queue::receive_batch). On a queue that was never declared a call fails as
/// [`NoQueue`](ErrorKind::NoQueue), and if it uses a feature that the store lacks, as
/// [`Unsupported`](ErrorKind::Unsupported). Async programs use [`AsyncStore`](crate::AsyncStore).
///
/// ```
/// use leaseq::{Engine, Message, QueueSpec, QueueStore, Receive};
///
/// fn round_trip(store: &dyn QueueStore) -> leaseq::Result<()> {
///     store.declare(QueueSpec::new("jobs"))?;
///     store.enqueue("jobs", Message::new("resize 42"))?;
///     for lease in store.receive("jobs", Receive::up_to(10))? {
///         assert_eq!(lease.payload(), "resize 42");
///         store.ack("jobs", lease.receipt())?;
///     }
///     Ok(())
/// }
///
/// # let dir = tempfile::tempdir()?;
/// round_trip(&Engine::open(dir.path())?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait QueueStore: Send + Sync {
    /// What the store can do beyond leases, retries and dead letters. It never blocks or changes.
    fn features(&self) -> QueueFeatures;

    /// Creates a queue, or replaces the settings of one that exists and keeps its messages.
    fn declare(&self, spec: QueueSpec) -> Result<()>;

    /// A queue's settings as they are now, or `None` if the store cannot tell. A worker reads them to
    /// know which attempt is the last.
    fn spec(&self, _queue: &str) -> Result<Option<QueueSpec>> {
        Ok(None)
    }

    /// Changes the settings given, and keeps the rest. The provided method reads them and then
    /// declares, so it can undo another caller's change in between.
    fn alter(&self, queue: &str, settings: &[Setting]) -> Result<()> {
        let unknown = || {
            Error::new(
                ErrorKind::Unsupported,
                "this store does not tell a queue's settings; declare them all",
            )
        };
        self.declare(self.spec(queue)?.ok_or_else(unknown)?.altered(settings)?)
    }

    /// Stores a message.
    fn enqueue(&self, queue: &str, message: Message<'_>) -> Result<Enqueued> {
        let answers = self.enqueue_batch(queue, slice::from_ref(&message))?;
        answers.first().copied().ok_or_else(|| {
            Error::new(ErrorKind::Io, format!("an enqueue on queue {queue:?} got no answer"))
        })
    }

    /// Stores up to 10,000 messages, and answers for each in order. If a limit, a cap or a missing
    /// feature refuses one of them, none is stored.
    fn enqueue_batch(&self, queue: &str, messages: &[Message<'_>]) -> Result<Vec<Enqueued>>;

    /// Leases what `request` asks for, in delivery order. If nothing is deliverable it waits for the
    /// first message as long as the request says, and then answers with none.
    fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>>;

    /// As [`Engine::receive_any`]. The provided method asks each queue in turn, and while it waits, at least ten times
    /// a second.
    fn receive_any<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        poll::receive_any(self, set, &request)
    }

    /// Removes a message for good. False, with nothing changed, if the receipt is no longer good.
    fn ack(&self, queue: &str, receipt: Receipt) -> Result<bool> {
        self.ack_batch(queue, &[receipt]).map(|held| held == 1)
    }

    /// Acknowledges up to 10,000 messages, and returns how many receipts were good.
    fn ack_batch(&self, queue: &str, receipts: &[Receipt]) -> Result<usize>;

    /// As `ack_batch`, but says for each receipt, in order, whether it was good. The provided method acknowledges
    /// them one by one, so after an error the first may have gone.
    fn ack_each(&self, queue: &str, receipts: &[Receipt]) -> Result<Vec<bool>> {
        limits::batch(receipts.len())?;
        let mut answers = Vec::with_capacity(receipts.len());
        for &receipt in receipts {
            let in_doubt = |error: Error| {
                if answers.contains(&true) { error.with_unknown_outcome() } else { error }
            };
            answers.push(self.ack(queue, receipt).map_err(in_doubt)?);
        }
        Ok(answers)
    }

    /// Reports a failed attempt. False, with nothing changed, if the receipt is no longer good.
    fn nack(&self, queue: &str, receipt: Receipt, nack: Nack) -> Result<bool>;

    /// Gives a message back without spending the attempt. False, with nothing changed, if the receipt
    /// is no longer good.
    fn release(&self, queue: &str, receipt: Receipt) -> Result<bool>;

    /// As `release`, but the message is delayed for this long first. It needs the feature `defer`.
    fn release_after(&self, _queue: &str, _receipt: Receipt, _delay: Duration) -> Result<bool> {
        Err(lacks("defer", "release_after"))
    }

    /// Sets a lease's deadline to `visibility` from now. False, with nothing changed, if the receipt
    /// is no longer good.
    fn extend(&self, queue: &str, receipt: Receipt, visibility: Duration) -> Result<bool>;

    /// Counts the messages by state.
    fn stats(&self, queue: &str) -> Result<QueueStats>;

    /// Whether any message is ready, delayed or leased. Those who wait for a queue to drain ask this
    /// often, so a store whose `stats` reads every message should answer it in a cheaper way.
    fn has_pending(&self, queue: &str) -> Result<bool> {
        self.stats(queue).map(|stats| stats.pending() > 0)
    }

    /// Shows one message in whatever state, or `None` if it is gone. It needs the feature `find`.
    fn find(&self, _queue: &str, _id: MessageId) -> Result<Option<Peeked>> {
        Err(lacks("find", "find"))
    }

    /// Removes a message in whatever state. False if it is gone. It needs the feature `find`.
    fn cancel(&self, _queue: &str, _id: MessageId) -> Result<bool> {
        Err(lacks("find", "cancel"))
    }

    /// The names of the queues, sorted. This and the next four need the feature `operate`.
    fn queue_names(&self) -> Result<Vec<String>> {
        Err(lacks("operate", "queue_names"))
    }

    /// Lists ready, delayed and leased messages in id order, and leases none.
    fn peek(&self, _queue: &str, _page: Page) -> Result<Vec<Peeked>> {
        Err(lacks("operate", "peek"))
    }

    /// Removes a ready, delayed or dead message. False if it is leased or gone.
    fn discard(&self, _queue: &str, _id: MessageId) -> Result<bool> {
        Err(lacks("operate", "discard"))
    }

    /// Stops a queue's deliveries until `resume`.
    fn pause(&self, _queue: &str) -> Result<()> {
        Err(lacks("operate", "pause"))
    }

    /// Ends a pause.
    fn resume(&self, _queue: &str) -> Result<()> {
        Err(lacks("operate", "resume"))
    }

    /// Lists dead letters in id order.
    fn dead_letters(&self, queue: &str, page: Page) -> Result<Vec<DeadLetter>>;

    /// Returns a dead letter to its old place in the queue, with its attempts and its time to live
    /// reset. False if the id names no dead letter.
    fn redrive(&self, queue: &str, id: MessageId) -> Result<bool>;

    /// Redrives every dead letter, one by one, and returns the count.
    fn redrive_all(&self, queue: &str) -> Result<u64> {
        let (mut page, mut count) = (Page::first(REDRIVE_PAGE), 0);
        loop {
            let letters = self.dead_letters(queue, page)?;
            let Some(last) = letters.last() else { return Ok(count) };
            page = page.after(last.id());
            for letter in &letters {
                count += u64::from(self.redrive(queue, letter.id())?);
            }
        }
    }

    /// Removes every message, leased and dead ones too, and frees all groups and dedupe keys.
    /// Returns how many messages there were.
    fn purge(&self, queue: &str) -> Result<u64>;

    /// As [`Engine::schedule`]. This and the next two need the feature `schedules`.
    fn schedule(&self, _schedule: Schedule) -> Result<()> {
        Err(lacks("schedules", "schedule"))
    }

    /// As [`Engine::unschedule`].
    fn unschedule(&self, _name: &str) -> Result<bool> {
        Err(lacks("schedules", "unschedule"))
    }

    /// As [`Engine::schedules`].
    fn schedules(&self) -> Result<Vec<Scheduled>> {
        Err(lacks("schedules", "schedules"))
    }

    /// A random number that is the same through every handle and address of this store, for as long as
    /// it lasts, and in its backups. `None` if the store cannot tell. A document store writes it at
    /// the first call.
    #[doc(hidden)]
    fn identity(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The engine, if the store is nothing but one, so that async callers can use its own twins.
    #[doc(hidden)]
    fn as_engine(&self, _: Seal) -> Option<&Engine> {
        None
    }

    /// Where receivers wait for a queue, if the store cannot hold a call open and knows the queue by now. It never blocks.
    #[doc(hidden)]
    fn waits(&self, _queue: &str, _: Seal) -> Option<Arc<Waits>> {
        None
    }

    /// Whether those hear of every change by now. It never blocks.
    #[doc(hidden)]
    fn is_told(&self, _: Seal) -> bool {
        false
    }

    /// The queue that the schedule of this name fills. Rights rest on it.
    #[doc(hidden)]
    fn scheduled_queue(&self, name: &str, _: Seal) -> Result<Option<String>> {
        let found = self.schedules()?.into_iter().find(|it| it.schedule.name() == name);
        Ok(found.map(|it| it.schedule.parts().queue.clone()))
    }

    /// Stores the ticks that are due, if the store has no thread that does.
    #[doc(hidden)]
    fn tick(&self, _: Seal) -> Result<()> {
        Ok(())
    }
}

/// Only `internal` names it, and so no user can call or override a method that takes it.
#[derive(Debug)]
pub struct Seal;

/// Methods that call the same method of the pointee `S`.
macro_rules! call_pointee {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*) => {$(
        fn $method(&self, $($argument: $kind),*) -> $answer {
            S::$method(self, $($argument),*)
        }
    )*};
}

macro_rules! forward_through {
    ($($pointer:ty),*) => {$(
        impl<S: QueueStore + ?Sized> QueueStore for $pointer {
            call_pointee! {
                features() -> QueueFeatures;
                declare(spec: QueueSpec) -> Result<()>;
                spec(queue: &str) -> Result<Option<QueueSpec>>;
                enqueue(queue: &str, message: Message<'_>) -> Result<Enqueued>;
                enqueue_batch(queue: &str, batch: &[Message<'_>]) -> Result<Vec<Enqueued>>;
                receive(queue: &str, request: Receive) -> Result<Vec<Lease>>;
                ack(queue: &str, receipt: Receipt) -> Result<bool>;
                ack_batch(queue: &str, receipts: &[Receipt]) -> Result<usize>;
                nack(queue: &str, receipt: Receipt, nack: Nack) -> Result<bool>;
                release(queue: &str, receipt: Receipt) -> Result<bool>;
                extend(queue: &str, receipt: Receipt, visibility: Duration) -> Result<bool>;
                stats(queue: &str) -> Result<QueueStats>;
                has_pending(queue: &str) -> Result<bool>;
                dead_letters(queue: &str, page: Page) -> Result<Vec<DeadLetter>>;
                redrive(queue: &str, id: MessageId) -> Result<bool>;
                redrive_all(queue: &str) -> Result<u64>;
                purge(queue: &str) -> Result<u64>;
                identity() -> Result<Option<u64>>;
                as_engine(seal: Seal) -> Option<&Engine>;
                waits(queue: &str, seal: Seal) -> Option<Arc<Waits>>;
                is_told(seal: Seal) -> bool;
                scheduled_queue(name: &str, seal: Seal) -> Result<Option<String>>;
                tick(seal: Seal) -> Result<()>;
                alter(queue: &str, settings: &[Setting]) -> Result<()>;
                ack_each(queue: &str, receipts: &[Receipt]) -> Result<Vec<bool>>;
                release_after(queue: &str, receipt: Receipt, delay: Duration) -> Result<bool>;
                find(queue: &str, id: MessageId) -> Result<Option<Peeked>>;
                cancel(queue: &str, id: MessageId) -> Result<bool>;
                queue_names() -> Result<Vec<String>>;
                peek(queue: &str, page: Page) -> Result<Vec<Peeked>>;
                discard(queue: &str, id: MessageId) -> Result<bool>;
                pause(queue: &str) -> Result<()>;
                resume(queue: &str) -> Result<()>;
                schedule(schedule: Schedule) -> Result<()>;
                unschedule(name: &str) -> Result<bool>;
                schedules() -> Result<Vec<Scheduled>>;
            }

            fn receive_any<'s>(&self, set: &'s QueueSet, request: Receive) -> Result<Vec<(&'s str, Lease)>> {
                S::receive_any(self, set, request)
            }
        }
    )*};
}
forward_through!(&S, Box<S>, Arc<S>);
