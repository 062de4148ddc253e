//! What counts outside the log's sequence: kept segments, cold ones, and the list that names them.
//!
//! Only one thread at a time writes a cold segment or cuts the log.

mod cold;
mod keeper;

pub(crate) use cold::ColdWriter;
pub(crate) use keeper::{Keeper, Listed};
