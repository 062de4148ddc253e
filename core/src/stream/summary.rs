//! A stream's records in words, for `inspect`.

use super::record::{StoredEvent, StreamRecord, decode};
use crate::log::{Record, Summary, preview};

/// `None` if the record is not a stream's.
pub(crate) fn summarize(record: &Record<'_>) -> Option<Summary> {
    Some(match decode(record)? {
        StreamRecord::Event(StoredEvent { id, payload, .. }) => {
            ("event", format!("seq {}, {}", id.seq, preview(payload)))
        }
        StreamRecord::Declared { .. } => ("declared", "stream".to_owned()),
        StreamRecord::Dropped => ("dropped", "stream".to_owned()),
        StreamRecord::Trimmed { id, .. } => ("trimmed", format!("through seq {}", id.seq)),
        StreamRecord::Committed { name, id, .. } => {
            ("committed", format!("{name:?} at seq {}", id.seq))
        }
        StreamRecord::Forgotten { name } => ("forgotten", format!("{name:?}")),
        StreamRecord::ReliedOn { seq } => ("relied on", format!("seq {seq}")),
    })
}

/// The name that the record declares, if it declares a stream.
pub(crate) fn declared_name(record: &Record<'_>) -> Option<String> {
    let StreamRecord::Declared { name, .. } = decode(record)? else { return None };
    Some(name.to_owned())
}
