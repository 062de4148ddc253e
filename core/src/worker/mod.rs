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

mod crew;
mod intake;
mod job;
mod keeper;
mod lane;
mod options;
mod run;
mod stopper;
mod summary;

pub use job::{Interruption, Job};
pub use options::Worker;
pub use stopper::Stopper;
pub use summary::Summary;

pub use crate::admission::{Backoff, Batch, Failure, Outcome, Outcomes};
