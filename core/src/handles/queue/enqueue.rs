//! A queue as producers use it.

use std::slice;
use std::time::Duration;

use super::Queue;
use crate::api::{Enqueued, Message, MessageId};
use crate::call::driver::{Host, answered};
use crate::call::{Done, FirstNow, InPlace, Step};
use crate::error::{Error, Result};
use crate::limits;
use crate::queue::calls;

impl Queue {
    /// Stores a message: a [`Message`], or just a payload such as a `&str` or `&[u8]`.
    ///
    /// # Errors
    /// [`Full`](crate::ErrorKind::Full) at the queue's cap or on a full disk, and
    /// [`TooLarge`](crate::ErrorKind::TooLarge) or [`Invalid`](crate::ErrorKind::Invalid) past a limit,
    /// the former also for what would not fit the empty queue. None of those stores anything.
    #[inline]
    pub fn enqueue<'a>(&self, message: impl Into<Message<'a>>) -> Result<Enqueued> {
        self.enqueue_one(&message.into(), Duration::ZERO)
    }

    /// The async twin of [`enqueue`](Self::enqueue).
    pub async fn enqueue_async<'a>(&self, message: impl Into<Message<'a>>) -> Result<Enqueued> {
        self.enqueue_timeout_async(message, Duration::ZERO).await
    }

    /// As [`enqueue`](Self::enqueue), but at the queue's cap it waits up to `timeout` for room.
    #[inline]
    pub fn enqueue_timeout<'a>(
        &self,
        message: impl Into<Message<'a>>,
        timeout: Duration,
    ) -> Result<Enqueued> {
        self.enqueue_one(&message.into(), timeout)
    }

    /// The async twin of [`enqueue_timeout`](Self::enqueue_timeout).
    pub async fn enqueue_timeout_async<'a>(
        &self,
        message: impl Into<Message<'a>>,
        timeout: Duration,
    ) -> Result<Enqueued> {
        let message = message.into();
        answered(self.run_async(timeout, self.enqueue_step(&message)).await)
    }

    /// Stores a plain message of `len` bytes, which `fill` writes straight into the log. It gets them zeroed.
    ///
    /// `fill` runs once at most, under no lock. If it fails or panics nothing is stored. Keep it short, and make no
    /// call on the engine from it: a close and a backup wait for it to return, and until then no engine in the process
    /// reuses a segment.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let ticks = leaseq::Engine::open(dir.path())?.declare(leaseq::QueueSpec::new("ticks"))?;
    /// ticks.enqueue_with(8, |payload| {
    ///     payload.copy_from_slice(&101_500_u64.to_le_bytes());
    ///     Ok::<_, leaseq::Error>(())
    /// })?;
    /// assert_eq!(ticks.receive()?.payload()[..], 101_500_u64.to_le_bytes());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// That of `fill`, or one of [`enqueue`](Self::enqueue)'s.
    #[inline]
    pub fn enqueue_with<E: From<Error>>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Enqueued, E> {
        match self.shared().run(self.enqueue_with_step(len, fill))?? {
            InPlace::Stored(id) => Ok(Enqueued::new(id, false)),
            InPlace::Aside(payload) => Ok(self.enqueue(&payload)?),
        }
    }

    /// The async twin of [`enqueue_with`](Self::enqueue_with).
    pub async fn enqueue_with_async<E: From<Error>>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Enqueued, E> {
        let outcome = self.shared().run_async(self.enqueue_with_step(len, fill)).await;
        let payload = match outcome?? {
            InPlace::Stored(id) => return Ok(Enqueued::new(id, false)),
            InPlace::Aside(payload) => payload,
        };
        Ok(self.enqueue_async(&payload).await?)
    }

    /// Stores up to 10,000 messages, all or none, with one wait. Answers for each in order.
    pub fn enqueue_batch<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
    ) -> Result<Vec<Enqueued>> {
        self.enqueue_batch_timeout(messages, Duration::ZERO)
    }

    /// The async twin of [`enqueue_batch`](Self::enqueue_batch).
    pub async fn enqueue_batch_async<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
    ) -> Result<Vec<Enqueued>> {
        self.enqueue_batch_timeout_async(messages, Duration::ZERO).await
    }

    /// As [`enqueue_batch`](Self::enqueue_batch), but at the queue's cap it waits up to `timeout` for
    /// room for all.
    pub fn enqueue_batch_timeout<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
        timeout: Duration,
    ) -> Result<Vec<Enqueued>> {
        self.enqueue_many(&limits::collect_batch(messages)?, timeout)
    }

    /// The async twin of [`enqueue_batch_timeout`](Self::enqueue_batch_timeout).
    pub async fn enqueue_batch_timeout_async<'a>(
        &self,
        messages: impl IntoIterator<Item: Into<Message<'a>>>,
        timeout: Duration,
    ) -> Result<Vec<Enqueued>> {
        let messages = limits::collect_batch(messages)?;
        answered(self.run_async(timeout, self.enqueue_batch_step(&messages)).await)
    }

    fn enqueue_one(&self, message: &Message<'_>, wait: Duration) -> Result<Enqueued> {
        self.shared().keep_up();
        if !message.has_options()
            && message.check(self.shared().max_payload_bytes()).is_ok()
            && let Some(id) = calls::single::enqueue(&self.state, message)
        {
            return Ok(Enqueued::new(id, false));
        }
        self.enqueue_in_steps(message, wait)
    }

    #[inline(never)]
    fn enqueue_in_steps(&self, message: &Message<'_>, wait: Duration) -> Result<Enqueued> {
        answered(self.run(wait, self.enqueue_step(message)))
    }

    #[inline]
    fn enqueue_with_step<E>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> impl FnMut() -> Step<Done<Result<InPlace<MessageId>, E>>> {
        let mut fill = Some(fill);
        move || {
            limits::payload(len, self.shared().max_payload_bytes())?;
            calls::enqueue_with(&self.state, len, |payload| {
                fill.take().map_or(Ok(()), |fill| fill(payload))
            })
        }
    }

    pub(crate) fn enqueue_many(
        &self,
        messages: &[Message<'_>],
        wait: Duration,
    ) -> Result<Vec<Enqueued>> {
        answered(self.run(wait, self.enqueue_batch_step(messages)))
    }

    #[inline]
    pub(crate) fn enqueue_step<'a>(
        &'a self,
        message: &'a Message<'a>,
    ) -> impl FnMut() -> Step<Done<Enqueued>> + 'a {
        let (messages, first_now) = (slice::from_ref(message), FirstNow::default());
        move || {
            Message::check_batch(messages, self.shared().max_payload_bytes())?;
            let mut answer = Enqueued::NONE;
            let ticket = calls::enqueue(&self.state, messages, &first_now, |one| answer = one)?;
            Ok(Done(answer, ticket))
        }
    }

    pub(crate) fn enqueue_batch_step<'a>(
        &'a self,
        messages: &'a [Message<'a>],
    ) -> impl FnMut() -> Step<Done<Vec<Enqueued>>> + 'a {
        let first_now = FirstNow::default();
        move || {
            Message::check_batch(messages, self.shared().max_payload_bytes())?;
            let mut answers = Vec::with_capacity(messages.len());
            let ticket =
                calls::enqueue(&self.state, messages, &first_now, |one| answers.push(one))?;
            Ok(Done(answers, ticket))
        }
    }
}
