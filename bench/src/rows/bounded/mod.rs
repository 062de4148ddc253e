//! The rows that show whether any pause, memory or disk use grows with what an engine holds.

mod cold;
mod idle;
mod pauses;
mod server_loop;
mod space;
mod states;
mod waking;

use crate::harness::Row;

/// Selects all of these rows.
pub(crate) const NAME: &str = "bounded";

/// In the order of the report.
pub(super) const FILES: &[&[Row]] = &[
    pauses::ROWS,
    server_loop::ROWS,
    waking::ROWS,
    idle::ROWS,
    states::ROWS,
    cold::ROWS,
    space::ROWS,
];

/// The goal for the processor time of one hold of a lock, an executor or the server's loop, in seconds.
const LONGEST_HOLD: f64 = 0.002;
