//! Bounded admission: a source books room before it reads, so a slow handler never costs memory.
//!
//! A [`Channel`] has a handler and two capacities, both in messages. A source takes a [`Reservation`]
//! for its largest possible batch, reads its transport, and starts what it read. The [`Admitted`]
//! batch is dispatched whole or in part, and its [`Delivery`] tells how each item ended. Each step
//! consumes the value before it, so nothing starts twice and no room is returned twice.
//!
//! ```
//! use leaseq::admission::{Channel, FailurePolicy};
//!
//! let channel = Channel::options(64, 256)
//!     .policy(FailurePolicy::max_attempts(3).then_drop())
//!     .open(|line: &String, _context| Ok(println!("{}", line.parse::<u32>()?)))?;
//!
//! let reservation = channel.reserve(64)?; // room first
//! let lines = vec!["42".to_owned(), "43".to_owned()]; // then the read
//! let report = reservation.start(lines)?.dispatch().wait();
//! assert!(report.is_complete());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To consume a queue, use a [`Worker`](crate::worker::Worker).

// This folder owns a channel: its handles, its threads and its failure policy. `limiter/` counts the room.
//
// - Every item that a channel holds is covered by a `Permit`, which moves from the `Reservation` to the
//   `Admitted` batch to the channel's thread, and is dropped before the report is sent.
// - Handlers and sinks run only through `isolate`, so a panic fails an attempt and ends no thread.
// - `Outcomes` carry the id of their `Batch`, and are refused for any other.

mod admitted;
pub(crate) mod backoff;
mod batch;
mod channel;
mod dispatcher;
mod failure;
pub(crate) mod isolate;
pub(crate) mod limiter;
pub(crate) mod options;
mod policy;
mod refused;
mod report;
mod reservation;
pub(crate) mod span;

pub use admitted::{Admitted, Delivery};
pub use backoff::Backoff;
pub use batch::{Batch, Outcome, Outcomes};
pub use channel::{Channel, ChannelStats};
pub use dispatcher::Context;
pub use failure::Failure;
pub use options::ChannelOptions;
pub use policy::{ATTEMPTS_HEADER, ERROR_HEADER, FailurePolicy};
pub use refused::{Rejected, TryStartError};
pub use report::{Disposal, Ending, Report};
pub use reservation::Reservation;
