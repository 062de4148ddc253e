//! The delivery queue's eviction rule, done with a scan.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use bytes::Bytes;

pub(crate) struct Entry {
    pub(crate) is_ephemeral: bool,
    pub(crate) key: Option<usize>,
    pub(crate) bytes: Bytes,
}

/// A table counts each key's records, so one scan finds the victim, and stops there. The keys are
/// small numbers, which spares it the hashing that leaseq does.
pub(crate) struct Scanned {
    capacity: usize,
    entries: VecDeque<Entry>,
    counts: Vec<u32>,
    superseded: usize,
}

impl Scanned {
    pub(crate) fn new(capacity: usize, keys: usize) -> Self {
        Self { capacity, entries: VecDeque::new(), counts: vec![0; keys], superseded: 0 }
    }

    /// Returns the payload that was evicted, if any was.
    pub(crate) fn enqueue(&mut self, entry: Entry) -> Result<Option<Bytes>> {
        if let Some(key) = entry.key {
            self.superseded += usize::from(self.counts[key] > 0);
            self.counts[key] += 1;
        }
        let evicted = (self.entries.len() == self.capacity).then(|| self.evict()).transpose()?;
        self.entries.push_back(entry);
        Ok(evicted)
    }

    fn evict(&mut self) -> Result<Bytes> {
        let mut entries = self.entries.iter();
        let index = match self.superseded {
            0 => entries.position(|entry| entry.is_ephemeral),
            _ => entries.position(|entry| entry.key.is_some_and(|key| self.counts[key] > 1)),
        };
        let victim = index.and_then(|index| self.entries.remove(index)).context("no victim")?;
        if let Some(key) = victim.key {
            self.counts[key] -= 1;
            self.superseded -= usize::from(self.counts[key] > 0);
        }
        Ok(victim.bytes)
    }
}
