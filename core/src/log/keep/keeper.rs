//! The keep list that the checkpoint names, and writing the next.

use super::cold::ColdWriter;
use crate::error::Result;
use crate::log::append::Segments;
use crate::log::format::Position;
use crate::log::format::keep_list::{self, KeepList};
use crate::log::format::segment_header::SegmentHeader;
use crate::log::space::Space;

/// A keep list that is on disk.
#[derive(Clone, Default)]
pub(crate) struct Listed {
    /// `None` if nothing is kept, which takes no file.
    pub(crate) serial: Option<u64>,
    pub(crate) file_bytes: u64,
    /// In rising order.
    pub(crate) segments: Vec<u64>,
}

impl Listed {
    pub(crate) fn has(&self, number: u64) -> bool {
        self.segments.binary_search(&number).is_ok()
    }

    /// Removes its file, which no checkpoint names.
    pub(crate) fn remove(&self, segments: &Segments, space: &Space) -> Result<()> {
        let Some(name) = self.serial.map(keep_list::file_name) else { return Ok(()) };
        space.lock(segments).remove_for_compaction(&name, self.file_bytes)
    }
}

pub(crate) struct Keeper {
    /// The list that the checkpoint names.
    pub(crate) listed: Listed,
    identity: u64,
    /// This and the next are the highest that this run has used, or has found in use.
    last_serial: u64,
    last_cold: u64,
}

impl Keeper {
    pub(crate) fn new(listed: Listed, identity: u64) -> Self {
        let last_cold = listed.segments.last().map_or(0, |&last| last).max(Position::COLD);
        Self { identity, last_serial: listed.serial.unwrap_or(0), last_cold, listed }
    }

    pub(crate) fn create_cold<'a>(
        &mut self,
        segments: &'a Segments,
        space: &'a Space,
        epoch: u32,
        record_bytes: u64,
    ) -> Result<ColdWriter<'a>> {
        self.last_cold += 1;
        let header = SegmentHeader::new(&*segments.storage, epoch, self.identity, self.last_cold);
        let header = header.map_err(|error| segments.storage.error("create", "", error))?;
        ColdWriter::create(segments, space, header, record_bytes)
    }

    /// Writes and syncs the file of `list`, but not its entry in the directory.
    pub(crate) fn write(
        &mut self,
        segments: &Segments,
        space: &Space,
        list: KeepList,
    ) -> Result<Listed> {
        if list.segments.is_empty() {
            return Ok(Listed::default());
        }
        self.last_serial += 1;
        let (serial, name) = (Some(self.last_serial), keep_list::file_name(self.last_serial));
        let bytes = list.encode(self.identity, self.last_serial);
        let listed = Listed { serial, file_bytes: bytes.len() as u64, segments: list.segments };
        let file = space.lock(segments).create_for_compaction(&name, listed.file_bytes, true)?;
        if let Err(error) = file.write_at(0, &bytes).and_then(|()| file.sync()) {
            listed.remove(segments, space)?;
            return Err(segments.storage.error("write", &name, error));
        }
        Ok(listed)
    }
}
