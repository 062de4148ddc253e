//! Making the file of the next spare, anew or from one in the pool.

use std::io;

use super::pool::Reusable;
use crate::api::Durability;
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
    pub(super) durability: Durability,
}

impl Maker {
    pub(super) fn create(&self, segments: &Segments, size: u64) -> Result<Segment> {
        let is_synced_often = self.durability == Durability::Disk;
        let purpose = if is_synced_often { Purpose::AppendAndSync } else { Purpose::Append };
        let fill = |file: &dyn File| {
            let header = self.next_header(segments)?;
            file.resize(size)?;
            let segment = Segment::map(file, header, purpose)?;
            file.write_at(0, &header.encode())?;
            if is_synced_often {
                // Syncing into blocks that have been written once changes no metadata, and is far quicker.
                file.sync()?;
            }
            Ok(segment)
        };
        let name = segment::file_name(segments.active_number() + 1);
        create_file(segments, &name, fill).map(|(_, segment)| segment)
    }

    /// A new salt would make the old records fail their checksums, but not read as unpublished (L2).
    pub(super) fn reuse(
        &self,
        segments: &Segments,
        Reusable { name, mut mapping }: Reusable,
    ) -> Result<Segment> {
        let storage = &*segments.storage;
        let renamed = self.next_header(segments).and_then(|header| {
            if storage.shares_blocks() {
                storage.unshare(&name)?;
            }
            mapping.clear();
            storage.open(&name)?.write_at(0, &header.encode())?;
            storage.rename(&name, &segment::file_name(header.number)).map(|()| header)
        });
        let header = renamed.or_else(|error| {
            segments.remove_file(&name).and(Err(storage.error("reuse", &name, error)))
        })?;
        let spare = Segment::over(mapping.into(), header, false);
        // Segments are reused where messages leave as fast as they come.
        spare.lender.expect_payloads();
        Ok(spare)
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
