//! A durable message engine that a program links, as it would link SQLite.
//!
//! An [`Engine`] owns one directory. Its [`Queue`]s lease each message to one consumer at a time, and
//! deliver it again until it is acknowledged or becomes a dead letter.
//!
//! ```
//! use leaseq::{Engine, QueueSpec};
//!
//! # let dir = tempfile::tempdir()?;
//! let engine = Engine::open(dir.path())?;
//! let jobs = engine.declare(QueueSpec::new("jobs").max_attempts(5))?;
//! jobs.enqueue("resize 42")?; // on disk when this returns
//!
//! let lease = jobs.receive()?; // hidden from others for 30 s
//! assert_eq!(lease.payload(), "resize 42");
//! jobs.ack(lease.receipt())?; // gone for good
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod admission;
mod api;
mod call;
mod claims;
mod clock;
mod collections;
pub mod conformance;
pub mod delivery;
pub mod document;
mod engine;
mod error;
pub mod forward;
mod handles;
pub mod inbox;
#[doc(hidden)]
pub mod internal;
mod limits;
mod log;
mod manifest;
mod queue;
mod reclaim;
pub mod rescue;
mod schedule;
mod storage;
mod store;
mod stream;
mod sync;
#[cfg(any(test, feature = "testing"))]
mod testing;
#[cfg(feature = "serde")]
mod typed;
pub mod worker;

pub use api::{
    DeadLetter, Durability, Enqueued, Lease, Message, MessageId, MessageParts, MessageState, Nack,
    Page, PageParts, Peeked, QueueSettings, QueueSpec, QueueStats, Rate, Receipt, Receive,
    ReceiveParts, Setting, StoredMessage, TenantStats, Upkeep, UpkeepBudget, UpkeepLeft,
};
pub use bytes::Bytes;
pub use clock::ManualClock;
pub use document::queue::DocumentQueue;
pub use error::{Error, ErrorKind, Result};
pub use handles::{
    Committed, Engine, EngineOptions, Follower, Queue, QueueSet, Stream, Transaction,
};
pub use log::{LogStats, OpenReport, Skipped};
pub use manifest::QueueManifest;
pub use schedule::{Missed, Schedule, ScheduleParts, Scheduled, When};
pub use store::{AsyncStore, QueueFeatures, QueueStore};
pub use stream::{
    AsEvent, NamedPosition, NewEvent, Relay, RelayFollower, StreamEvent, StreamPosition,
    StreamSettings, StreamSpec, StreamStats, Update,
};
#[cfg(feature = "testing")]
#[doc(hidden)]
pub use testing::fuzz;
