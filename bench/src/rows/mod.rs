//! The rows of `compare`. To add one, write a file with a `ROWS` constant and name it in both lists.

mod disk;
mod process;

use crate::harness::Row;

/// In the order of the report.
const FILES: &[&[Row]] = &[process::ROWS, disk::ROWS];

pub(crate) fn all() -> impl Iterator<Item = &'static Row> {
    FILES.iter().copied().flatten()
}
