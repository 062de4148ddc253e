//! Schedules: messages that an engine enqueues by the wall clock.
//!
//! Each is stored, with the time of its next tick, as a keyed message of a queue that users cannot name. A tick
//! enqueues its message and replaces that one in one batch, so a crash keeps both or neither. Compaction, backups and
//! salvage need to know nothing of schedules.

mod book;
#[cfg(feature = "cron")]
mod cron;
#[cfg(feature = "testing")]
pub(crate) mod fuzz;
pub(crate) mod record;
mod spec;
pub(crate) mod timing;

pub(crate) use book::Schedules;
pub use spec::{Missed, Schedule, ScheduleParts, Scheduled, When};
