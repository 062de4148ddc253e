//! Several reads in one call of a store.

use std::ops::Range;

use super::port::{Bodies, Document, DocumentStore, Index, Tally};
use crate::error::Result;

/// The arguments of one [`scan`](DocumentStore::scan).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scan {
    /// What `range` is a range of.
    pub index: Index,
    /// Where to look.
    pub range: Range<String>,
    /// The most documents to return.
    pub limit: usize,
    /// Whether to fetch bodies.
    pub bodies: Bodies,
}

/// What one [`read`](DocumentStore::read) asks for. Any list may be empty, but not all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    /// For a [`get`](DocumentStore::get).
    pub keys: Vec<String>,
    /// Up to 10,000.
    pub scans: Vec<Scan>,
    /// The ranges of up to 10,000 [tallies](DocumentStore::tally).
    pub tallies: Vec<Range<String>>,
}

/// What a [`read`](DocumentStore::read) has found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answers {
    /// Those that exist among the keys, in any order.
    pub documents: Vec<Document>,
    /// One list for each scan.
    pub scans: Vec<Vec<Document>>,
    /// One for each range.
    pub tallies: Vec<Tally>,
}

impl Reads {
    pub(super) fn one_by_one(&self, store: &(impl DocumentStore + ?Sized)) -> Result<Answers> {
        let scan =
            |it: &Scan| store.scan(it.index, &it.range.start..&it.range.end, it.limit, it.bodies);
        let tally = |range: &Range<String>| store.tally(&range.start..&range.end);
        Ok(Answers {
            documents: if self.keys.is_empty() { Vec::new() } else { store.get(&self.keys)? },
            scans: self.scans.iter().map(scan).collect::<Result<_>>()?,
            tallies: self.tallies.iter().map(tally).collect::<Result<_>>()?,
        })
    }
}
