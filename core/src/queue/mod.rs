//! A queue: an in-memory view of the log, in two halves.
//!
//! A plain message lives in the lock-free [`ring`] until its first delivery ends. A message with a
//! delay, group, dedupe key or tenant, and any message that comes back, lives in the [`table`], behind the
//! queue's lock. A message moves from the ring to the table, never the other way. So whoever has to
//! look in both looks in the ring first.
//!
//! [`QueueState`] holds the halves, and [`calls`] are what callers do with it.

pub(crate) mod calls;
mod counters;
mod lanes;
mod locked;
mod outbound;
mod rebuild;
pub(crate) mod record;
mod relocate;
mod ring;
pub(crate) mod rules;
pub(crate) mod set;
mod state;
mod table;
mod timers;
mod waiters;
mod watchers;

pub(crate) use rebuild::Rebuild;
pub(crate) use state::QueueState;
pub(crate) use timers::serve_alarms;
pub(crate) use waiters::Alarms;
#[cfg(test)]
pub(crate) use {
    ring::{Ring, Word},
    rules::Seq,
    table::touched,
};
