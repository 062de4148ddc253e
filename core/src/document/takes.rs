//! What a receive asks of a store in one call, and its answer.

use std::ops::Range;

use super::port::{Bodies, Document, DocumentStore, Index};
use crate::error::Result;

/// How much [`take_unless_due`](DocumentStore::take_unless_due) may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Most {
    /// With 0 it takes nothing.
    pub documents: usize,
    /// The heads and bodies before the last document have fewer bytes than this, unless calls race. The first is always
    /// taken, and a store may stop early.
    pub bytes: Option<usize>,
}

/// The timers that [`take_unless_due`](DocumentStore::take_unless_due) looks at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timers<'a> {
    /// A range of [`Index::Timer`].
    pub due: Range<&'a str>,
    /// The range that follows it.
    pub later: Range<&'a str>,
    /// How many of those that are due to return.
    pub limit: usize,
}

/// What [`take_unless_due`](DocumentStore::take_unless_due) has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Taken {
    /// The answer of a `take`. It may be empty.
    Documents(Vec<Document>),
    /// Nothing was taken. These are the first documents whose timers are due, in their order and without bodies.
    Due(Vec<Document>),
    /// The range is empty, even of documents that other calls are changing. This is the first of the later timers, as
    /// it was after that was seen.
    Empty(Option<String>),
}

impl Most {
    /// How many of the first documents in a range of orders it allows. Only a tally tells the size of bodies without
    /// fetching them, so this halves the count until its tally fits.
    pub(super) fn count_in(
        self,
        store: &(impl DocumentStore + ?Sized),
        range: Range<&str>,
    ) -> Result<usize> {
        let Some(bytes) = self.bytes.filter(|_| self.documents > 1) else {
            return Ok(self.documents);
        };
        let mut first = store.scan(Index::Order, range.clone(), self.documents, Bodies::Without)?;
        while let [before @ .., last] = &first[..]
            && let Some(end) = last.stamp.order.as_deref().filter(|_| !before.is_empty())
        {
            let head_bytes: usize = before.iter().map(|document| document.head.len()).sum();
            if store.tally(range.start..end)?.body_bytes + (head_bytes as u64) < bytes as u64 {
                break;
            }
            first.truncate(first.len().div_ceil(2));
        }
        Ok(first.len().max(1))
    }
}
