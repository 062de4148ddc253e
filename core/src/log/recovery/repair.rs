//! The writing half of recovery. A crash at any step leaves a directory that recovers the same way.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use super::scan::Found;
use crate::error::Result;
use crate::log::format::checkpoint::Checkpoint;
use crate::log::format::frame::{self, Header, kind};
use crate::log::format::record::Record;
use crate::log::format::segment::{self, Segment};
use crate::log::format::segment_header::{HEADER_BYTES, SegmentHeader};
use crate::log::space::reserve;
use crate::storage::{File, Purpose, Storage};

/// What reading one segment number found.
pub(super) struct Examined {
    pub(super) number: u64,
    /// The offset up to which the checkpoint vouches for it.
    pub(super) synced: u32,
    /// `None` if the file is missing, or has no sound header.
    pub(super) segment: Option<Segment>,
    pub(super) found: Found,
}

impl Examined {
    fn is_needed(&self) -> bool {
        self.found.has_records || self.synced > HEADER_BYTES
    }

    fn is_sound(&self) -> bool {
        self.synced == u32::MAX
            && self.found.is_ended
            && self.found.gaps.is_empty()
            && self.found.orphans.is_empty()
    }
}

/// Leaves the `kept` segments and consecutive ones from the head on, gapless, ended and synced, and no
/// others.
pub(super) fn repair(
    storage: &dyn Storage,
    checkpoint: &Checkpoint,
    files: &BTreeSet<u64>,
    kept: Vec<Examined>,
    mut examined: Vec<Examined>,
) -> Result<Vec<Segment>> {
    examined.truncate(examined.iter().rposition(Examined::is_needed).map_or(0, |last| last + 1));
    let numbers: BTreeSet<_> = kept.iter().chain(&examined).map(|one| one.number).collect();
    // First, since on a full disk the rest may need the space.
    for number in files.difference(&numbers) {
        let name = segment::file_name(*number);
        storage.remove(&name).map_err(|error| storage.error("remove", &name, error))?;
    }
    let repair_one = |one: Examined| {
        let name = segment::file_name(one.number);
        let repaired = match one.segment {
            Some(segment) if one.is_sound() => Ok(segment),
            Some(ref segment) => rewrite(storage, &name, checkpoint, segment, &one),
            None => replace(storage, &name, checkpoint, &one, files.contains(&one.number)),
        };
        repaired.map_err(|error| storage.error("recover", &name, error))
    };
    let segments = kept.into_iter().chain(examined).map(repair_one).collect::<Result<_>>()?;
    storage.sync_directory().map_err(|error| storage.error("sync", "", error))?;
    Ok(segments)
}

/// Pads the gaps, ends the segment after its last record, and syncs it.
fn rewrite(
    storage: &dyn Storage,
    name: &str,
    checkpoint: &Checkpoint,
    segment: &Segment,
    Examined { synced, found, .. }: &Examined,
) -> io::Result<Segment> {
    reserve::unshare_at_open(storage, name)?;
    let file = storage.open(name)?;
    let Segment { version, epoch, number, salt, .. } = *segment;
    let header = SegmentHeader { version, epoch, identity: checkpoint.identity, number, salt };
    // After a failed sync the kernel calls pages clean that never reached the disk. Only writing
    // them again makes the next sync mean anything.
    let start = if *synced <= HEADER_BYTES { 0 } else { *synced };
    write_again(&*file, start..found.end)?;
    for orphan in found.orphans.iter().filter_map(|&offset| Record::at(segment, offset)) {
        let offset = orphan.position().offset();
        write_header(&*file, offset, orphan.header_alone().words(salt, offset, orphan.body()))?;
    }
    if !found.orphans.is_empty() {
        // In format 1 an orphan is known by its batch's header, which is about to become padding.
        file.sync()?;
    }
    for gap in &found.gaps {
        if gap.start >= *synced {
            // Else damage to the padding would turn the members of a dropped batch into orphans.
            wipe(&*file, gap.clone())?;
        }
        let padding = Header::own(kind::PAD, gap.len() as u32);
        write_header(&*file, gap.start, padding.words(salt, gap.start, &[]))?;
    }
    end_at(&*file, header, found.end)
}

/// Puts an empty segment in the place of one that was lost.
fn replace(
    storage: &dyn Storage,
    name: &str,
    checkpoint: &Checkpoint,
    lost: &Examined,
    exists: bool,
) -> io::Result<Segment> {
    if exists && lost.is_needed() {
        // It held synced records, which an expert may yet get out of it.
        storage.rename(name, &format!("{name}.damaged"))?;
    } else if exists {
        storage.remove(name)?;
    }
    let (file, header) = (
        storage.create(name)?,
        SegmentHeader::new(storage, checkpoint.epoch, checkpoint.identity, lost.number)?,
    );
    file.write_at(0, &header.encode())?;
    end_at(&*file, header, HEADER_BYTES)
}

fn end_at(file: &dyn File, header: SegmentHeader, offset: u32) -> io::Result<Segment> {
    let end = Header::own(kind::END, frame::HEADER_BYTES);
    write_header(file, offset, end.words(header.salt, offset, &[]))?;
    file.resize((offset + frame::HEADER_BYTES).into())?;
    file.sync()?;
    Segment::map(file, header, Purpose::Read)
}

fn write_header(file: &dyn File, offset: u32, words: [u64; 2]) -> io::Result<()> {
    file.write_at(offset.into(), words.map(u64::to_le_bytes).as_flattened())
}

fn wipe(file: &dyn File, range: Range<u32>) -> io::Result<()> {
    let zeros = vec![0; range.len().min(1 << 20)];
    range.clone().step_by(1 << 20).try_for_each(|offset| {
        file.write_at(offset.into(), &zeros[..(range.end - offset).min(1 << 20) as usize])
    })
}

fn write_again(file: &dyn File, range: Range<u32>) -> io::Result<()> {
    let mut buffer = vec![0; range.len().min(1 << 20)];
    for offset in range.clone().step_by(1 << 20) {
        let chunk = &mut buffer[..(range.end - offset).min(1 << 20) as usize];
        file.read_at(offset.into(), chunk)?;
        file.write_at(offset.into(), chunk)?;
    }
    Ok(())
}
