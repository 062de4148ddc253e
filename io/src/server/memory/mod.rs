//! One budget for the memory that clients make the server hold.
//!
//! Each connection has an [`Account`] with the [`Budget`], and asks it before a buffer grows.
//!
//! | who asks | may fill the budget to |
//! |---|---|
//! | a [`Part`] of at most [`SMALL_BYTES`] | any level, so that a ping or an ack always runs |
//! | an account of at most 1 MiB | three quarters |
//! | a larger account | five eighths |
//! | the one account that has the reserve | its limit |
//!
//! 1. A request grows as it arrives, so several that are half read could fill the budget and wait for
//!    each other. The reserve prevents that: the first account that finds no room takes it, has at
//!    least a quarter of the budget to finish in, and then passes it on.
//! 2. Whoever is denied has changed nothing. It gets a [`Shortage`], to wait for or to be refused with.
//! 3. A [`Delta`] belongs to no account, since it waits in the queues of any number of followers.

mod account;
mod budget;
mod delta;
mod wait;

pub(super) use account::{Account, Hold, Part, SMALL_BYTES, Shortage};
pub(super) use budget::Budget;
pub(super) use delta::Delta;
pub(super) use wait::MemoryWait;

#[cfg(test)]
mod tests;
