//! Following a stream. An update is taken from the follower only when the client has read all earlier
//! output, so what a slow client is behind by stays in the log, or in the follower's queue of deltas.
//!
//! When the budget has no room for the next event, or deltas take too much of it, the follower is
//! dropped and only its position is kept. It follows again from there, after a reset.

use std::task::{Context, Poll, ready};

use futures_lite::StreamExt;
use futures_lite::future::poll_once;
use futures_lite::stream::{self, BoxedLocal};
use leaseq::internal::reset;
use leaseq::{ErrorKind, Follower, Result, Stream, StreamPosition, Update};

use super::call::{Detail, Follow};
use super::outbox::Outbox;
use super::pace::Pace;
use super::reply::{Outcome, ReplyEncoder};
use super::row::Row;
use super::shared::Broker;
use crate::metrics::GaugeGuard;
use crate::server::memory::{Account, SMALL_BYTES, Shortage};

/// How much is taken from the follower for one write.
const PUSH_BYTES: usize = 32 << 10;

/// The one stream that a client follows.
pub(super) struct Subscription {
    stream: Stream,
    capacity: Option<usize>,
    detail: Detail,
    /// After the last event that was pushed.
    position: StreamPosition,
    source: Source,
    /// A follower from `OLDEST` keeps its first event until that is taken, outside the budget.
    keeps_event: bool,
    /// What [`poll`](Self::poll) has taken for [`push`](Self::push).
    next: Option<Result<Update>>,
    _counted: GaugeGuard,
}

enum Source {
    Follower(BoxedLocal<Result<Update>>),
    /// There is no follower until the client has read its output, and this shortage has passed.
    Suspended(Option<Shortage>),
}

impl Subscription {
    pub(super) fn start(broker: &Broker, stream: Stream, how: Follow) -> Outcome<Box<Self>> {
        let follower = first_follower(&stream, &how)?;
        let (&Follow { capacity, detail, .. }, position) = (&how, follower.position());
        let (source, _counted) = (Source::of(follower), broker.traffic().following.enter());
        let (keeps_event, next) =
            (how.after == Some(StreamPosition::OLDEST) || how.name.is_some(), None);
        Ok(Box::new(Self {
            stream,
            capacity,
            detail,
            position,
            source,
            keeps_event,
            next,
            _counted,
        }))
    }

    /// Ready when there is something to [`push`](Self::push). All earlier output has been sent.
    pub(super) fn poll(&mut self, account: &Account, cx: &mut Context<'_>) -> Poll<()> {
        self.next = match &mut self.source {
            Source::Follower(updates) => ready!(updates.poll_next(cx)),
            Source::Suspended(shortage) => {
                ready!(shortage.map_or(Poll::Ready(()), |it| account.poll_room(it, cx)));
                Some(self.resume())
            }
        };
        self.keeps_event = false;
        Poll::Ready(())
    }

    /// For a client that is not reading: drops the follower if it keeps an event, or once the deltas of
    /// all followers are too many.
    pub(super) fn note_unread(&mut self, account: &Account, cx: &Context<'_>) {
        if matches!(self.source, Source::Follower(_))
            && (self.keeps_event || account.poll_too_many_deltas(cx).is_ready())
        {
            self.source = Source::Suspended(None);
            account.budget().wake_waiters();
        }
    }

    pub(super) fn has_update(&self) -> bool {
        self.next.is_some()
    }

    /// Encodes the updates that have come. False once an error has ended the subscription.
    pub(super) async fn push<E: ReplyEncoder>(
        &mut self,
        outbox: &mut Outbox<E>,
        account: &Account,
        pace: &mut Pace,
    ) -> bool {
        let enough = if account.budget().has_spare() { PUSH_BYTES } else { SMALL_BYTES };
        while let Some(update) = self.next.take() {
            let written = match update {
                Ok(update) => self.write(&update, outbox, account, pace).await,
                Err(error) => Err(error),
            };
            if let Err(error) = written {
                outbox.encoder().update(Err(&error));
                return false;
            }
            if let Source::Follower(updates) = &mut self.source
                && outbox.unsent_bytes() < enough
            {
                self.next = poll_once(updates.next()).await.flatten();
            }
        }
        true
    }

    async fn write<E: ReplyEncoder>(
        &mut self,
        update: &Update,
        outbox: &mut Outbox<E>,
        account: &Account,
        pace: &mut Pace,
    ) -> Result<()> {
        let row = match update {
            Update::Event(event) => Row::PushedEvent(event, self.detail),
            Update::Delta(payload) => Row::PushedDelta(payload),
            _ => {
                outbox.encoder().update(Ok(update));
                return Ok(());
            }
        };
        if let Err(shortage) = account.reserve_reply(row.bytes()) {
            let is_event = matches!(update, Update::Event(_));
            if is_event && !account.could_pass(shortage) {
                return Err(account.refusal(shortage));
            }
            self.source = Source::Suspended(is_event.then_some(shortage));
            return Ok(());
        }
        row.write(outbox, pace).await;
        if let Update::Event(event) = update {
            self.position = event.position();
        }
        Ok(())
    }

    /// Follows again, and returns the reset that tells the client of the deltas that it has missed.
    fn resume(&mut self) -> Result<Update> {
        let tip = self.stream.tip()?.seq();
        self.source = Source::of(follow(&self.stream, self.position, self.capacity)?);
        Ok(reset(self.position.seq(), tip))
    }
}

impl Source {
    fn of(follower: Follower) -> Self {
        let next =
            |mut follower: Follower| async { Some((follower.receive_async().await, follower)) };
        Self::Follower(stream::unfold(follower, next).boxed_local())
    }
}

fn follow(stream: &Stream, after: StreamPosition, capacity: Option<usize>) -> Result<Follower> {
    match capacity {
        Some(capacity) => stream.follow_with_capacity(after, capacity),
        None => stream.follow(after),
    }
}

fn first_follower(stream: &Stream, how: &Follow) -> Result<Follower> {
    let from = |after| follow(stream, after, how.capacity);
    let committed = how.name.map(|name| stream.position(name)).transpose()?;
    match (committed, how.after) {
        (Some(Some(committed)), _) => from(committed),
        // A new name has missed nothing, so its start is the start of what is held.
        (Some(None), Some(StreamPosition::START)) => from(StreamPosition::OLDEST),
        (_, Some(after)) => from(after),
        // If retention has passed the tip meanwhile, all that is held came after this call began.
        (_, None) => from(stream.tip()?).or_else(|error| match error.kind() {
            ErrorKind::Trimmed => from(StreamPosition::OLDEST),
            _ => Err(error),
        }),
    }
}
