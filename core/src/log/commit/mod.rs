//! Putting records on disk: the synced prefix, group commit, and the checkpoint that vouches for both.
//!
//! # Invariants
//!
//! - **C1.** Every record before `Prefix::published` has been published, and every record before
//!   `Prefix::synced` is on disk or in a segment that no longer counts. Any thread may raise them, with `fetch_max`,
//!   and `synced` never passes `published`.
//! - **C2.** A sync runs only under `Prefix::syncing`, and none starts after one has failed. The kernel
//!   reports a write error once, so a second sync could succeed although the data is lost.
//! - **C3.** `Rounds::state` has one leader at a time. Only the leader raises `started`, before it syncs.
//!   A ticket names the round after `started`, whose sync thus begins after the ticket was taken.
//! - **C4.** The leader runs a round's completions after its sync, in the order of their tickets, and
//!   only then raises `Rounds::completed`. So whoever has waited for a ticket sees its completion's work.
//! - **C5.** `Checkpointer::file` is written under its lock, and never vouches for more than `synced`.
//!   `Checkpointer::head` rises only once both copies on disk have it, with their keep list. Only then may
//!   a segment be deleted that is cold or lies before that head, and is not on that list.

mod checkpointer;
mod completion;
mod prefix;
mod rounds;
mod sync_times;

pub(crate) use checkpointer::Checkpointer;
pub(crate) use completion::{Completes, Completion};
pub(crate) use prefix::Prefix;
pub(crate) use rounds::{Rounds, Ticket};
pub use sync_times::LogStats;
