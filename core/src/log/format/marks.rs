//! What the writers of a segment say of their records, so that reclaiming need not read them all.
//!
//! A writer marks a record before it publishes it. So the marks of a segment that is wholly published
//! cover every record in it. They are in memory only.

use std::array::from_fn;
use std::ops::Range;

use crate::sync::shim::Ordering::{Relaxed, SeqCst};
use crate::sync::shim::{AtomicU32, AtomicU64, MODEL, tracks_pins};

/// A power of two.
const SUBJECTS: usize = if MODEL { 1 } else { 32 };
const RECORDS: usize = if MODEL { 1 } else { 32 };
/// A range's end is rounded up to this, so that few records have to raise it.
const KEY_STEP: u64 = if MODEL { 1 } else { 64 };
const NO_SUBJECT: u64 = u64::MAX;

/// When a record is needed.
pub(crate) enum Mark {
    Never,
    /// At most while one of these keys of its subject is alive.
    Keys(Range<u64>),
    /// Only reading it can tell.
    Read,
}

/// The `Relaxed` loads only spare a write that would change nothing: each field moves one way. What a writer
/// has seen there, whoever sees its record published sees too.
pub(crate) struct Marks {
    /// A hash table of the subjects that have a record here.
    subjects: [Subject; SUBJECTS],
    /// Those of the records to be read. Zero until the writer has stored it.
    offsets: [AtomicU32; RECORDS],
    /// How many of `offsets` are taken. Past their number the marks have overflowed, and say nothing.
    count: AtomicU32,
}

struct Subject {
    number: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

impl Marks {
    /// The marks of a segment that another run has written have overflowed from the start.
    pub(crate) fn new(is_empty: bool) -> Self {
        let subject = |_| {
            let [number, start, end] = [NO_SUBJECT, u64::MAX, 0].map(AtomicU64::new);
            Subject { number, start, end }
        };
        let count = AtomicU32::new(if is_empty && tracks_pins() { 0 } else { RECORDS as u32 + 1 });
        Self { subjects: from_fn(subject), offsets: from_fn(|_| AtomicU32::new(0)), count }
    }

    #[inline(always)]
    pub(crate) fn add(&self, number: u32, mark: Mark, offset: u32) {
        if !tracks_pins() {
            return;
        }
        let subject = &self.subjects[number as usize & (SUBJECTS - 1)];
        let is_known = || subject.number.load(Relaxed) == u64::from(number);
        let is_covered = match &mark {
            Mark::Never => is_known(),
            Mark::Keys(keys) => is_known() && subject.covers(keys),
            Mark::Read => false,
        };
        if !is_covered && self.count.load(Relaxed) as usize <= RECORDS {
            self.widen(number, mark, offset);
        }
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.count.load(SeqCst) as usize > RECORDS
    }

    /// Each subject that has a record here, and a range that has all its marked keys. That may be empty.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = (u32, Range<u64>)> {
        self.subjects.iter().filter_map(|Subject { number, start, end }| {
            Some((number.load(SeqCst).try_into().ok()?, start.load(SeqCst)..end.load(SeqCst)))
        })
    }

    /// Where the records are that only reading can tell of.
    pub(crate) fn offsets(&self) -> impl Iterator<Item = u32> {
        self.offsets.iter().map(|offset| offset.load(SeqCst)).filter(|&offset| offset != 0)
    }

    #[inline(never)]
    fn widen(&self, number: u32, mark: Mark, offset: u32) {
        let mut places =
            (0..SUBJECTS).map(|step| &self.subjects[(number as usize + step) & (SUBJECTS - 1)]);
        let Some(subject) = places.find(|subject| subject.takes(number.into())) else {
            self.count.fetch_max(RECORDS as u32 + 1, SeqCst);
            return;
        };
        match mark {
            Mark::Keys(keys) if !subject.covers(&keys) => {
                subject.start.fetch_min(keys.start, SeqCst);
                subject.end.fetch_max(keys.end.next_multiple_of(KEY_STEP), SeqCst);
            }
            Mark::Never | Mark::Keys(_) => {}
            Mark::Read => {
                let index = self.count.fetch_add(1, SeqCst) as usize;
                self.offsets.get(index).inspect(|place| place.store(offset, SeqCst));
            }
        }
    }
}

impl Subject {
    #[inline(always)]
    fn covers(&self, keys: &Range<u64>) -> bool {
        self.start.load(Relaxed) <= keys.start && keys.end <= self.end.load(Relaxed)
    }

    /// Whether this is the place of `number`, which it becomes if it was free.
    fn takes(&self, number: u64) -> bool {
        match self.number.load(Relaxed) {
            NO_SUBJECT => {
                let swapped = self.number.compare_exchange(NO_SUBJECT, number, SeqCst, SeqCst);
                swapped.is_ok() || swapped == Err(number)
            }
            owner => owner == number,
        }
    }
}
