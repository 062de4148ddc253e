//! Checking every record.

use std::path::Path;

use super::progress::{Progress, Stage};
use crate::engine::is_well_formed;
use crate::error::Result;
use crate::log::{Record, Skipped, Source};

/// What [`verify`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// How many segment files the log has.
    pub segments: u64,
    /// How many records are sound.
    pub records: u64,
    /// The size of the segment files.
    pub bytes: u64,
    /// Roughly how much a crash left unfinished. That is no damage: the next open cuts it.
    pub torn_bytes: u64,
    /// All damage, by file and offset. If there is none, the directory opens.
    pub damage: Vec<Skipped>,
}

/// Checks every record in `directory`. Damage is no error: it is listed in the result.
///
/// # Errors
/// [`Locked`](crate::ErrorKind::Locked) if an engine has the directory open,
/// [`Invalid`](crate::ErrorKind::Invalid) if it holds no log, and
/// [`NewerFormat`](crate::ErrorKind::NewerFormat).
pub fn verify(directory: impl AsRef<Path>, progress: impl FnMut(Progress)) -> Result<Verified> {
    check(&Source::lock(directory.as_ref())?, progress, |_| {})
}

/// Shows `each` the sound records, with the members of a batch in its place.
pub(super) fn check(
    source: &Source,
    mut progress: impl FnMut(Progress),
    mut each: impl FnMut(&Record<'_>),
) -> Result<Verified> {
    let (bytes, mut records) = (source.total_bytes(), 0);
    let mut done = Progress::start(Stage::Checking, bytes);
    progress(done);
    let report = source.scan(is_well_formed, |scan| {
        let mut number = 0;
        for record in scan {
            number = record.position().segment();
            records += record.parts().inspect(&mut each).count() as u64;
        }
        if let Some(&size) = source.segments().get(&number) {
            progress(done.advance(size));
        }
    })?;
    progress(done.advance(bytes));
    let segments = source.segments().len() as u64;
    Ok(Verified { segments, records, bytes, torn_bytes: report.torn_bytes, damage: report.skipped })
}
