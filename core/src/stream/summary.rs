//! A stream's records in words, for `inspect`.

use super::record::{Fact, decode};
use crate::log::{Record, Summary, preview};

/// `None` if the record is not a stream's.
pub(crate) fn summarize(record: &Record<'_>) -> Option<Summary> {
    Some(match decode(record)? {
        Fact::Event { mark, payload, .. } => {
            ("event", format!("seq {}, {}", mark.seq, preview(payload)))
        }
        Fact::Declared { .. } => ("declared", "stream".to_owned()),
        Fact::Dropped => ("dropped", "stream".to_owned()),
        Fact::Trimmed(mark) => ("trimmed", format!("through seq {}", mark.seq)),
        Fact::Committed { name, mark, .. } => {
            ("committed", format!("{name:?} at seq {}", mark.seq))
        }
        Fact::Forgotten { name } => ("forgotten", format!("{name:?}")),
    })
}

/// The name that the record declares, if it declares a stream.
pub(crate) fn declared_name(record: &Record<'_>) -> Option<String> {
    let Fact::Declared { name, .. } = decode(record)? else { return None };
    Some(name.to_owned())
}
