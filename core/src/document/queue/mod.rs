//! Queues over any [`DocumentStore`](super::DocumentStore). `docs/stores.md` gives the layout.
//!
//! Each write takes the store from one valid state to another, so a process may die between any two.
//! In a valid state:
//!
//! 1. A message's index values follow from its head (`MessageHead::stamp`). The exception is a message
//!    leased by a take, which cannot change heads (`MessageDocument::lease_stamp`).
//! 2. At most one member of a group, its lead, is in the ready range (`groups`).
//! 3. A tenant with a ready message is in the line, or has a timer that will put it there (`tenants`).
//! 4. A message, its group, its tenant and its dedupe key change in the same write (`edit`).
//!
//! No thread watches the clock. A call first applies the timers that are due (`timers`).

mod admin;
mod by_id;
mod call;
mod caps;
mod catalog;
mod damage;
mod edit;
mod enqueue;
#[cfg(feature = "testing")]
pub(crate) mod fuzz;
mod grant;
mod groups;
mod handle;
mod heads;
mod identity;
mod layout;
mod leases;
mod local;
mod message;
mod overdue;
mod purge;
mod queues;
mod receive;
mod retries;
mod schedules;
mod stats;
mod tenants;
mod ticks;
mod timers;
mod turns;

pub use catalog::Watcher;
pub use handle::DocumentQueue;
