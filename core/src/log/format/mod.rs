//! The log's bytes: positions, record frames, segments, the keep list and the checkpoint.
//! `docs/format.md` draws them.

pub(super) mod checkpoint;
pub(super) mod checkpoint_file;
pub(super) mod frame;
pub(super) mod keep_list;
pub(crate) mod marks;
mod position;
pub(super) mod record;
pub(super) mod segment;
pub(super) mod segment_header;
mod summary;

pub(crate) use position::Position;
pub(crate) use summary::{Summary, preview};

/// Whether a file of this name is a part of a log that holds something.
pub fn is_log_file(name: &str) -> bool {
    name == checkpoint::FILE_NAME
        || segment::number_of(name).or(keep_list::serial_of(name)).is_some()
}
