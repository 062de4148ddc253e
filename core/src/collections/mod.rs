//! Single-threaded collections that hold millions of items behind a lock. No operation on them moves
//! more than a bounded number of items, and their memory follows their length down as well as up.
//!
//! Dropping one frees each item, so a large one goes to the log's trash.

mod packed;
mod row;
mod shard;
mod slab;
mod string_map;

pub(crate) use packed::Packed;
pub(crate) use slab::Id;
pub(crate) use string_map::{Hashed, StringMap, Unindexed};
