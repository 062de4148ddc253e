//! The reading half of recovery: which files make up the log, and which parts of them count.

use std::collections::BTreeSet;
use std::io;

use super::epoch;
use super::kept::Kept;
use super::repair::{Examined, repair};
use super::report::{OpenReport, Skipped};
use super::scan::{self, Found, IsWellFormed, Scan};
use crate::clock::{Calibration, Millis, Timeline};
use crate::error::{Error, ErrorKind, Result};
use crate::log::format::checkpoint::{self, Checkpoint};
use crate::log::format::checkpoint_file::CheckpointFile;
use crate::log::format::keep_list;
use crate::log::format::record::Record;
use crate::log::format::segment::{self, Segment, damaged, is_cold};
use crate::log::format::segment_header::{HEADER_BYTES, SegmentHeader};
use crate::log::format::{Position, frame};
use crate::log::keep::Listed;
use crate::log::space::reserve;
use crate::storage::{Purpose, Storage};

/// No crash loses this many segments in a row, so a file beyond such a hole is not from this log.
const MAX_MISSING_SEGMENTS: u64 = 4096;

/// A directory whose segments are kept or consecutive, gapless, ended and synced, under a new epoch.
pub(crate) struct Recovered {
    pub(crate) storage: Box<dyn Storage>,
    pub(crate) checkpoint_file: CheckpointFile,
    pub(crate) segments: Vec<Segment>,
    pub(crate) listed: Listed,
    pub(crate) report: OpenReport,
}

/// A directory that has been locked, and is being read.
pub(crate) struct Recovery {
    storage: Box<dyn Storage>,
    skip_damage: bool,
    /// `None` if the directory is new, or its checkpoint file is beyond use.
    checkpoint_file: Option<CheckpointFile>,
    has_checkpoint: bool,
    checkpoint: Checkpoint,
    numbers: BTreeSet<u64>,
    /// The names of files that were waiting to be reused.
    reusable: Vec<String>,
    kept: Kept,
    /// The segments of the keep list, in rising order, once they have been replayed.
    examined_kept: Option<Vec<Examined>>,
    examined: Vec<Examined>,
    report: OpenReport,
}

impl Recovery {
    pub(crate) fn begin(storage: Box<dyn Storage>, skip_damage: bool) -> Result<Self> {
        let names = storage.list().map_err(|error| storage.error("list", "", error))?;
        let has_checkpoint = names.iter().any(|name| name == checkpoint::FILE_NAME);
        let checkpoint_file = if has_checkpoint { CheckpointFile::open(&*storage)? } else { None };
        let identity = storage.random().map_err(|error| storage.error("open", "", error))?;
        let mut this = Self {
            checkpoint: checkpoint_file
                .as_ref()
                .map_or(Checkpoint::new(identity, 0, 1), |file| file.checkpoint),
            checkpoint_file,
            has_checkpoint,
            numbers: names.iter().filter_map(|name| segment::number_of(name)).collect(),
            reusable: names.iter().filter(|name| segment::is_reusable(name)).cloned().collect(),
            kept: Kept::new(&names),
            examined_kept: None,
            examined: Vec::new(),
            report: OpenReport::default(),
            storage,
            skip_damage,
        };
        if this.checkpoint_file.is_none() && (has_checkpoint || !this.numbers.is_empty()) {
            let cause =
                if has_checkpoint { "neither copy is readable" } else { "the file is missing" };
            this.damage(checkpoint::FILE_NAME, 0..0, cause)?;
            this.guess_checkpoint()?;
        } else if let Some(cause) = this.kept.read(&*this.storage, &this.checkpoint)? {
            this.kept.keep_all(&this.numbers, this.checkpoint.head);
            this.distrust_keep_list(cause)?;
        }
        Ok(this)
    }

    /// The kept segments, and which of their records count as the log's users have put it. `None` if all do.
    pub(crate) fn keep_list(&self) -> (&[u64], Option<&[u8]>) {
        (&self.kept.list.segments, self.kept.list.live.as_deref())
    }

    /// Reports the keep list as damaged. If damage is skipped, all records of the kept segments count.
    pub(crate) fn distrust_keep_list(&mut self, cause: &str) -> Result<()> {
        self.kept.forget_live();
        self.damage(&keep_list::file_name(self.checkpoint.keep_list.unwrap_or(0)), 0..0, cause)
    }

    /// Hands each segment of the keep list to `replay`, which must read it to its end.
    pub(crate) fn replay_kept(
        &mut self,
        is_well_formed: IsWellFormed,
        mut replay: impl FnMut(&mut Scan<'_>),
    ) -> Result<()> {
        let numbers = self.kept.list.segments.clone();
        let each = |number| self.examine(number, u32::MAX, is_well_formed, &mut replay);
        self.examined_kept = Some(numbers.into_iter().map(each).collect::<Result<_>>()?);
        Ok(())
    }

    /// A record that [`replay_kept`](Self::replay_kept) has handed out.
    pub(crate) fn kept_record(&self, position: Position) -> Option<Record<'_>> {
        let examined = self.examined_kept.as_ref()?;
        let index = examined.binary_search_by_key(&position.segment(), |one| one.number).ok()?;
        Record::at(examined[index].segment.as_ref()?, position.offset())
    }

    /// A time that the last run reached.
    pub(crate) fn time(&self) -> Millis {
        self.checkpoint.time
    }

    /// `None` if it is lost with the checkpoint file.
    pub(crate) fn calibration(&self) -> Option<Calibration> {
        (self.checkpoint_file.is_some() || self.checkpoint.epoch == 0)
            .then_some(self.checkpoint.calibration)
    }

    /// Hands each segment to `replay`, which must read it to its end: the kept ones unless they have been
    /// replayed, and then the others oldest first.
    pub(crate) fn replay(
        &mut self,
        is_well_formed: IsWellFormed,
        mut replay: impl FnMut(&mut Scan<'_>),
    ) -> Result<()> {
        if self.examined_kept.is_none() {
            self.replay_kept(is_well_formed, &mut replay)?;
        }
        let last = self.numbers.range(..Position::COLD).next_back().map_or(0, |&last| last);
        let last = last.max(self.checkpoint.synced.segment());
        let mut missing = 0;
        for number in self.checkpoint.head..=last {
            let name = segment::file_name(number);
            let exists = self.numbers.contains(&number);
            missing = if exists { 0 } else { missing + 1 };
            if missing > MAX_MISSING_SEGMENTS {
                let cause = "thousands of segments in a row are missing";
                return Err(damaged(&self.storage.path(&name), 0, cause));
            }
            let examined =
                self.examine(number, self.synced_in(number), is_well_formed, &mut replay)?;
            self.examined.push(examined);
        }
        Ok(())
    }

    /// Replays one segment, of which everything before the offset `synced` has been synced.
    fn examine(
        &mut self,
        number: u64,
        synced: u32,
        is_well_formed: IsWellFormed,
        replay: &mut impl FnMut(&mut Scan<'_>),
    ) -> Result<Examined> {
        let (name, exists) = (segment::file_name(number), self.numbers.contains(&number));
        let mut examined = Examined { number, synced, segment: None, found: Found::default() };
        match if exists { self.map(number)? } else { None } {
            Some(segment) => {
                examined.found = scan::scan(&segment, synced, is_well_formed, |scan| {
                    scan.follows_damage = !self.report.skipped.is_empty();
                    replay(scan);
                });
                self.report_found(&segment, &examined.found)?;
                examined.segment = Some(segment);
            }
            None if synced <= HEADER_BYTES => {}
            None if exists => self.damage(&name, 0..64, "its header is unreadable")?,
            None => self.damage(&name, 0..0, "the file is missing")?,
        }
        Ok(examined)
    }

    /// What an open would have left out. Nothing has been changed.
    pub(crate) fn into_report(self) -> OpenReport {
        self.report
    }

    /// Makes what was accepted durable, wipes the rest, and raises the epoch.
    pub(crate) fn finish(mut self, timeline: &Timeline) -> Result<Recovered> {
        let storage = &*self.storage;
        for name in &self.reusable {
            storage.remove(name).map_err(|error| storage.error("remove", name, error))?;
        }
        // Before any checkpoint is written, since one without its list would disown the kept segments.
        let listed = self.kept.repair(storage, &self.checkpoint)?;
        self.checkpoint.keep_list = listed.serial;
        let mut checkpoint_file = match self.checkpoint_file.take() {
            Some(checkpoint_file) => checkpoint_file,
            None => CheckpointFile::create(storage, self.checkpoint, self.has_checkpoint)?,
        };
        let failed = |error| storage.error("write", checkpoint::FILE_NAME, error);
        let fingerprint = Some(checkpoint_file.fingerprint().map_err(failed)?);
        let (calibration, time) = (timeline.calibration(), timeline.now().millis());
        let epoch = self.next_epoch(fingerprint, timeline.wall_time(time))?;
        reserve::unshare_at_open(storage, checkpoint::FILE_NAME).map_err(failed)?;
        // `repair` deletes the files before this checkpoint's head. The checkpoint may be in the page
        // cache only, so sync it first, or power loss could bring back a head whose files are gone.
        checkpoint_file
            .write(self.checkpoint)
            .and_then(|()| checkpoint_file.sync())
            .map_err(failed)?;

        let kept = self.examined_kept.unwrap_or_default();
        let kept_count = kept.len();
        let segments = repair(storage, &self.checkpoint, &self.numbers, kept, self.examined)?;
        let synced =
            Position::start_of(self.checkpoint.head + (segments.len() - kept_count) as u64);
        let new = Checkpoint::new(self.checkpoint.identity, epoch, self.checkpoint.head);
        let checkpoint =
            Checkpoint { synced, time, calibration, fingerprint, keep_list: listed.serial, ..new };
        checkpoint_file.write_both(checkpoint).map_err(failed)?;
        self.kept.remove_others(storage, listed.serial)?;
        Ok(Recovered {
            storage: self.storage,
            checkpoint_file,
            segments,
            listed,
            report: self.report,
        })
    }

    fn next_epoch(&self, fingerprint: Option<u64>, wall_time: Millis) -> Result<u32> {
        let Checkpoint { epoch, time, calibration, .. } = self.checkpoint;
        if epoch == 0 {
            return Ok(1);
        }
        let random = (fingerprint != self.checkpoint.fingerprint).then(|| self.storage.random());
        let random = random.transpose().map_err(|error| self.storage.error("open", "", error))?;
        epoch::next(epoch, wall_time.since(calibration.wall_time(time)), random).ok_or_else(|| {
            Error::invalid(
                "the directory has used all its epochs; forward its messages to a new one",
            )
        })
    }

    /// The offset up to which a segment is known to be synced.
    fn synced_in(&self, number: u64) -> u32 {
        match number.cmp(&self.checkpoint.synced.segment()) {
            std::cmp::Ordering::Less => u32::MAX,
            std::cmp::Ordering::Equal => self.checkpoint.synced.offset(),
            std::cmp::Ordering::Greater => 0,
        }
    }

    fn header(&self, number: u64) -> Result<Option<SegmentHeader>> {
        let name = segment::file_name(number);
        let mut block = [0; 64];
        match self.storage.open(&name).and_then(|file| file.read_at(0, &mut block)) {
            Ok(()) => {
                Ok(SegmentHeader::decode(&block).filter(|it| !self.checkpoint.predates(number, it)))
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(self.storage.error("read", &name, error)),
        }
    }

    /// `None` if the segment has no sound header. One that is not this log's fails every open.
    fn map(&self, number: u64) -> Result<Option<Segment>> {
        let Some(header) = self.header(number)? else { return Ok(None) };
        let name = segment::file_name(number);
        if let Some(cause) = self.checkpoint.disowns(number, &header) {
            let path = self.storage.path(&name);
            let text = format!(
                "cannot use {}: {cause}; move it away, or salvage the rest",
                path.display()
            );
            return Err(Error::new(ErrorKind::Damaged, text));
        }
        let file = self.storage.open(&name);
        let segment = file.and_then(|file| Segment::map(&*file, header, Purpose::Read));
        segment.map(Some).map_err(|error| self.storage.error("map", &name, error))
    }

    /// Stands in for a lost checkpoint file with what the segments say of themselves.
    fn guess_checkpoint(&mut self) -> Result<()> {
        let mut headers = Vec::new();
        for &number in &self.numbers {
            headers.extend(self.header(number)?);
        }
        // Runs that wrote nothing left no segment, and issued nothing under their epochs.
        let Some(newest) = headers.iter().max_by_key(|it| (!is_cold(it.number), it.number)) else {
            return Ok(());
        };
        let numbers: Vec<_> =
            headers.iter().map(|it| it.number).filter(|&it| !is_cold(it)).collect();
        let (head, keep_list) =
            self.kept.guess(&*self.storage, newest.identity, &self.numbers, &numbers);
        let synced = Position::start_of(numbers.last().map_or(head, |&last| last.max(head)));
        self.checkpoint = Checkpoint {
            synced,
            keep_list,
            ..Checkpoint::new(newest.identity, newest.epoch, head)
        };
        Ok(())
    }

    fn report_found(&mut self, segment: &Segment, found: &Found) -> Result<()> {
        self.report.torn_bytes += found.torn_bytes;
        found.damage.iter().try_for_each(|range| {
            let cause = match range.start + frame::HEADER_BYTES > segment.size() {
                true => "the file is cut short",
                false => "a record is unreadable",
            };
            self.damage(&segment::file_name(segment.number), range.clone(), cause)
        })
    }

    fn damage(&mut self, name: &str, range: std::ops::Range<u32>, cause: &str) -> Result<()> {
        let (file, offset) = (self.storage.path(name), range.start.into());
        if !self.skip_damage {
            return Err(damaged(&file, offset, cause));
        }
        let bytes = range.len() as u64;
        self.report.skipped.push(Skipped { file, offset, bytes, cause: cause.into() });
        Ok(())
    }
}
