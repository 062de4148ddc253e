//! The log's use of the disk: making and deleting segments, and the reserve that lets a full log drain.
//!
//! The reserve is a file of allocated blocks that holds nothing. The log grows only while the reserve
//! is whole. When it cannot grow, it shortens the reserve to make segments for settling and removing.
//! This folder keeps invariant L6.

mod allocator;
mod budget;
mod class;
mod deleted;
mod maker;
mod pace;
mod pool;
mod ramp;
pub(crate) mod reserve;
mod sizes;
mod usage;

pub(crate) use allocator::Allocator;
pub(crate) use budget::Budget;
pub(crate) use class::{Demand, SpaceClass};
pub(crate) use sizes::{BLOCK_BYTES, Config, STATE_BYTES};
pub(crate) use usage::Space;
