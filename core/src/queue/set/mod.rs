//! Receiving from several queues in one wait.
//!
//! A set looks only at its *active* members. One that it finds empty *rests* until the queue's `Watchers` wake it,
//! or its next timer is due. So a receive costs the same however many members are idle.

mod board;
mod receive;
mod rotation;

pub(crate) use board::Board;
pub(crate) use receive::{Gathered, receive};
pub(crate) use rotation::Rotation;
