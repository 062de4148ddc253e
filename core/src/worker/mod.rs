//! Workers: write a handler, and get concurrency, lease extension, retries and a graceful shutdown.
//!
//! ```
//! use leaseq::{Engine, QueueSpec, worker::Worker};
//!
//! # let dir = tempfile::tempdir()?;
//! let engine = Engine::open(dir.path())?;
//! engine.declare(QueueSpec::new("jobs"))?.enqueue("resize 42")?;
//! let summary = Worker::new(engine, "jobs").concurrency(4).until_empty(true).run(|job| {
//!     println!("{}", std::str::from_utf8(job.payload())?);
//!     Ok(()) // acknowledged; an error or a panic is retried
//! })?;
//! assert_eq!(summary.succeeded, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A worker keeps the rule of [`admission`](crate::admission): it reserves before it receives, so it
//! never holds a lease that no handler is working on.

// This folder owns a running worker: a `Runner` for each unit of concurrency, one heartbeat thread, and the
// heartbeat's `Callers`.
//
// 1. The heartbeat keeps every deadline, so it waits for nothing but the clock: it neither calls the store
//    nor logs. `Callers` make its extensions and releases.
// 2. From before a handler starts until they are settled, its leases are in its runner's `Slot`.
// 3. Whoever moves a slot out of `Stage::Handling`, under its lock, settles them: the runner when the handler
//    returns, or the heartbeat when it abandons the runner.
// 4. A shutdown closes `Shared::limiter`. A runner checks that under its slot's lock, before each handler.

mod callers;
mod drain;
mod empty_check;
mod extension;
mod handlers;
mod heartbeat;
mod job;
mod options;
mod run;
mod runner;
mod settle;
mod shared;
mod shutdown;
mod slot;
mod source;
mod span;
mod stopper;
mod store_queue;
mod summary;

pub use handlers::{AsyncHandlers, Handlers};
pub use job::{Interruption, Job};
pub use options::Worker;
pub use stopper::Stopper;
pub use summary::Summary;

pub use crate::admission::{Backoff, Batch, Failure, Outcome, Outcomes};
