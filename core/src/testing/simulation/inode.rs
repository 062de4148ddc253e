//! A simulated file: what the page cache holds, and what the medium does.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use memmap2::MmapOptions;

use super::coverage::{Coverage, Kind};
use crate::storage::{Mapping, Purpose};

const SECTOR: usize = 512;
pub(super) const WHOLE: Range<usize> = 0..usize::MAX;

#[derive(Default)]
pub(super) struct Inode {
    /// Whether it is a deleted segment that waits to be reused.
    pub(super) is_pooled: bool,
    cached: Vec<u8>,
    /// Where the engine appends. It is newer than `cached` until that is refreshed.
    mapping: Option<Mapping>,
    durable: Vec<u8>,
    /// Sectors whose sync failed. As Linux does, the cache keeps them and calls them clean.
    forgotten: BTreeSet<usize>,
}

impl Inode {
    pub(super) fn holding(bytes: Vec<u8>) -> Self {
        Self { cached: bytes.clone(), durable: bytes, ..Self::default() }
    }

    pub(super) fn size(&self) -> usize {
        self.cached.len()
    }

    /// As much of `range` as the file has.
    pub(super) fn read(&mut self, range: Range<usize>) -> &[u8] {
        let range = range.start.min(self.size())..range.end.min(self.size());
        if let Some(mapping) = &self.mapping {
            // SAFETY: the one thread of the simulation is here, and not writing a record.
            self.cached[range.clone()].copy_from_slice(unsafe { mapping.bytes(range.clone()) });
        }
        &self.cached[range]
    }

    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        self.resize(self.size().max(range.end));
        self.cached[range.clone()].copy_from_slice(bytes);
        if let Some(mapping) = &self.mapping {
            // SAFETY: the engine writes to a mapped file only its label, which no record covers.
            unsafe { mapping.bytes_mut(range.clone()) }.copy_from_slice(bytes);
        }
        self.sectors(range).for_each(|sector| _ = self.forgotten.remove(&sector));
    }

    pub(super) fn resize(&mut self, size: usize) {
        assert!(self.mapping.is_none() || size <= self.size(), "a mapped file has grown");
        set_size(&mut self.cached, size);
    }

    /// A mapping for reading is a copy, since the engine maps a file again after it has written to it.
    pub(super) fn map(&mut self, purpose: Purpose) -> io::Result<Arc<Mapping>> {
        let mut memory = MmapOptions::new().len(self.size()).populate().map_anon()?;
        memory.copy_from_slice(self.read(WHOLE));
        let mapping = Arc::new(Mapping::new(memory.into()));
        if purpose != Purpose::Read {
            self.mapping = Some(mapping.alias());
        }
        Ok(mapping)
    }

    /// Later stores to the mapping no longer reach the file.
    pub(super) fn unmap(&mut self) {
        self.read(WHOLE);
        self.mapping = None;
    }

    pub(super) fn sync(&mut self, range: Range<usize>) {
        set_size(&mut self.durable, self.cached.len());
        self.dirty(range).into_iter().for_each(|sector| self.store(sector, 0..SECTOR));
    }

    pub(super) fn fail_sync(&mut self, range: Range<usize>, rng: &mut Rng) {
        for sector in self.dirty(range) {
            if rng.bool() {
                self.store(sector, 0..SECTOR)
            } else {
                _ = self.forgotten.insert(sector)
            }
        }
    }

    /// Stores some sectors unasked, so that a later power cut finds them neither old nor new.
    pub(super) fn write_back(&mut self, rng: &mut Rng) {
        if rng.bool() {
            set_size(&mut self.durable, self.cached.len());
        }
        let sectors = self.dirty(WHOLE).into_iter().filter(|_| rng.bool());
        sectors.for_each(|sector| self.store(sector, 0..SECTOR));
    }

    /// What a power cut leaves, if each unsynced change has this chance to be kept.
    pub(super) fn wreck(&mut self, chance: f64, rng: &mut Rng, coverage: &mut Coverage) -> Self {
        if rng.f64() < chance {
            set_size(&mut self.durable, self.cached.len());
        } else if self.durable.len() != self.size() {
            coverage.count(Kind::LostSize);
        }
        for sector in self.dirty(0..self.durable.len()) {
            if rng.f64() < chance {
                self.store(sector, 0..SECTOR);
            } else if rng.u8(..3) == 0 {
                let tear = rng.usize(1..SECTOR);
                self.store(sector, if rng.bool() { 0..tear } else { tear..SECTOR });
                coverage.count(Kind::TornSector);
            } else {
                coverage.count(Kind::LostSector);
            }
        }
        Self::holding(self.durable.clone())
    }

    fn sectors(&self, range: Range<usize>) -> Range<usize> {
        range.start / SECTOR..range.end.min(self.size()).div_ceil(SECTOR)
    }

    fn dirty(&mut self, range: Range<usize>) -> Vec<usize> {
        let sectors = self.sectors(range);
        let is_dirty = |&sector: &usize| {
            let bytes = sector * SECTOR..((sector + 1) * SECTOR).min(self.size());
            self.read(bytes.clone());
            !self.forgotten.contains(&sector)
                && self.durable.get(bytes.clone()) != Some(&self.cached[bytes])
        };
        sectors.filter(is_dirty).collect()
    }

    fn store(&mut self, sector: usize, part: Range<usize>) {
        let end = (sector * SECTOR + part.end).min(self.size()).min(self.durable.len());
        let range = (sector * SECTOR + part.start).min(end)..end;
        self.durable[range.clone()].copy_from_slice(&self.cached[range]);
    }
}

/// As `Vec::resize` with zeros, which under debug assertions or a fuzzer goes a byte at a time.
fn set_size(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.extend_from_slice(&vec![0; size - bytes.len()]);
}
