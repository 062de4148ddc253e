//! Queues over any [`DocumentStore`](super::DocumentStore). `docs/stores.md` gives the layout.
//!
//! Each write takes the store from one valid state to another, so a process may die between any two.
//! In a valid state:
//!
//! 1. A message's index values follow from its head (`MessageHead::stamp`). The exception is a message
//!    leased by a take, which cannot change heads (`MessageDocument::lease_stamp`).
//! 2. At most one member of a group, its lead, is in the ready range (`groups`).
//! 3. A message, its group and its dedupe key change in the same write (`edit`).
//!
//! No thread watches the clock. A call first applies the timers that are due (`timers`).

mod admin;
mod by_id;
mod call;
mod catalog;
mod damage;
mod edit;
mod enqueue;
#[cfg(feature = "testing")]
pub(crate) mod fuzz;
mod groups;
mod handle;
mod heads;
mod identity;
mod layout;
mod leases;
mod message;
mod purge;
mod receive;
mod timers;
mod waits;

pub use catalog::Watcher;
pub use handle::DocumentQueue;
