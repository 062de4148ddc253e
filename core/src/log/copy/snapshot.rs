//! A prefix of a running log, held still to be copied.
//!
//! A published prefix never changes, and a mapping outlives the deletion of its file. So holding the
//! mappings is enough: reclaiming goes on, and only the disk blocks stay taken.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::checkpoint::{self, Checkpoint};
use crate::log::format::{Position, keep_list, segment};
use crate::sync::shim::pin;

/// The most of a file that is read or sent at once.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;

/// The names and contents of the files of the log that `checkpoint` describes and `kept` completes, the
/// checkpoint file last.
/// That much has been published, and the caller keeps segments from being deleted meanwhile.
pub(crate) fn snapshot(
    segments: &Segments,
    checkpoint: Checkpoint,
    kept: &[u64],
) -> Result<VecDeque<(String, Bytes)>> {
    let Checkpoint { head, synced: end, .. } = checkpoint;
    let last = end.segment() - u64::from(end == Position::start_of(end.segment()));
    let mut files = VecDeque::new();
    let (before, cold) = kept.split_at(kept.partition_point(|&number| number < head));
    for number in before.iter().copied().chain(head..=last).chain(cold.iter().copied()) {
        let guard = pin();
        let lost = || segments.damaged(Position::start_of(number));
        let segment = segments.get(number, &guard).ok_or_else(lost)?;
        // Not past the end record, where the file may be cut at any time.
        let whole = segment.end().unwrap_or(segment.size());
        let bytes = if number == end.segment() { end.offset() } else { whole };
        files.push_back((
            segment::file_name(number),
            segment.lender.lend_whole().slice(..bytes as usize),
        ));
    }
    if let Some(name) = checkpoint.keep_list.map(keep_list::file_name) {
        let bytes = segments.storage.read(&name);
        let bytes = bytes.map_err(|error| segments.storage.error("read", &name, error))?;
        files.push_back((name, bytes.into()));
    }
    files.push_back((checkpoint::FILE_NAME.to_owned(), checkpoint.for_copy(last).into()));
    Ok(files)
}
