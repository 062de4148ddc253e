//! The store that keeps nothing past its process.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::port::{Bodies, Change, Document, DocumentStore, Index, Stamp, Tally};
use super::table::Table;
use crate::error::Result;
use crate::sync::locks::Mutex;

/// A [`DocumentStore`] in memory, for tests. Clones share their documents, as processes share a
/// database. No call fails.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Table>>);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn of(table: Table) -> Self {
        Self(Arc::new(Mutex::new(table)))
    }
}

impl DocumentStore for MemoryStore {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        Ok(self.0.lock().next_numbers(count))
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        Ok(self.0.lock().get(keys))
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        Ok(self.0.lock().scan(index, range, limit, bodies))
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        Ok(self.0.lock().tally(range))
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        let mut table = self.0.lock();
        let (taken, changes) = table.plan_take(range, limit, stamp);
        changes.into_iter().for_each(|change| table.apply(change));
        Ok(taken)
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        let mut table = self.0.lock();
        let is_allowed = table.allows(changes);
        if is_allowed {
            changes.iter().for_each(|change| table.apply(change.clone()));
        }
        Ok(is_allowed)
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
