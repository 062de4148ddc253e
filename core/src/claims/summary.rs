//! The claims' records in words, for `inspect`.

use super::record::{Fact, decode};
use crate::log::{Record, Summary};

/// `None` if the record is not about claims.
pub(crate) fn summarize(record: &Record<'_>) -> Option<Summary> {
    Some(match decode(record)? {
        Fact::Claimed { key, time, .. } => ("claimed", format!("{key:?} at {}", time.0)),
        Fact::Pruned { before } => ("pruned", format!("before {}", before.0)),
    })
}
