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
mod claims;
mod clock;
pub mod delivery;
mod engine;
mod error;
pub mod forward;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod fuzz;
pub mod inbox;
#[doc(hidden)]
pub mod internal;
mod limits;
mod log;
mod queue;
pub mod rescue;
#[cfg(any(test, feature = "testing"))]
mod simulation;
mod store;
mod stream;
mod sync;
#[cfg(test)]
mod tests;
pub mod worker;

pub use api::{
    DeadLetter, Enqueued, Lease, Message, MessageId, MessageParts, MessageState, Nack, Page,
    PageParts, Peeked, QueueSettings, QueueSpec, QueueStats, Receipt, Receive, ReceiveParts,
    StoredMessage,
};
pub use bytes::Bytes;
pub use clock::ManualClock;
pub use engine::{Committed, Engine, EngineOptions, Follower, Queue, Stream, Transaction};
pub use error::{Error, ErrorKind, Result};
pub use log::{Durability, LogStats, OpenReport, Skipped};
pub use store::{
    AsyncStore, DocumentQueue, QueueFeatures, QueueManifest, QueueStore, conformance, document,
};
pub use stream::{
    NamedPosition, Relay, RelayFollower, StreamEvent, StreamPosition, StreamSettings, StreamSpec,
    StreamStats, Update,
};
