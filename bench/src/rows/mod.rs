//! The rows of `compare`. To add one, write a file with a `ROWS` constant and name it in both lists.

mod attributes;
mod backlog;
mod consuming;
mod delivery;
mod disk;
mod envelope;
mod evicting;
mod footprint;
mod group_commit;
mod latency;
mod process;
mod reopen;
mod server;
mod stores;
mod stream;

use crate::harness::Row;

/// In the order of the report.
const FILES: &[&[Row]] = &[
    process::ROWS,
    disk::ROWS,
    group_commit::ROWS,
    latency::ROWS,
    attributes::ROWS,
    backlog::ROWS,
    reopen::ROWS,
    footprint::ROWS,
    delivery::ROWS,
    evicting::ROWS,
    stream::ROWS,
    envelope::ROWS,
    consuming::ROWS,
    server::ROWS,
    stores::ROWS,
];

pub(crate) fn all() -> impl Iterator<Item = &'static Row> {
    FILES.iter().copied().flatten()
}
