//! What a failed call on the driver means for its caller.

use std::fmt::Display;

use leaseq::{Error, ErrorKind};
use rusqlite::ErrorCode::*;

/// Whether another connection is in the way. The statement has then changed nothing.
pub(super) fn is_busy(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed)
    )
}

/// `action` completes "cannot ...".
pub(super) fn explain(action: impl Display, error: &rusqlite::Error) -> Error {
    let (kind, advice) = match error.sqlite_error_code() {
        _ if is_busy(error) => {
            (ErrorKind::Unavailable, "; try again when the other writer is done")
        }
        _ if matches!(error, rusqlite::Error::NulError(_)) => {
            (ErrorKind::Invalid, "; check the path")
        }
        Some(DiskFull) => (ErrorKind::Full, "; free some disk space, or let the queues drain"),
        Some(NotADatabase) => (ErrorKind::Invalid, "; check the path"),
        Some(TooBig) => (ErrorKind::TooLarge, ""),
        // A table is gone, or a row is missing or holds the wrong type.
        Some(DatabaseCorrupt | Unknown) | None => {
            (ErrorKind::Damaged, "; restore it from a backup")
        }
        Some(_) => (ErrorKind::Io, ""),
    };
    Error::new(kind, format!("cannot {action}: {error}{advice}"))
}
