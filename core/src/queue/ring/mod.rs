//! The lock-free half of a queue: a slot for each plain message, from its enqueue to the end of its
//! first delivery.
//!
//! # Invariants
//!
//! - **R1.** Any producer may take numbers from `Ring::tail`. It must then publish or vacate the slot of
//!   each, or the slot's block is never freed.
//! - **R2.** Until a slot's word leaves `Unpublished`, only the producer who took its number writes its
//!   position and size. Others read them only after they have seen the word published.
//! - **R3.** A word changes only by [`Slot::swap`], so exactly one of any racing pair wins. Its stage
//!   never moves back, and `Gone` is final. What would move it back moves the message to the table.
//! - **R4.** Whoever swaps a word to `Gone` lowers `Block::remaining`, once, and before it publishes the
//!   record of that. Whoever brings it to zero raises `Ring::retired_end` and then unlinks the block.
//!   Pinned threads may go on reading it, so it is reused only once they have moved on.
//! - **R5.** `Ring::cursors`, `Block::spent` and `Run::skip` each state that no slot in some range is, or
//!   will ever be, ready at one priority. Any receiver may store one. By R3 the statement stays true, so
//!   a racing store can only make a hint less useful.
//! - **R6.** Whoever swaps a deadline into a word then calls [`Ring::cover`]. From then on the bounds of
//!   its run, its block, its span and the ring are no later than that deadline.
//! - **R7.** Only compaction changes the position of a published slot. It holds the table's lock.
//! - **R8.** Before a slot is published, its priority's bit is set in the ring, its span and its block, in
//!   that order. No bit is ever cleared.
//! - **R9.** A purge unlinks blocks, and then marks `Block::remaining` of each, which gives it the count of
//!   their messages. An ack that lowers a marked count has come after the purge, and answers so. Whoever
//!   swaps a word to `Gone` still takes its message off the queue's counters.

mod block;
mod blocks;
mod bound;
mod consumers;
mod deadlines;
mod front;
mod liveness;
mod purge;
mod replay_run;
mod span;
mod supply;
mod word;

pub(crate) use block::{RUN_SLOTS, Slot};
pub(crate) use blocks::Ring;
pub(crate) use front::Front;
pub(crate) use purge::PurgedBlock;
pub(crate) use replay_run::ReplayRun;
pub(crate) use word::{Stage, Word};
