//! The checkpoint: which segments make up the log, and how much of them is known to be on disk.

use bytes::{Buf, BufMut};
use twox_hash::XxHash3_64;

use super::position::Position;
use super::segment::is_cold;
use super::segment_header::{SegmentHeader, open_block, seal_block};
use crate::clock::{Boot, Calibration, Millis, Offset};

pub(crate) const FILE_NAME: &str = "leaseq.mark";
const MAGIC: &[u8; 8] = b"leaseqMK";
/// One sector, which power loss keeps or loses whole.
pub(super) const BLOCK_BYTES: usize = 512;
/// Where the tagged fields end, and their checksum starts.
const FIELDS_END: usize = BLOCK_BYTES - 8;
/// The two copies lie in different blocks of the file system.
pub(super) const COPY_STRIDE: u64 = 4096;
/// In format 1, the checkpoint of a backup is this many epochs ahead of its segments.
const FORMAT_1_COPY_EPOCHS: u32 = 10_000;

mod tag {
    pub(super) const END: u8 = 0;
    pub(super) const FINGERPRINT: u8 = 1;
    pub(super) const LAST_SEGMENT: u8 = 2;
    pub(super) const BOOT: u8 = 3;
    pub(super) const OFFSET: u8 = 4;
    pub(super) const EARLIER_OFFSET: u8 = 5;
    pub(super) const KEEP_LIST: u8 = 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    pub(crate) epoch: u32,
    pub(crate) identity: u64,
    /// The oldest segment that counts in whole.
    pub(crate) head: u64,
    /// The serial number of the keep list. A segment before the head, or a cold one, is left over
    /// unless that names it.
    pub(crate) keep_list: Option<u64>,
    /// The end of the gapless prefix that has been synced. A bad record before it is damage.
    pub(crate) synced: Position,
    /// A time that the engine has reached.
    pub(crate) time: Millis,
    pub(crate) calibration: Calibration,
    /// That of the file in which the last open left the checkpoint.
    pub(crate) fingerprint: Option<u64>,
    /// Where a backup ends, until it is first opened.
    pub(crate) last_segment: Option<u64>,
}

impl Checkpoint {
    /// The checkpoint of a log that starts at `head`, of which nothing is known to be synced.
    pub(crate) fn new(identity: u64, epoch: u32, head: u64) -> Self {
        Self {
            epoch,
            identity,
            head,
            keep_list: None,
            synced: Position::start_of(head),
            time: Millis(0),
            calibration: Calibration::default(),
            fingerprint: None,
            last_segment: None,
        }
    }

    /// Whether `header` is left from an earlier use of the file of segment `number`. Power loss can keep a
    /// reused file's new name, and lose its new header.
    pub(crate) fn predates(&self, number: u64, header: &SegmentHeader) -> bool {
        let is_unsynced = Position::start_of(number) >= self.synced && !is_cold(number);
        is_unsynced
            && header.version > 1
            && header.identity == self.identity
            && header.number < self.head
    }

    /// Why the file of segment `number`, which starts with `header`, is no part of this log.
    ///
    /// A backup that is copied over its directory leaves the later segments there. Replayed behind the
    /// backup's, they would give a state that never was. An open syncs all that it finds before it
    /// writes, so only segments of the checkpoint's own epoch can lie past it.
    pub(crate) fn disowns(&self, number: u64, header: &SegmentHeader) -> Option<&'static str> {
        if header.identity != self.identity || header.number != number {
            return Some("it is not a segment of this log");
        }
        if is_cold(number) {
            return None;
        }
        let is_unsynced = Position::start_of(number) >= self.synced;
        let is_of_this_run = |age: u32| age.is_multiple_of(FORMAT_1_COPY_EPOCHS);
        let is_later = self.last_segment.is_some_and(|last| number > last)
            || is_unsynced && !self.epoch.checked_sub(header.epoch).is_some_and(is_of_this_run);
        is_later.then_some("it is newer than the backup that has been copied over its directory")
    }

    /// The contents of a new checkpoint file.
    pub(crate) fn file_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; 2 * COPY_STRIDE as usize];
        for (serial, copy) in (0..).zip(bytes.chunks_mut(COPY_STRIDE as usize)) {
            copy[..BLOCK_BYTES].copy_from_slice(&self.encode(serial));
        }
        bytes
    }

    /// The contents of the checkpoint file of a copy of this log, which ends with `last_segment`.
    pub(crate) fn for_copy(self, last_segment: u64) -> Vec<u8> {
        Self { fingerprint: None, last_segment: Some(last_segment), ..self }.file_bytes()
    }

    pub(super) fn encode(&self, serial: u64) -> [u8; BLOCK_BYTES] {
        let mut block = [0; BLOCK_BYTES];
        let mut rest = &mut block[..FIELDS_END];
        rest.put_slice(&seal_block(MAGIC, |mut fields| {
            fields.put_u32_le(self.epoch);
            for field in [self.identity, serial, self.head, self.synced.0, self.time.0] {
                fields.put_u64_le(field);
            }
        }));
        let mut put = |tag: u8, words: &[u64]| {
            rest.put_slice(&[tag, 8 * words.len() as u8]);
            words.iter().for_each(|&word| rest.put_u64_le(word));
        };
        self.fingerprint.inspect(|&word| put(tag::FINGERPRINT, &[word]));
        self.last_segment.inspect(|&word| put(tag::LAST_SEGMENT, &[word]));
        self.keep_list.inspect(|&word| put(tag::KEEP_LIST, &[word]));
        self.calibration.boot.inspect(|boot| put(tag::BOOT, &[boot.id, boot.origin_ns]));
        self.calibration
            .earlier_offset_ms
            .inspect(|ms| put(tag::EARLIER_OFFSET, &[ms.cast_unsigned()]));
        for offset in self.calibration.offsets() {
            put(tag::OFFSET, &[offset.since.0, offset.ms.cast_unsigned()]);
        }
        let checksum = XxHash3_64::oneshot(&block[..FIELDS_END]);
        block[FIELDS_END..].copy_from_slice(&checksum.to_le_bytes());
        block
    }

    /// Whether the checksum over a block's version holds, and that version.
    pub(super) fn version(block: &[u8; BLOCK_BYTES]) -> Option<(bool, u32)> {
        open_block(MAGIC, block.first_chunk()?).map(|(version, fields)| (fields.is_some(), version))
    }

    /// With its serial number.
    pub(super) fn decode(block: &[u8; BLOCK_BYTES]) -> Option<(u64, Self)> {
        let (version, fields) = open_block(MAGIC, block.first_chunk()?)?;
        let mut fields = fields?;
        let epoch = fields.get_u32_le();
        let [identity, serial, head, synced, time] = [(); 5].map(|()| fields.get_u64_le());
        let (synced, time) = (Position(synced), Millis(time));
        let mut this = Self { head, synced, time, ..Self::new(identity, epoch, 1) };
        if version > 1 {
            let checksum = XxHash3_64::oneshot(&block[..FIELDS_END]).to_le_bytes();
            (block[FIELDS_END..] == checksum)
                .then(|| this.read_tagged(&block[64..FIELDS_END]))??;
        }
        let is_sound = (1..=synced.segment()).contains(&head)
            && synced.segment() <= Position::LAST_SEGMENT
            && this.keep_list.is_none_or(|serial| (1..=Position::LAST_SEGMENT).contains(&serial))
            && serial < u64::MAX / 2;
        is_sound.then_some((serial, this))
    }

    fn read_tagged(&mut self, mut fields: &[u8]) -> Option<()> {
        while let Some(&[tag, bytes]) = fields.split_off(..2).filter(|head| head[0] != tag::END) {
            let mut value = fields.split_off(..usize::from(bytes))?;
            let mut word = || value.try_get_u64_le().ok();
            match tag {
                tag::FINGERPRINT => self.fingerprint = Some(word()?),
                tag::LAST_SEGMENT => self.last_segment = Some(word()?),
                tag::KEEP_LIST => self.keep_list = Some(word()?),
                tag::BOOT => self.calibration.boot = Some(Boot { id: word()?, origin_ns: word()? }),
                tag::OFFSET => {
                    let (since, ms) = (Millis(word()?), word()?.cast_signed());
                    self.calibration.push(Offset { since, ms });
                }
                tag::EARLIER_OFFSET => {
                    self.calibration.earlier_offset_ms = Some(word()?.cast_signed())
                }
                // A later release may add what this one can do without.
                _ => {}
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_checkpoint_reads_back_and_no_changed_byte_does() {
        let (fingerprint, last_segment) = (Some(3), Some(4));
        let mut full = Checkpoint { fingerprint, last_segment, ..Checkpoint::new(1, 2, 1) };
        full.keep_list = Some(8);
        full.calibration.boot = Some(Boot { id: 5, origin_ns: u64::MAX });
        full.calibration.earlier_offset_ms = Some(-6);
        (1..99).for_each(|step| full.calibration.push(Offset { since: Millis(step), ms: -7 }));
        assert_eq!(Checkpoint::decode(&full.encode(9)), Some((9, full)));
        for index in 0..BLOCK_BYTES {
            let mut block = full.encode(9);
            block[index] ^= 3;
            assert_eq!(Checkpoint::decode(&block), None, "byte {index}");
        }
    }
}
