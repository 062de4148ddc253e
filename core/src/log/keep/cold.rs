//! Writing a cold segment: one of copies, which is whole and synced before anything points into it.

use std::io;

use crate::error::Result;
use crate::log::append::{Encode, Segments};
use crate::log::format::Position;
use crate::log::format::frame::{self, Header, kind};
use crate::log::format::segment::{self, Segment};
use crate::log::format::segment_header::{self, SegmentHeader};
use crate::log::space::Space;
use crate::storage::{File, Purpose};

/// How much is gathered for one write.
const BUFFER_BYTES: usize = 256 << 10;

/// Dropped before [`finish`](Self::finish) has succeeded, it removes its file.
pub(crate) struct ColdWriter<'a> {
    segments: &'a Segments,
    space: &'a Space,
    header: SegmentHeader,
    /// `None` once it has become a segment.
    file: Option<Box<dyn File>>,
    size: u64,
    /// What follows the first `written_bytes` of the file.
    buffer: Vec<u8>,
    written_bytes: u64,
}

impl<'a> ColdWriter<'a> {
    /// The most that the records of one file may take.
    pub(crate) const MOST_BYTES: u64 = segment::MAX_BYTES as u64 - Self::file_bytes(0);

    /// The size of the file for records of `record_bytes`.
    pub(crate) const fn file_bytes(record_bytes: u64) -> u64 {
        record_bytes + (segment_header::HEADER_BYTES + frame::HEADER_BYTES) as u64
    }

    /// Takes the room for records of at most `record_bytes`, or fails as full.
    pub(in crate::log) fn create(
        segments: &'a Segments,
        space: &'a Space,
        header: SegmentHeader,
        record_bytes: u64,
    ) -> Result<Self> {
        let (name, size) = (segment::file_name(header.number), Self::file_bytes(record_bytes));
        let file = Some(space.lock(segments).create_for_compaction(&name, size, false)?);
        Ok(Self {
            segments,
            space,
            header,
            file,
            size,
            buffer: header.encode().into(),
            written_bytes: 0,
        })
    }

    /// It only gathers the record, so that the caller may be pinned.
    pub(crate) fn add(&mut self, record: &impl Encode) -> Position {
        let (kind, flags, subject) = record.tag();
        let header = Header { body_bytes: record.body_bytes() as u32, kind, flags, subject };
        self.put(header, |body| record.encode(body))
    }

    /// Writes what has been gathered, if that is enough. Blocks.
    pub(crate) fn write_if_full(&mut self) -> Result<()> {
        if self.buffer.len() >= BUFFER_BYTES { self.write_buffer() } else { Ok(()) }
    }

    /// Syncs the file, and adds it to the segments that can be read. Returns its number.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.put(Header::own(kind::END, frame::HEADER_BYTES), |_| {});
        self.write_buffer()?;
        let cold = self.with_file(|file| {
            file.resize(self.written_bytes)?;
            file.sync()?;
            Segment::map(file, self.header, Purpose::Read)
        })?;
        self.space.lock(self.segments).add_cold(cold, self.size);
        self.file = None;
        Ok(self.header.number)
    }

    fn put(&mut self, header: Header, encode: impl FnOnce(&mut [u8])) -> Position {
        let (start, body_bytes) = (self.buffer.len(), header.body_bytes as usize);
        let offset = (self.written_bytes + start as u64) as u32;
        self.buffer.resize(start + frame::framed(body_bytes), 0);
        let (words, rest) = self.buffer[start..].split_at_mut(frame::HEADER_BYTES as usize);
        encode(&mut rest[..body_bytes]);
        let sealed = header.words(self.header.salt, offset, &rest[..body_bytes]);
        words.copy_from_slice(sealed.map(u64::to_le_bytes).as_flattened());
        Position::new(self.header.number, offset)
    }

    fn write_buffer(&mut self) -> Result<()> {
        let end = self.written_bytes + self.buffer.len() as u64;
        debug_assert!(end <= self.size, "the copies outgrew their room");
        self.with_file(|file| file.write_at(self.written_bytes, &self.buffer))?;
        self.written_bytes = end;
        self.buffer.clear();
        Ok(())
    }

    fn with_file<T>(&self, call: impl FnOnce(&dyn File) -> io::Result<T>) -> Result<T> {
        let file = self.file.as_deref().ok_or(io::ErrorKind::NotFound.into());
        let name = || segment::file_name(self.header.number);
        file.and_then(call).map_err(|error| self.segments.storage.error("write", &name(), error))
    }
}

impl Drop for ColdWriter<'_> {
    fn drop(&mut self) {
        if self.file.take().is_some() {
            // A failure stops the log, and the next open removes the file.
            let name = segment::file_name(self.header.number);
            let _ = self.space.lock(self.segments).remove_for_compaction(&name, self.size);
        }
    }
}
