//! A call that waits for a message or an event, or for room under a queue's cap. The engine or the store wakes it.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use leaseq::internal::{Delay, Pipeline};
use leaseq::{Enqueued, Error, Message, Queue, Result, Stream, Update};

use super::call::{Call, Get, MessageCall, Read};
use super::listing::next_slice;
use super::reply::{Outcome, Reply};
use super::shared::Broker;
use super::source::{Leased, Source};
use crate::metrics::GaugeGuard;
use crate::served::ServedQueue;
use crate::server::memory::{Account, Hold, Shortage};

/// What an owned message takes beside its payload and texts, and each of its headers.
const MESSAGE_BYTES: usize = 256;
const HEADER_BYTES: usize = 128;
/// Nothing tells when a store's queue has room again, so a put tries this often. Each other put that waits adds to the
/// pause, so that all together leave the store to the consumers.
const ROOM_POLL: Duration = Duration::from_millis(100);
const POLL_PER_PUT: Duration = Duration::from_millis(10);

/// How a wait has ended.
pub(super) enum Woken {
    /// A put's reply, and the pipeline whose sync it must wait for.
    Stored(Reply, Pipeline),
    /// A get, whose `wait` is what was left of it, and its first leases if it waited for those.
    Leased(Source, Get<'static>, Leased),
    /// A read that may find an event now. Its `wait` is what was left of it.
    Appended(Stream, Read),
    /// A put to a store, which is to be tried again. Its wait is what was left of it.
    Again(Call<'static>),
    /// A get's or a read's time is up.
    Empty,
}

pub(super) struct Blocked {
    /// If it is dropped before it is ready, it has leased and stored nothing.
    call: Pin<Box<dyn Future<Output = Result<Woken>>>>,
    deadline: Option<Instant>,
    /// What the call would have been refused with, had it not been allowed to wait.
    refusal: Option<Error>,
    _counted: GaugeGuard,
}

impl Blocked {
    /// Waits for `shortage` to pass, or else for a message.
    pub(super) fn get(
        broker: &Broker,
        account: &Rc<Account>,
        (source, get): (Source, Get<'_>),
        shortage: Option<Shortage>,
    ) -> Outcome<Box<Self>> {
        let hold = Hold::new(account);
        hold.take(source.bytes())?;
        let (account, mut get) = (account.clone(), get.into_owned());
        let deadline = Instant::now().checked_add(get.wait);
        let refusal = shortage.map(|shortage| account.refusal(shortage));
        Ok(Self::new(broker, deadline, refusal, async move {
            let (_hold, mut leased) = (hold, Leased::default());
            if let Some(shortage) = shortage {
                poll_fn(|cx| account.poll_room(shortage, cx)).await;
            } else {
                let request = next_slice(&account, &get, get.count, get.max_bytes);
                source.receive(request.wait(Duration::MAX), &mut leased).await?;
            }
            // At least a moment, since a get that may not wait at all is served in another way.
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            get.wait = left.unwrap_or(Duration::MAX).max(Duration::from_nanos(1));
            Ok(Woken::Leased(source, get, leased))
        }))
    }

    /// Waits until `stream` has an event after `read.after`.
    pub(super) fn read(broker: &Broker, stream: Stream, mut read: Read) -> Outcome<Box<Self>> {
        let mut follower = stream.follow_with_capacity(read.after, 1)?;
        let deadline = Instant::now().checked_add(read.wait);
        Ok(Self::new(broker, deadline, None, async move {
            while !matches!(follower.receive_async().await?, Update::Event(_)) {
                // Deltas may keep coming, and are not for a read.
                yield_now().await;
            }
            read.wait =
                deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            Ok(Woken::Appended(stream, read))
        }))
    }

    /// Waits for room for `messages`, which a full queue has refused with `error`.
    pub(super) fn put(
        broker: &Broker,
        account: &Rc<Account>,
        (queue, messages): (Queue, Vec<Message<'_>>),
        (wait, error): (Duration, Error),
        reply: fn(Vec<Enqueued>) -> Reply,
    ) -> Outcome<Box<Self>> {
        // The call outlives the request that it borrows from, and the borrow of the client's pipeline.
        let hold = Hold::new(account);
        hold.take(messages.iter().map(owned_bytes).sum())?;
        let messages: Vec<_> = messages.into_iter().map(Message::into_owned).collect();
        let mut pipeline = Pipeline::new(broker.served().engine_for("queues")?);
        Ok(Self::new(broker, Instant::now().checked_add(wait), Some(error), async move {
            let _hold = hold;
            let enqueued = pipeline.enqueue_batch(&queue, &messages, Duration::MAX).await?;
            Ok(Woken::Stored(reply(enqueued), pipeline))
        }))
    }

    /// The same for a store. A try that was given up halfway might still store, so the wait only pauses between tries.
    pub(super) fn pause_put(
        broker: &Broker,
        account: &Rc<Account>,
        (queue, messages): (ServedQueue, Vec<Message<'_>>),
        (wait, error): (Duration, Error),
        call: fn(Vec<Message<'static>>, Duration) -> MessageCall<'static>,
    ) -> Outcome<Box<Self>> {
        let (hold, began) = (Hold::new(account), Instant::now());
        hold.take(messages.iter().map(owned_bytes).sum())?;
        let messages = messages.into_iter().map(Message::into_owned).collect();
        let paused = &broker.traffic().paused_puts;
        let (pause, counted) = (ROOM_POLL + POLL_PER_PUT * paused.get() as u32, paused.enter());
        Ok(Self::new(broker, None, Some(error), async move {
            let _held = (hold, counted);
            Delay::new(wait.min(pause)).await;
            Ok(Woken::Again(Call::Message(
                queue,
                call(messages, wait.saturating_sub(began.elapsed())),
            )))
        }))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Woken>> {
        self.call.as_mut().poll(cx)
    }

    pub(super) fn give_up(self) -> Result<Woken> {
        self.refusal.map_or(Ok(Woken::Empty), Err)
    }

    fn new(
        broker: &Broker,
        deadline: Option<Instant>,
        refusal: Option<Error>,
        call: impl Future<Output = Result<Woken>> + 'static,
    ) -> Box<Self> {
        let _counted = broker.traffic().blocked.enter();
        Box::new(Self { call: Box::pin(call), deadline, refusal, _counted })
    }
}

fn owned_bytes(message: &Message<'_>) -> usize {
    let parts = message.parts();
    let labels = [parts.group, parts.dedupe_key, parts.tenant].into_iter().flatten().map(str::len);
    let headers = parts.headers().map(|(name, value)| name.len() + value.len() + HEADER_BYTES);
    MESSAGE_BYTES + parts.payload.len() + labels.chain(headers).sum::<usize>()
}
