//! Appending, without a lock: the list of segments, the extents that writers own, and whether the log
//! still runs. It keeps invariants L1 to L4.

mod extent;
mod segments;
mod status;

pub(crate) use extent::{Batch, Encode, Extent, Filled, Writer};
pub(crate) use segments::Segments;
pub(crate) use status::Status;
