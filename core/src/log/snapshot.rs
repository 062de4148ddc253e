//! A prefix of a running log, held still to be copied.
//!
//! A published prefix never changes, and a mapping outlives the deletion of its file. So holding the
//! mappings is all the pinning there is: reclaiming goes on, and only the blocks stay taken.

use std::collections::VecDeque;
use std::path::PathBuf;

use bytes::Bytes;

use super::mark::{self, Mark};
use super::position::Position;
use super::{Log, segment};
use crate::error::Result;
use crate::sync::shim::pin;

/// The most of a file that is read or sent at once.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;

/// How many epochs a copy skips. Its source may be opened that often again before the two could give
/// out the same id, receipt or stream position for different things.
const COPY_EPOCHS: u32 = 10_000;

impl Mark {
    /// The mark file of a copy of this log.
    pub(super) fn for_copy(self) -> Vec<u8> {
        let later = self.epoch.checked_add(COPY_EPOCHS).filter(|&epoch| epoch < u32::MAX / 2);
        Self { epoch: later.unwrap_or(self.epoch), ..self }.file_bytes()
    }
}

impl Log {
    /// The names and contents of the files of a log that has every record claimed so far, the mark
    /// last. The caller keeps segments from being deleted meanwhile. Blocks.
    pub(crate) fn snapshot(&self) -> Result<VecDeque<(String, Bytes)>> {
        self.check()?;
        self.await_writers(None)?;
        let (head, end) = (self.head().segment(), self.published()?);
        let mut files = VecDeque::new();
        for number in (head..=end.segment()).filter(|&number| Position::start_of(number) < end) {
            let guard = pin();
            let lost = || self.damaged(Position::start_of(number));
            let segment = self.segment(number, &guard).ok_or_else(lost)?;
            // Not past the end record, where the file may be cut at any time.
            let whole = segment.end().unwrap_or(segment.size());
            let bytes = if number == end.segment() { end.offset() } else { whole };
            files.push_back((segment::file_name(number), segment.shared.slice(..bytes as usize)));
        }
        let mark = Mark::new(self.identity, self.epoch, head);
        let mark = Mark { synced: end, time: self.time.now().millis(), ..mark };
        files.push_back((mark::FILE_NAME.to_owned(), mark.for_copy().into()));
        Ok(files)
    }

    pub(crate) fn directory(&self) -> PathBuf {
        self.storage.path("")
    }
}
