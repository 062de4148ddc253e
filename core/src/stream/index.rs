//! Where each event of a stream lies in the log, in 12 bytes an event.

use std::collections::BTreeMap;
use std::mem;

use crate::log::Position;

const CHUNK_EVENTS: usize = 128;
/// How many chunks are freed at once. That is more than a batch of appends can displace.
const FREED_CHUNKS: usize = 128;

/// One event's record.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) position: Position,
    pub(super) payload_bytes: u32,
}

/// Chunks, so that growing never copies, and replay can take relocated events in any order.
#[derive(Default)]
pub(super) struct Index {
    /// By sequence divided by the size of a chunk.
    chunks: BTreeMap<u64, Box<Chunk>>,
}

struct Chunk {
    /// The running total of the payloads before the chunk, so that no sum need walk more than one.
    bytes_before: u64,
    /// No record is at the default position, which stands for no event.
    positions: [Position; CHUNK_EVENTS],
    payload_bytes: [u32; CHUNK_EVENTS],
}

#[inline]
fn locate(seq: u64) -> (u64, usize) {
    (seq / CHUNK_EVENTS as u64, seq as usize % CHUNK_EVENTS)
}

impl Index {
    /// `bytes_before` is the running total before the event. Replay does not know it, and calls
    /// [`add_up`](Self::add_up) at its end.
    #[inline]
    pub(super) fn set(&mut self, seq: u64, entry: Entry, bytes_before: u64) {
        let (key, offset) = locate(seq);
        let chunk = match self.chunks.last_entry().filter(|last| *last.key() == key) {
            Some(last) => last.into_mut(),
            None => self.chunks.entry(key).or_insert_with(|| Chunk::empty(bytes_before)),
        };
        (chunk.positions[offset], chunk.payload_bytes[offset]) =
            (entry.position, entry.payload_bytes);
    }

    /// Works out the running totals, and returns the last.
    pub(super) fn add_up(&mut self) -> u64 {
        self.chunks.values_mut().fold(0, |bytes_before, chunk| {
            chunk.bytes_before = bytes_before;
            chunk.total_before(CHUNK_EVENTS)
        })
    }

    /// The running total up to and including `seq`. `None` if no chunk lies after that event.
    pub(super) fn total_through(&self, seq: u64) -> Option<u64> {
        let (next_key, offset) = locate(seq + 1);
        let (&key, chunk) = self.chunks.range(next_key..).next()?;
        Some(chunk.total_before(if key == next_key { offset } else { 0 }))
    }

    pub(super) fn position_mut(&mut self, seq: u64) -> Option<&mut Position> {
        let (key, offset) = locate(seq);
        Some(&mut self.chunks.get_mut(&key)?.positions[offset])
    }

    /// The events after `seq`, in order. Only skipped damage leaves holes between them.
    pub(super) fn after(&self, seq: u64) -> impl Iterator<Item = (u64, Entry)> {
        let (first_key, first_offset) = locate(seq + 1);
        self.chunks.range(first_key..).flat_map(move |(&key, chunk)| {
            let offsets = if key == first_key { first_offset } else { 0 }..CHUNK_EVENTS;
            let start = key * CHUNK_EVENTS as u64;
            offsets.filter_map(move |offset| Some((start + offset as u64, chunk.entry(offset)?)))
        })
    }

    /// Lets go of the chunks that hold nothing after `seq`. If those are many, it returns most of them,
    /// for the caller to have freed outside the lock.
    #[inline]
    #[must_use]
    pub(super) fn release_through(&mut self, seq: u64) -> Option<Self> {
        let (kept, _) = locate(seq + 1);
        for _ in 0..FREED_CHUNKS {
            self.chunks.first_entry().filter(|first| *first.key() < kept)?.remove();
        }
        let rest = self.chunks.split_off(&kept);
        Some(Self { chunks: mem::replace(&mut self.chunks, rest) })
    }
}

impl Chunk {
    fn empty(bytes_before: u64) -> Box<Self> {
        let positions = [Position::default(); CHUNK_EVENTS];
        Box::new(Self { bytes_before, positions, payload_bytes: [0; CHUNK_EVENTS] })
    }

    fn total_before(&self, offset: usize) -> u64 {
        #[cfg(test)]
        super::tests::touch(offset);
        self.bytes_before + self.payload_bytes[..offset].iter().copied().map(u64::from).sum::<u64>()
    }

    #[inline]
    fn entry(&self, offset: usize) -> Option<Entry> {
        #[cfg(test)]
        super::tests::touch(1);
        let (position, payload_bytes) = (self.positions[offset], self.payload_bytes[offset]);
        (position != Position::default()).then_some(Entry { position, payload_bytes })
    }
}

#[cfg(test)]
impl Drop for Chunk {
    fn drop(&mut self) {
        super::tests::touch(CHUNK_EVENTS);
    }
}
