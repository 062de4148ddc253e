//! A stream as users hold it.

use std::fmt;
use std::slice;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::engine::Engine;
use super::follower::Follower;
use crate::call::{Done, InPlace, Step};
use crate::clock::Millis;
use crate::delivery::Record;
use crate::engine::Shared;
use crate::error::{Error, Result};
use crate::limits;
use crate::stream::{
    AsEvent, Cursor, EventParts, StreamEvent, StreamPosition, StreamSpec, StreamState, StreamStats,
};

const FOLLOWER_CAPACITY: usize = 1024;

/// A durable sequence of events, numbered from 1 without gaps, that any number of followers read.
///
/// Clones are cheap, and any number of threads may use one. In `Disk` mode a change waits for a sync,
/// and nobody sees an event before then. Each call that can wait has an async twin, which is safe to
/// cancel: a change that has been written completes without its caller.
///
/// Calls fail as those of the [`Engine`] do, and as [`NoStream`](crate::ErrorKind::NoStream) once the
/// stream has been dropped.
///
/// ```
/// use leaseq::{Engine, StreamSpec, Update};
///
/// # let dir = tempfile::tempdir()?;
/// let chat = Engine::open(dir.path())?.declare_stream(StreamSpec::new("chat"))?;
/// assert_eq!(chat.append("hello")?.seq(), 1);
///
/// let mut follower = chat.follow(0)?;
/// assert!(matches!(follower.receive()?, Update::Event(event) if event.payload() == "hello"));
/// assert_eq!(follower.receive()?, Update::Tip(1));
///
/// chat.emit("typing")?;
/// assert_eq!(follower.receive()?, Update::Delta("typing".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Stream {
    engine: Engine,
    pub(crate) state: Arc<StreamState>,
}

impl Stream {
    /// The stream's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The stream's settings as they are now.
    pub fn spec(&self) -> StreamSpec {
        self.state.spec()
    }

    /// Stores an event, and returns its position. It takes any bytes, or a [`NewEvent`](crate::NewEvent) with headers.
    ///
    /// # Errors
    /// [`Full`](crate::ErrorKind::Full) on a full disk, and [`TooLarge`](crate::ErrorKind::TooLarge)
    /// past the payload limit. Neither stores anything or uses a sequence.
    #[inline]
    pub fn append(&self, event: impl AsEvent) -> Result<StreamPosition> {
        self.append_one(event.parts()?)
    }

    /// The async twin of [`append`](Self::append).
    pub async fn append_async(&self, event: impl AsEvent) -> Result<StreamPosition> {
        let events = [event.parts()?];
        self.shared().run_async(|| self.append_step(&events)).await
    }

    /// Stores an event of `len` bytes, which `fill` writes straight into the log, as
    /// [`Queue::enqueue_with`](crate::Queue::enqueue_with) does. If another append to this stream finishes while
    /// `fill` runs, the payload is copied once.
    #[inline]
    pub fn append_with<E: From<Error>>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<StreamPosition, E> {
        match self.shared().run(self.append_with_step(len, fill))?? {
            InPlace::Stored(position) => Ok(position),
            InPlace::Aside(payload) => Ok(self.append(payload)?),
        }
    }

    /// The async twin of [`append_with`](Self::append_with).
    pub async fn append_with_async<E: From<Error>>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<StreamPosition, E> {
        let outcome = self.shared().run_async(self.append_with_step(len, fill)).await;
        let payload = match outcome?? {
            InPlace::Stored(position) => return Ok(position),
            InPlace::Aside(payload) => payload,
        };
        Ok(self.append_async(payload).await?)
    }

    /// Stores up to 10,000 events with consecutive sequences, all or none, with one wait. Returns the
    /// position of the last, or the tip if there is none.
    pub fn append_batch<E: AsEvent>(
        &self,
        events: impl IntoIterator<Item = E>,
    ) -> Result<StreamPosition> {
        let owned: Vec<E> = limits::collect_batch(events)?;
        let events = EventParts::of_all(&owned)?;
        self.shared().run(|| self.append_step(&events))
    }

    /// The async twin of [`append_batch`](Self::append_batch).
    pub async fn append_batch_async<E: AsEvent>(
        &self,
        events: impl IntoIterator<Item = E>,
    ) -> Result<StreamPosition> {
        let owned: Vec<E> = limits::collect_batch(events)?;
        let events = EventParts::of_all(&owned)?;
        self.shared().run_async(|| self.append_step(&events)).await
    }

    /// Sends an ephemeral update to the live followers, and says how many took it. It is not stored,
    /// and never waits.
    ///
    /// A payload that shares its buffer is copied, once for all followers.
    pub fn emit(&self, payload: impl Into<Bytes>) -> Result<usize> {
        self.state.emit(self.delta(payload.into())?)
    }

    /// As [`emit`](Self::emit), for an update that supersedes earlier ones with the same key. A
    /// follower that is short of room loses those first.
    pub fn emit_keyed(&self, key: impl AsRef<[u8]>, payload: impl Into<Bytes>) -> Result<usize> {
        self.state.emit(self.delta(payload.into())?.coalesce_key(key))
    }

    /// Up to `limit` events that follow `after`, which is a position, a bare sequence or
    /// [`StreamPosition::OLDEST`]. Empty at the tip. Never waits.
    ///
    /// # Errors
    /// [`Trimmed`](crate::ErrorKind::Trimmed) if retention has removed the next event, and
    /// [`StalePosition`](crate::ErrorKind::StalePosition) if `after` is past the tip, was taken back by
    /// power loss or is another stream's.
    pub fn read(&self, after: impl Into<StreamPosition>, limit: usize) -> Result<Vec<StreamEvent>> {
        self.state.read(after.into(), limit)
    }

    /// Follows the stream from just after `after`, with room for 1,024 updates. Fails as
    /// [`read`](Self::read) does.
    pub fn follow(&self, after: impl Into<StreamPosition>) -> Result<Follower> {
        self.follow_with_capacity(after, FOLLOWER_CAPACITY)
    }

    /// As [`follow`](Self::follow), with room for 1 to 4,194,304 updates: that many may wait before the
    /// follower loses deltas or is reset. The room takes no memory. Waiting deltas do, so a follower
    /// keeps 65,536 of them and 64 MiB at most.
    pub fn follow_with_capacity(
        &self,
        after: impl Into<StreamPosition>,
        capacity: usize,
    ) -> Result<Follower> {
        let cursor = Cursor::new(self.state.clone(), after.into(), capacity)?;
        Ok(Follower::new(self.engine.clone(), cursor))
    }

    /// Follows from what was last [committed](Self::commit_position) under `name`, or else from
    /// [`StreamPosition::OLDEST`]. It commits nothing by itself.
    ///
    /// # Errors
    /// As [`read`](Self::read): a committed position that retention has passed is
    /// [`Trimmed`](crate::ErrorKind::Trimmed), so that no event is skipped in silence.
    pub fn follow_named(&self, name: &str) -> Result<Follower> {
        self.follow(self.position(name)?.unwrap_or(StreamPosition::OLDEST))
    }

    /// The position just before the first event held now. To read or follow from there, pass
    /// [`StreamPosition::OLDEST`], which retention cannot overtake.
    pub fn oldest(&self) -> Result<StreamPosition> {
        self.state.oldest()
    }

    /// The position of the newest event. Following from it gives only what comes later.
    pub fn tip(&self) -> Result<StreamPosition> {
        self.state.tip()
    }

    /// The position just before the first event that was appended at `time` or later, to the millisecond. That is
    /// the [tip](Self::tip) if there is none yet, and the [oldest](Self::oldest) if retention has removed it. It reads
    /// up to 256 records, however long the stream is, and never waits.
    ///
    /// ```
    /// use std::time::Duration;
    /// use leaseq::{Engine, ManualClock, StreamSpec};
    ///
    /// let clock = ManualClock::new();
    /// let engine = Engine::options().clock(clock.clone()).open_in_memory()?;
    /// let trades = engine.declare_stream(StreamSpec::new("trades"))?;
    /// trades.append("before the open")?;
    /// clock.advance(Duration::from_secs(60));
    /// trades.append("first trade")?;
    ///
    /// let replayed = trades.read(trades.position_at(clock.now())?, 100)?;
    /// assert_eq!((replayed.len(), replayed[0].appended_at()), (1, clock.now()));
    /// # Ok::<(), leaseq::Error>(())
    /// ```
    pub fn position_at(&self, time: SystemTime) -> Result<StreamPosition> {
        self.state.position_at(Millis::from_system_time(time))
    }

    /// Stores where the follower with this name resumes, which may be earlier than before. It holds
    /// back no retention. Waits for the disk in `Disk` mode.
    ///
    /// # Errors
    /// [`StalePosition`](crate::ErrorKind::StalePosition), as for [`read`](Self::read).
    pub fn commit_position(&self, name: &str, position: impl Into<StreamPosition>) -> Result<()> {
        let position = position.into();
        self.shared().run(|| self.state.commit(name, position).map(Done::from))
    }

    /// The async twin of [`commit_position`](Self::commit_position).
    pub async fn commit_position_async(
        &self,
        name: &str,
        position: impl Into<StreamPosition>,
    ) -> Result<()> {
        let position = position.into();
        self.shared().run_async(|| self.state.commit(name, position).map(Done::from)).await
    }

    /// What the follower with this name last committed, if anything.
    pub fn position(&self, name: &str) -> Result<Option<StreamPosition>> {
        self.state.committed(name)
    }

    /// Removes a committed position. False if there was none. Waits for the disk in `Disk` mode.
    pub fn forget_position(&self, name: &str) -> Result<bool> {
        self.shared().run(|| self.state.forget(name))
    }

    /// The async twin of [`forget_position`](Self::forget_position).
    pub async fn forget_position_async(&self, name: &str) -> Result<bool> {
        self.shared().run_async(|| self.state.forget(name)).await
    }

    /// What the stream holds, and how far each named follower lags. Never waits.
    pub fn stats(&self) -> Result<StreamStats> {
        self.state.stats()
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        self.engine.shared()
    }

    #[inline]
    fn append_with_step<E>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> impl FnMut() -> Step<Done<Result<InPlace<StreamPosition>, E>>> {
        let mut fill = Some(fill);
        move || {
            limits::payload(len, self.shared().max_payload_bytes())?;
            self.state.append_with(len, |payload| fill.take().map_or(Ok(()), |fill| fill(payload)))
        }
    }

    fn append_one(&self, event: EventParts<'_>) -> Result<StreamPosition> {
        self.shared().run(|| self.append_step(slice::from_ref(&event)))
    }

    #[inline]
    pub(crate) fn append_step(&self, events: &[EventParts<'_>]) -> Step<Done<StreamPosition>> {
        let mut bytes = 0;
        for EventParts { payload, attributes } in events {
            self.check_payload(payload)?;
            bytes += payload.len() + attributes.len();
        }
        limits::at_most("a batch", bytes, limits::BATCH_BYTES, "bytes")?;
        self.state.append(events)
    }

    /// A delta is dropped under the locks of the followers. So it must not run the destructor of
    /// an owner given to `Bytes::from_owner`, and such bytes never count as unique.
    fn delta(&self, payload: Bytes) -> Result<Record> {
        self.check_payload(&payload)?;
        let own = if payload.is_unique() { payload } else { Bytes::copy_from_slice(&payload) };
        Ok(Record::ephemeral(own))
    }

    #[inline]
    fn check_payload(&self, payload: &[u8]) -> Result<()> {
        limits::payload(payload.len(), self.shared().max_payload_bytes())
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&self.name()).finish()
    }
}

/// Streams have names of their own, apart from those of queues.
impl Engine {
    /// Creates a stream, or replaces the retention of one that exists. Waits for the disk in `Disk`
    /// mode.
    pub fn declare_stream(&self, spec: StreamSpec) -> Result<Stream> {
        let shared = self.shared();
        let state = shared.run(|| shared.catalog.declare_stream(&spec, &shared.log))?;
        Ok(self.stream_handle(state))
    }

    /// The async twin of [`declare_stream`](Self::declare_stream).
    pub async fn declare_stream_async(&self, spec: StreamSpec) -> Result<Stream> {
        let shared = self.shared();
        let state = shared.run_async(|| shared.catalog.declare_stream(&spec, &shared.log)).await?;
        Ok(self.stream_handle(state))
    }

    /// A stream that has been declared, in this run or an earlier one.
    /// Fails as [`NoStream`](crate::ErrorKind::NoStream) otherwise.
    pub fn stream(&self, name: &str) -> Result<Stream> {
        self.shared().log.check()?;
        self.shared().catalog.stream_named(name).map(|state| self.stream_handle(state))
    }

    /// Every stream, in the order of their names.
    pub fn streams(&self) -> Result<Vec<Stream>> {
        self.shared().log.check()?;
        let states = self.shared().catalog.streams().into_iter();
        Ok(states.map(|state| self.stream_handle(state)).collect())
    }

    /// Removes a stream with its events and positions, and returns how many events that was. Its
    /// handles and followers then fail as [`NoStream`](crate::ErrorKind::NoStream), even if the name is
    /// declared again. Waits for the disk in `Disk` mode.
    pub fn drop_stream(&self, name: &str) -> Result<u64> {
        self.shared().run(|| self.shared().catalog.remove_stream(name))
    }

    /// The async twin of [`drop_stream`](Self::drop_stream).
    pub async fn drop_stream_async(&self, name: &str) -> Result<u64> {
        self.shared().run_async(|| self.shared().catalog.remove_stream(name)).await
    }

    pub(crate) fn stream_handle(&self, state: Arc<StreamState>) -> Stream {
        Stream { engine: self.clone(), state }
    }
}
