//! Opening a directory. Everything is read first, and nothing is changed until all of it is accepted.

mod epoch;
mod kept;
mod open;
mod repair;
mod report;
mod scan;

pub(crate) use open::{Recovered, Recovery};
pub use report::{OpenReport, Skipped};
pub(crate) use scan::{IsWellFormed, Scan};
