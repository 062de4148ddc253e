//! Making the file of the next spare, anew or from one in the pool.

use std::io;

use super::pool::Reusable;
use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::Position;
use crate::log::format::segment::{self, Segment};
use crate::log::format::segment_header::SegmentHeader;
use crate::storage::{File, Purpose};

/// Only the holder of the space lock uses it, and has found no spare.
pub(super) struct Maker {
    /// This and the next go into each new segment's header.
    pub(super) epoch: u32,
    pub(super) identity: u64,
    pub(super) purpose: Purpose,
}

impl Maker {
    pub(super) fn create(&self, segments: &Segments, size: u64) -> Result<Segment> {
        let fill = |file: &dyn File| {
            let header = self.next_header(segments)?;
            file.resize(size)?;
            let segment = Segment::map(file, header, self.purpose)?;
            segments.storage.fault_in(&segment.mapping, 0..size as usize, self.purpose)?;
            file.write_at(0, &header.encode())?;
            if self.purpose == Purpose::AppendAndSync {
                // As `Reusable::make_ready` would.
                file.sync()?;
            }
            Ok(segment)
        };
        let name = segment::file_name(segments.active_number() + 1);
        create_file(segments, &name, fill).map(|(_, segment)| segment)
    }

    /// A file for the pool, which has its blocks and no pages yet.
    pub(super) fn create_blank(
        &self,
        segments: &Segments,
        name: String,
        size: u64,
    ) -> Result<Reusable> {
        let fill = |file: &dyn File| file.resize(size).and_then(|()| file.map(self.purpose));
        let (_, mapping) = create_file(segments, &name, fill)?;
        Ok(Reusable { name, mapping, is_used: false, ready_bytes: 0 })
    }

    /// It does at once whatever upkeep has not yet made ready.
    pub(super) fn reuse(&self, segments: &Segments, mut file: Reusable) -> Result<Segment> {
        let storage = &*segments.storage;
        let renamed = self.next_header(segments).and_then(|header| {
            // Somebody may have copied it since it was made ready.
            if storage.shares_blocks() {
                storage.unshare(&file.name)?;
            }
            file.make_ready(usize::MAX, storage, self.purpose)?;
            file.mapping_mut()?.write_header(&header.encode());
            storage.rename(&file.name, &segment::file_name(header.number)).map(|()| header)
        });
        let header = renamed.or_else(|error| {
            segments.remove_file(&file.name).and(Err(storage.error("prepare", &file.name, error)))
        })?;
        Ok(Segment::over(file.mapping, header, false))
    }

    fn next_header(&self, segments: &Segments) -> io::Result<SegmentHeader> {
        let number = segments.active_number() + 1;
        if number > Position::LAST_SEGMENT {
            return Err(io::Error::other("the directory has used all its segment numbers"));
        }
        SegmentHeader::new(&*segments.storage, self.epoch, self.identity, number)
    }
}

/// Creates a file and has it filled, or leaves none.
pub(super) fn create_file<T>(
    segments: &Segments,
    name: &str,
    fill: impl FnOnce(&dyn File) -> io::Result<T>,
) -> Result<(Box<dyn File>, T)> {
    let failed = |error| segments.storage.error("create", name, error);
    let file = segments.storage.create(name).map_err(failed)?;
    match fill(&*file) {
        Ok(filled) => Ok((file, filled)),
        // A file that stayed would block its name for good.
        Err(error) => segments.remove_file(name).and(Err(failed(error))),
    }
}
