//! A log that is read, or copied, and never changed.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::read_only::{BLOCK_BYTES, ReadOnly};
use super::snapshot::CHUNK_BYTES;
use crate::error::Result;
use crate::log::format::checkpoint::{self, Checkpoint};
use crate::log::format::checkpoint_file::CheckpointFile;
use crate::log::format::keep_list::{self, KeepList};
use crate::log::format::segment_header::SegmentHeader;
use crate::log::format::{Position, segment};
use crate::log::recovery::{IsWellFormed, OpenReport, Recovery, Scan, Skipped};
use crate::storage::Storage;

pub(crate) struct Source {
    storage: ReadOnly,
    /// `None` if the checkpoint file is lost.
    checkpoint: Option<Checkpoint>,
    /// The size of each of the log's segments, by number.
    sizes: BTreeMap<u64, u64>,
    /// The size of the keep list by its serial, or of each if the checkpoint file is lost.
    lists: BTreeMap<u64, u64>,
    /// Files that are named like segments, and belong to another log or in another place.
    foreign: Vec<Skipped>,
}

impl Source {
    /// Keeps engines out of the directory until it is dropped. Other readers may share it.
    pub(crate) fn lock(path: &Path) -> Result<Self> {
        Self::survey(ReadOnly::new(path, checkpoint::FILE_NAME, false)?)
    }

    /// A directory that the caller has locked, whose checkpoint is in the file `checkpoint_name`.
    pub(super) fn locked(path: &Path, checkpoint_name: &'static str) -> Result<Self> {
        Self::survey(ReadOnly::new(path, checkpoint_name, true)?)
    }

    /// The size of all segments.
    pub(crate) fn total_bytes(&self) -> u64 {
        self.sizes.values().sum()
    }

    /// The size of the segments and the keep list.
    pub(crate) fn copied_bytes(&self) -> u64 {
        self.total_bytes() + self.lists.values().sum::<u64>()
    }

    /// The size of each segment, by number.
    pub(crate) fn segments(&self) -> &BTreeMap<u64, u64> {
        &self.sizes
    }

    pub(crate) fn segment_path(&self, number: u64) -> std::path::PathBuf {
        self.storage.path(&segment::file_name(number))
    }

    /// Reads the log as an open that skips damage would, and reports as that would.
    pub(crate) fn scan(
        &self,
        is_well_formed: IsWellFormed,
        each: impl FnMut(&mut Scan<'_>),
    ) -> Result<OpenReport> {
        let mut recovery = Recovery::begin(Box::new(self.storage.clone()), true)?;
        recovery.replay(is_well_formed, each)?;
        Ok(self.complete(recovery.into_report()))
    }

    /// Adds to a report, of this directory or of its copy, the damage that was kept from its maker.
    pub(crate) fn complete(&self, mut report: OpenReport) -> OpenReport {
        let has_checkpoint_file =
            self.storage.names.iter().any(|name| name == checkpoint::FILE_NAME);
        for skipped in &mut report.skipped {
            if skipped.file.ends_with(checkpoint::FILE_NAME) && !has_checkpoint_file {
                // A copy always has one, if only an empty one.
                skipped.cause = "the file is missing".into();
            }
            skipped.file = self.storage.path.join(skipped.file.file_name().unwrap_or_default());
        }
        report.skipped.retain(|skipped| self.foreign.iter().all(|it| it.file != skipped.file));
        report.skipped.extend(self.foreign.iter().cloned());
        report.skipped.extend(self.storage.bad_blocks.lock().iter().map(|(name, offset)| {
            Skipped {
                file: self.storage.path(name),
                offset: *offset,
                bytes: BLOCK_BYTES as u64,
                cause: "the disk cannot read a block".into(),
            }
        }));
        report.skipped.sort_by(|a, b| (&a.file, a.offset).cmp(&(&b.file, b.offset)));
        report
    }

    /// Hands out every segment in chunks, with its file's name, and then the keep list and the checkpoint
    /// if they are there.
    pub(crate) fn copy(&self, mut write: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        let segments = self.sizes.iter().map(|(&number, &size)| (segment::file_name(number), size));
        let lists = self.lists.iter().map(|(&serial, &size)| (keep_list::file_name(serial), size));
        for (name, size) in segments.chain(lists) {
            let failed = |error| self.storage.error("read", &name, error);
            let file = self.storage.open(&name).map_err(failed)?;
            // An empty file is one empty chunk.
            for offset in (0..size.max(1)).step_by(CHUNK_BYTES) {
                let chunk = &mut buffer[..CHUNK_BYTES.min((size - offset) as usize)];
                file.read_at(offset, chunk).map_err(failed)?;
                write(&name, chunk)?;
            }
        }
        let last = self.sizes.range(..Position::COLD).next_back().map_or(0, |last| *last.0);
        self.checkpoint.map_or(Ok(()), |it| write(checkpoint::FILE_NAME, &it.for_copy(last)))
    }

    fn survey(storage: ReadOnly) -> Result<Self> {
        let (sizes, lists, foreign) = Default::default();
        let mut this = Self { storage, checkpoint: None, sizes, lists, foreign };
        if this.storage.names.iter().any(|name| name == checkpoint::FILE_NAME) {
            this.checkpoint = CheckpointFile::open(&this.storage)?.map(|file| file.checkpoint);
        }
        let kept = this.read_keep_list()?;
        this.sort_segments(kept).map(|()| this)
    }

    /// Measures the keep lists to copy. Returns the kept segments, unless damage hides which they are.
    fn read_keep_list(&mut self) -> Result<Option<Vec<u64>>> {
        let named = self.checkpoint.map(|checkpoint| checkpoint.keep_list);
        let mut kept = (named == Some(None)).then(Vec::new);
        for serial in self.storage.names.iter().filter_map(|name| keep_list::serial_of(name)) {
            let name = keep_list::file_name(serial);
            let failed = |error| self.storage.error("read", &name, error);
            if named == Some(Some(serial)) {
                kept =
                    KeepList::read(&self.storage, serial).map_err(failed)?.map(|it| it.1.segments);
            } else if named.is_some() {
                continue;
            }
            let size = self.storage.open(&name).and_then(|file| file.size());
            self.lists.insert(serial, size.map_err(failed)?);
        }
        Ok(kept)
    }

    /// Measures the log's own segments, and hides the foreign ones, at which recovery would stop.
    fn sort_segments(&mut self, kept: Option<Vec<u64>>) -> Result<()> {
        let head = self.checkpoint.map_or(0, |checkpoint| checkpoint.head);
        let numbers = self.storage.names.iter().filter_map(|name| segment::number_of(name));
        let counts = |number: &u64| {
            (head..Position::COLD).contains(number)
                || kept.as_ref().is_none_or(|kept| kept.binary_search(number).is_ok())
        };
        let files = numbers.filter(counts).map(|number| self.look_at(number));
        let files = files.collect::<Result<Vec<_>>>()?;
        let mut votes = HashMap::<u64, usize>::new();
        for header in files.iter().filter_map(|file| file.2) {
            *votes.entry(header.identity).or_default() += 1;
        }
        let likeliest = votes.into_iter().max_by_key(|&(identity, votes)| (votes, identity));
        let disowns = |number, header: SegmentHeader| {
            // Without a checkpoint, only the identity and the number can be judged.
            let guess = || Checkpoint::new(likeliest.map_or(0, |it| it.0), header.epoch, number);
            self.checkpoint.unwrap_or_else(guess).disowns(number, &header)
        };
        for (number, bytes, header) in files {
            let Some(cause) = header.and_then(|header| disowns(number, header)) else {
                self.sizes.insert(number, bytes);
                continue;
            };
            self.storage.names.retain(|name| segment::number_of(name) != Some(number));
            let (file, cause) = (self.storage.path(&segment::file_name(number)), cause.into());
            self.foreign.push(Skipped { file, offset: 0, bytes, cause });
        }
        Ok(())
    }

    /// A segment's number, size and header.
    fn look_at(&self, number: u64) -> Result<(u64, u64, Option<SegmentHeader>)> {
        let name = segment::file_name(number);
        let look = || {
            let (file, mut block) = (self.storage.open(&name)?, [0; 64]);
            let size = file.size()?;
            file.read_at(0, &mut block[..size.min(64) as usize])?;
            let is_current = |it: &_| self.checkpoint.is_none_or(|own| !own.predates(number, it));
            Ok((number, size, SegmentHeader::decode(&block).filter(is_current)))
        };
        look().map_err(|error| self.storage.error("read", &name, error))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.storage.unlock();
    }
}
