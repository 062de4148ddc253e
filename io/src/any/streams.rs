//! Streams by name.

use std::time::{Duration, Instant, SystemTime};

use leaseq::internal::ProcessBound;
use leaseq::{
    AsEvent, Engine, Follower, NewEvent, Result, Stream, StreamEvent, StreamPosition, StreamSpec,
    StreamStats, Update,
};

use super::handle::AnyStore;
use crate::client::{Client, RemoteFollower};

/// A server does not end a follower's wait when the store is closed, so a long one is made of these.
const WAIT_SLICE: Duration = Duration::from_secs(1);

/// A follower of a stream, from [`AnyStore::follow`]. It gets every event once and in order, across a takeover too.
/// In a forked child it goes on from where it stood at the fork.
#[derive(Debug)]
pub struct AnyFollower {
    store: AnyStore,
    stream: String,
    position: StreamPosition,
    source: ProcessBound<Source>,
}

#[derive(Debug)]
enum Source {
    Engine(Box<Follower>),
    Server(Box<RemoteFollower>),
}

impl AnyStore {
    /// Creates a stream, or replaces the retention of one that exists.
    pub fn declare_stream(&self, spec: StreamSpec) -> Result<()> {
        self.on_either(
            "streams",
            |it| it.declare_stream(spec.clone()).map(drop),
            |it| it.declare_stream(spec.clone()),
        )
    }

    /// The names of the streams, sorted.
    pub fn streams(&self) -> Result<Vec<String>> {
        let names =
            |engine: &Engine| Ok(engine.streams()?.iter().map(|it| it.name().into()).collect());
        self.on_either("streams", names, Client::streams)
    }

    /// A stream's retention.
    pub fn stream_spec(&self, stream: &str) -> Result<StreamSpec> {
        self.on_stream(stream, |it| Ok(it.spec()), |it| it.stream_spec(stream))
    }

    /// What a stream holds, and where its named followers stand.
    pub fn stream_stats(&self, stream: &str) -> Result<StreamStats> {
        self.on_stream(stream, Stream::stats, |it| it.stream_stats(stream))
    }

    /// Removes a stream, and returns how many events went with it.
    pub fn drop_stream(&self, stream: &str) -> Result<u64> {
        self.on_either("streams", |it| it.drop_stream(stream), |it| it.drop_stream(stream))
    }

    /// Stores an event.
    pub fn append(&self, stream: &str, event: impl AsEvent + Clone) -> Result<StreamPosition> {
        match self.engine() {
            Some(engine) => engine.stream(stream)?.append(event),
            None => self.on_stream(
                stream,
                |it| it.append(event.clone()),
                |it| it.append(stream, event.clone()),
            ),
        }
    }

    /// Stores up to 10,000 events, all or none, and returns the position of the last.
    pub fn append_batch(&self, stream: &str, events: &[NewEvent<&[u8]>]) -> Result<StreamPosition> {
        self.on_stream(
            stream,
            |it| it.append_batch(events.iter().cloned()),
            |it| it.append_batch(stream, events),
        )
    }

    /// Sends a delta to the live followers, and returns how many took it. It is not stored.
    pub fn emit(&self, stream: &str, payload: &[u8]) -> Result<usize> {
        self.on_stream(stream, |it| it.emit(payload.to_vec()), |it| it.emit(stream, payload))
    }

    /// The position of the newest event.
    pub fn tip(&self, stream: &str) -> Result<StreamPosition> {
        self.on_stream(stream, Stream::tip, |it| it.tip(stream))
    }

    /// The position just before the first event that was appended at `time` or later.
    pub fn position_at(&self, stream: &str, time: SystemTime) -> Result<StreamPosition> {
        self.on_stream(stream, |it| it.position_at(time), |it| it.position_at(stream, time))
    }

    /// Reads up to `limit` events after a position. Only an empty list means the tip.
    pub fn read(
        &self,
        stream: &str,
        after: impl Into<StreamPosition>,
        limit: usize,
    ) -> Result<Vec<StreamEvent>> {
        let after = after.into();
        self.on_stream(stream, |it| it.read(after, limit), |it| it.read(stream, after, limit))
    }

    /// Follows a stream from a position.
    pub fn follow(&self, stream: &str, after: impl Into<StreamPosition>) -> Result<AnyFollower> {
        let after = after.into();
        let (position, source) = self.on_stream(
            stream,
            |it| it.follow(after).map(|it| (it.position(), Source::Engine(Box::new(it)))),
            |it| it.follow(stream, after).map(|it| (it.position(), Source::Server(Box::new(it)))),
        )?;
        Ok(AnyFollower {
            store: self.clone(),
            stream: stream.into(),
            position,
            source: ProcessBound::new(source),
        })
    }

    /// Follows from what was last committed under `name`, or else from [`StreamPosition::OLDEST`].
    pub fn follow_named(&self, stream: &str, name: &str) -> Result<AnyFollower> {
        self.follow(stream, self.position(stream, name)?.unwrap_or(StreamPosition::OLDEST))
    }

    /// Stores where the follower of this name resumes.
    pub fn commit_position(
        &self,
        stream: &str,
        name: &str,
        position: impl Into<StreamPosition>,
    ) -> Result<()> {
        let at = position.into();
        self.on_stream(
            stream,
            |it| it.commit_position(name, at),
            |it| it.commit_position(stream, name, at),
        )
    }

    /// Removes a committed position. False if there was none.
    pub fn forget_position(&self, stream: &str, name: &str) -> Result<bool> {
        self.on_stream(stream, |it| it.forget_position(name), |it| it.forget_position(stream, name))
    }

    /// What was last committed under this name.
    pub fn position(&self, stream: &str, name: &str) -> Result<Option<StreamPosition>> {
        self.on_stream(stream, |it| it.position(name), |it| it.position(stream, name))
    }

    fn on_stream<T>(
        &self,
        stream: &str,
        on_stream: impl FnOnce(&Stream) -> Result<T>,
        on_server: impl FnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.on_either("streams", |engine| on_stream(&engine.stream(stream)?), on_server)
    }
}

impl AnyFollower {
    /// Waits this long for the next update. Finding a new owner may take longer.
    pub fn receive_timeout(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let mut left = timeout;
        loop {
            let Some(source) = self.source.get_mut() else {
                *self = self.store.follow(&self.stream, self.position)?;
                continue;
            };
            let (wait, began) = (left.min(WAIT_SLICE), Instant::now());
            let update = self.store.on_route(|_| match source {
                Source::Engine(follower) => follower.receive_timeout(wait),
                Source::Server(follower) => follower.receive_timeout(wait),
            })?;
            if let Some(Update::Event(event)) = &update {
                self.position = event.position();
            }
            if update.is_some() || wait == left {
                return Ok(update);
            }
            left = left.saturating_sub(began.elapsed());
        }
    }

    /// The position of the last event that was received, or else the one it started from.
    pub fn position(&self) -> StreamPosition {
        self.position
    }
}
