//! The rows of `compare`. To add one, write a file with a `ROWS` constant and name it in both lists.

mod attributes;
mod backlog;
mod bindings;
mod bounded;
mod consuming;
mod delivery;
mod disk;
mod envelope;
mod evicting;
mod flow;
mod footprint;
mod group_commit;
mod latency;
#[cfg(feature = "postgres")]
mod postgres;
mod process;
mod quiet;
mod reopen;
mod seek;
mod server;
mod stores;
mod stream;
mod takeover;

pub(crate) use bounded::NAME as BOUNDED;
pub(crate) use takeover::own;

use crate::harness::Row;

/// In the order of the report.
const FILES: &[&[Row]] = &[
    process::ROWS,
    disk::ROWS,
    group_commit::ROWS,
    latency::ROWS,
    quiet::ROWS,
    attributes::ROWS,
    flow::ROWS,
    backlog::ROWS,
    reopen::ROWS,
    takeover::ROWS,
    footprint::ROWS,
    delivery::ROWS,
    evicting::ROWS,
    stream::ROWS,
    seek::ROWS,
    envelope::ROWS,
    consuming::ROWS,
    server::ROWS,
    bindings::ROWS,
    stores::ROWS,
    #[cfg(feature = "postgres")]
    postgres::ROWS,
];

pub(crate) fn all() -> impl Iterator<Item = &'static Row> {
    FILES.iter().chain(bounded::FILES).copied().flatten()
}

/// Whether `name` is the row's own, or that of a set which it is in.
pub(crate) fn is_named(row: &Row, name: &str) -> bool {
    let mut set = bounded::FILES.iter().copied().flatten();
    row.name == name || (name == BOUNDED && set.any(|member| member.name == row.name))
}
