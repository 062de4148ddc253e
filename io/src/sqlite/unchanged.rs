//! The document store for commands that only look.
//!
//! Counting a queue applies its due timers, which is a write. Here it goes to memory (`Snapshot::writer`).

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use leaseq::document::{Bodies, Change, Document, DocumentStore, Index, Stamp, Tally};
use leaseq::internal::{Mutex, within};
use leaseq::{Error, ErrorKind, Result};

use super::snapshot::{Sharing, Snapshot};
use super::store::{BUSY_TIMEOUT, check_format};
use super::{documents, failure, file};

pub(crate) struct UnchangedStore {
    path: PathBuf,
    /// With the state of the files when it began.
    snapshot: Mutex<Option<(Snapshot, Sharing)>>,
}

impl UnchangedStore {
    /// Reads nothing yet.
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let real = file::absolute(path).and_then(|it| fs::canonicalize(it).map_err(file::explain));
        let real = real.map_err(|error| within(format_args!("cannot open {path:?}"), error))?;
        Ok(Self { path: real, snapshot: Mutex::new(None) })
    }

    /// True if the file is a database without the store's tables.
    pub(crate) fn lacks_tables(&self) -> bool {
        let sharing = Sharing::of(&self.path);
        matches!(Snapshot::begin(&self.path, sharing), Ok((_, None)))
            && Sharing::of(&self.path) == sharing
    }

    /// Runs `call` on the snapshot. One that holds no lock may be torn by a writer that came later, so
    /// its answer counts only if the files are as they were. Otherwise a new snapshot is asked.
    fn ask<T>(&self, call: impl Fn(&mut Snapshot) -> rusqlite::Result<T>) -> Result<T> {
        let (mut held, start) = (self.snapshot.lock(), Instant::now());
        while start.elapsed() < BUSY_TIMEOUT {
            let sharing = held.as_ref().map_or_else(|| Sharing::of(&self.path), |it| it.1);
            let snapshot = held.take().map_or_else(|| self.begin(sharing), |it| Ok(it.0));
            let answer = snapshot.and_then(|mut snapshot| {
                let answer = call(&mut snapshot).map_err(|error| self.explain(&error))?;
                Ok((snapshot, answer))
            });
            let is_current = Sharing::of(&self.path) == sharing;
            match answer {
                Ok((snapshot, answer)) if is_current || sharing == Sharing::Open => {
                    *held = Some((snapshot, sharing));
                    return Ok(answer);
                }
                Err(error) if is_current => return Err(error),
                _ => {}
            }
        }
        let text = format!("the SQLite database {:?} kept changing as it was read", self.path);
        Err(Error::new(ErrorKind::Unavailable, text))
    }

    fn begin(&self, sharing: Sharing) -> Result<Snapshot> {
        let (snapshot, format) =
            Snapshot::begin(&self.path, sharing).map_err(|error| self.explain(&error))?;
        let no_tables = || Error::new(ErrorKind::Invalid, "it holds no leaseq data");
        let checked = format.ok_or_else(no_tables).and_then(check_format);
        let place = format!("cannot read the SQLite database {:?}", self.path);
        checked.map(|()| snapshot).map_err(|error| within(place, error))
    }

    fn explain(&self, error: &rusqlite::Error) -> Error {
        failure::explain(format_args!("read the SQLite database {:?}", self.path), error)
    }
}

impl DocumentStore for UnchangedStore {
    fn next_numbers(&self, count: usize) -> Result<Vec<u64>> {
        self.ask(|it| documents::next_numbers(it.writer()?, count))
    }

    fn get(&self, keys: &[String]) -> Result<Vec<Document>> {
        self.ask(|it| documents::get(it.reader(), keys))
    }

    fn scan(
        &self,
        index: Index,
        range: Range<&str>,
        limit: usize,
        bodies: Bodies,
    ) -> Result<Vec<Document>> {
        self.ask(|it| documents::scan(it.reader(), index, range.clone(), limit, bodies))
    }

    fn tally(&self, range: Range<&str>) -> Result<Tally> {
        self.ask(|it| documents::tally(it.reader(), range.clone()))
    }

    fn take(&self, range: Range<&str>, limit: usize, stamp: &Stamp) -> Result<Vec<Document>> {
        self.ask(|it| documents::take(it.writer()?, range.clone(), limit, stamp))
    }

    fn write(&self, changes: &[Change]) -> Result<bool> {
        self.ask(|it| documents::write_in_savepoint(it.writer()?, changes))
    }
}
