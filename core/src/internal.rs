//! What `leaseq-io` needs beyond the public interface.
//!
//! **Nothing here is promised.** Any release may change or remove it, so `leaseq-io` depends on this
//! crate's exact version.

use std::path::Path;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

pub use crate::admission::backoff::DEFAULT_BACKOFF;
use crate::api::attributes::Attributes;
use crate::api::{Durability, MessageState, Peeked, QueueStats, StoredMessage};
use crate::call::{Done, FirstNow};
use crate::clock::Millis;
pub use crate::clock::span_ms;
use crate::delivery::Record;
pub use crate::document::file::{has_file_store, read_file_store};
use crate::error::Result;
pub use crate::error::{from_database, kind_for_client, within};
pub use crate::forward::backlog::is_backlog;
pub use crate::handles::Pipeline;
use crate::handles::{Engine, EngineOptions};
pub use crate::inbox::error::inbox_error;
use crate::limits;
pub use crate::limits::{
    BATCH_BYTES, BATCH_OPERATIONS, HEADER_BYTES, HEADERS, SET_QUEUES, batch as check_batch_length,
};
pub use crate::log::is_log_file;
use crate::log::{CHECKPOINT_FILE, Overlay};
use crate::queue::calls;
pub use crate::rescue::backup::BackupWriter;
pub use crate::rescue::snapshot::{Chunk, Snapshot};
use crate::schedule::{Schedule, Scheduled};
use crate::storage::{Directory, Storage};
pub use crate::storage::{NotInherited, PerProcess, Process, ProcessBound, hold_forks};
use crate::store::{QueueFeatures, QueueStore};
pub use crate::store::{Seal, Waits};
use crate::stream::{AsEvent, NamedPosition, NewEvent, StreamEvent, StreamPosition, Update};
pub use crate::sync::{background::spawn, locks::Mutex, pool::unblock, timer::Delay};
use crate::worker::{Job, Worker};

/// What the engine has. A store elsewhere must not claim features that are added later.
pub const ALL_FEATURES: QueueFeatures = QueueFeatures::ALL;

/// The names of the fields that are not set.
pub fn lacked_features(mut features: QueueFeatures) -> Vec<&'static str> {
    features.by_name().into_iter().filter_map(|(name, has)| (!*has).then_some(name)).collect()
}

/// [`ALL_FEATURES`], less those that `names` has between its spaces.
pub fn features_without(names: &str) -> QueueFeatures {
    let mut features = ALL_FEATURES;
    features
        .by_name()
        .into_iter()
        .for_each(|(name, has)| *has = !names.split(' ').any(|it| it == name));
    features
}

/// The engine, if the store is nothing but one.
pub fn as_engine(store: &dyn QueueStore) -> Option<&Engine> {
    store.as_engine(Seal)
}

/// A page of [`Engine::queues`]: up to `count` of those whose names follow `name`.
pub fn queues_after(engine: &Engine, name: &str, count: usize) -> Result<Vec<crate::Queue>> {
    engine.shared().log.check()?;
    let states = engine.shared().catalog.queues_after(name, count);
    Ok(states.into_iter().map(|state| engine.handle(state)).collect())
}

/// The same for [`Engine::streams`].
pub fn streams_after(engine: &Engine, name: &str, count: usize) -> Result<Vec<crate::Stream>> {
    engine.shared().log.check()?;
    let states = engine.shared().catalog.streams_after(name, count);
    Ok(states.into_iter().map(|state| engine.stream_handle(state)).collect())
}

/// The same for [`Engine::schedules`].
pub fn schedules_after(engine: &Engine, name: &str, count: usize) -> Result<Vec<Scheduled>> {
    engine.shared().log.check().map(|()| engine.shared().schedules.after(name, count))
}

/// The queue that the schedule of this name fills.
pub fn scheduled_queue(engine: &Engine, name: &str) -> Option<String> {
    Some(engine.shared().schedules.get(name)?.schedule.parts().queue.to_string())
}

/// Refuses a name that no queue can have.
pub fn check_queue_name(name: &str) -> Result<()> {
    limits::name("queue", name)
}

/// The time by the engine's clock.
pub fn now(engine: &Engine) -> SystemTime {
    engine.shared().log.time.wall_now().to_system_time()
}

/// An engine to look at, which writes nothing to `directory` and needs no right to. What the open or a
/// call changes stays in memory. Others may look meanwhile, and nobody may write.
pub fn open_unchanged(directory: &Path) -> Result<Engine> {
    let options = Engine::options().durability(Durability::Process);
    options.open_manual(Box::new(Overlay::lock(directory)?))
}

/// A directory that is locked, and has not been read yet.
#[allow(missing_debug_implementations)]
pub struct LockedDirectory(Directory);

impl LockedDirectory {
    /// Creates it if need be, and takes the locks that an open takes.
    pub fn new(path: &Path) -> Result<Self> {
        let directory = Directory::lock(path)?;
        if path.join(CHECKPOINT_FILE).exists() {
            directory.lock_file(CHECKPOINT_FILE)?;
        }
        Ok(Self(directory))
    }

    /// The rest of [`EngineOptions::open`].
    pub fn open(self, options: &EngineOptions) -> Result<Engine> {
        options.open_locked(self.0)
    }

    /// The user and the group that a new file in it is given to, unless it is root's.
    pub fn owner(&self) -> Option<(u32, u32)> {
        self.0.owner()
    }
}

/// The durability that `options` name, if all their settings are allowed.
pub fn checked_durability(options: &EngineOptions) -> Result<Durability> {
    options.settings().map(|settings| settings.log.durability)
}

/// A message that a server has listed.
pub fn peeked(
    message: StoredMessage,
    [attempts, deliveries]: [u32; 2],
    state: MessageState,
    last_error: Option<String>,
    expires_at: Option<SystemTime>,
) -> Peeked {
    Peeked { message, attempts, state, deliveries, last_error, expires_at }
}

/// A [`MessageState::Delayed`].
pub fn delayed(until: SystemTime) -> MessageState {
    MessageState::Delayed { until }
}

/// A [`MessageState::Leased`].
pub fn leased(until: SystemTime, consumer: Option<String>) -> MessageState {
    MessageState::Leased { until, consumer }
}

/// A [`MessageState::Dead`].
pub fn dead(since: SystemTime, reason: String) -> MessageState {
    MessageState::Dead { since, reason }
}

/// A schedule that a server has listed.
pub fn scheduled(
    schedule: Schedule,
    next_at: Option<SystemTime>,
    error: Option<String>,
) -> Scheduled {
    Scheduled { schedule, next_at, error }
}

/// A state's name on the wire and in listings, when it ends or the message died, and its consumer or reason.
pub fn state_of(state: &MessageState) -> (&'static str, Option<SystemTime>, Option<&str>) {
    match state {
        MessageState::Ready => ("ready", None, None),
        MessageState::Delayed { until } => ("delayed", Some(*until), None),
        MessageState::Leased { until, consumer } => ("leased", Some(*until), consumer.as_deref()),
        MessageState::Dead { since, reason } => ("dead", Some(*since), Some(reason)),
    }
}

/// A queue's stats without the walk over its tenants, which gives `largest_tenants` and a part of `held_back`.
pub async fn brief_stats(queue: &crate::Queue) -> Result<QueueStats> {
    let first_now = FirstNow::default();
    queue.shared().run_async(|| calls::stats(&queue.state, &first_now).map(Done::now)).await
}

/// How many messages are ready, delayed or leased.
pub fn pending(stats: &QueueStats) -> u64 {
    stats.pending()
}

/// An event that a server has sent.
pub fn stream_event(
    position: StreamPosition,
    event: NewEvent<Bytes>,
    at: SystemTime,
) -> StreamEvent {
    let (payload, attributes) = event.into_parts();
    StreamEvent { position, payload, attributes, appended_at: Millis::from_system_time(at) }
}

type Header<'a> = (&'a str, &'a [u8]);

/// The payload and the headers of an event, if those are within the limits.
pub fn event_parts(event: &impl AsEvent) -> Result<(&[u8], impl Iterator<Item = Header<'_>>)> {
    event.parts().map(|parts| (parts.payload, Attributes(parts.attributes).headers()))
}

/// The dedupe key of an event that is within the limits.
pub fn event_key(event: &impl AsEvent) -> Option<&str> {
    event.parts().ok()?.dedupe_key()
}

/// As [`Stream::emit_keyed`](crate::Stream::emit_keyed), but never copies `payload`, so its owner
/// learns when the last follower is done with it. The owner may be dropped under the engine's locks, so
/// its destructor must neither panic, wait nor call the engine.
pub fn emit_shared(stream: &crate::Stream, key: Option<&[u8]>, payload: Bytes) -> Result<usize> {
    limits::at_most("a payload", payload.len(), stream.shared().max_payload_bytes(), "bytes")?;
    stream.state.emit(key.into_iter().fold(Record::ephemeral(payload), Record::coalesce_key))
}

/// An [`Update::Reset`].
pub fn reset(delivered: u64, tip: u64) -> Update {
    Update::Reset { delivered, tip }
}

/// A position that a server has listed.
pub fn named_position(
    name: String,
    position: StreamPosition,
    lag: u64,
    missed: u64,
) -> NamedPosition {
    NamedPosition { name, position, lag, missed }
}

/// The age at which to prune claims, in milliseconds. It fails past ten years.
pub fn age_ms(age: Duration) -> Result<u64> {
    limits::span("an age", age)
}

/// Promises that the worker's handler returns once it is interrupted. Its lease is then kept until it has,
/// past the time limit and the grace period too.
pub fn with_obedient_handlers(mut worker: Worker) -> Worker {
    worker.has_obedient_handlers = true;
    worker
}

/// Has the job's message released, with its attempt unspent, if its handler fails.
pub fn excuse(job: &Job) {
    job.excuse();
}
