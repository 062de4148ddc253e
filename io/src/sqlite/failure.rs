//! What a failed call on the driver means for its caller.

use std::fmt::Display;

use leaseq::{Error, ErrorKind};
use rusqlite::ErrorCode::*;
use rusqlite::ffi::SQLITE_IOERR_SHMSIZE;

/// Unlike the engine, SQLite keeps no reserve: a receive, an ack and a purge all add to its log.
const WHEN_FULL: &str = "; free some disk space, which SQLite needs even to receive or acknowledge";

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
        Some(DiskFull) => (ErrorKind::Full, WHEN_FULL),
        // The `-shm` file cannot grow, which is how an open meets a full disk.
        _ if error
            .sqlite_error()
            .is_some_and(|it| it.extended_code.get() == SQLITE_IOERR_SHMSIZE) =>
        {
            (ErrorKind::Full, WHEN_FULL)
        }
        // SQLite's own text names no cause, only the path again.
        Some(CannotOpen) => {
            let cause =
                "this user may not open it, its -wal or its -shm, or too many files are open";
            return Error::new(ErrorKind::Io, format!("cannot {action}: {cause}"));
        }
        Some(ReadOnly) => (
            ErrorKind::Io,
            "; this user must be able to write its directory, its -wal and its -shm",
        ),
        Some(NotADatabase) => (ErrorKind::Invalid, "; check the path"),
        Some(TooBig) => (ErrorKind::TooLarge, ""),
        // A table is gone, or a row is missing or holds the wrong type.
        Some(DatabaseCorrupt | Unknown) | None => {
            (ErrorKind::Damaged, "; restore it from a backup")
        }
        Some(_) => (ErrorKind::Io, ""),
    };
    leaseq::internal::from_database(Error::new(kind, format!("cannot {action}: {error}{advice}")))
}

#[cfg(test)]
mod tests {
    use rusqlite::ffi;

    use super::*;

    #[test]
    fn a_full_disk_is_full_at_the_open_too_and_draining_is_not_advised() {
        for code in [ffi::SQLITE_FULL, SQLITE_IOERR_SHMSIZE] {
            let error =
                explain("open", &rusqlite::Error::SqliteFailure(ffi::Error::new(code), None));
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Full);
            assert!(text.contains("free some disk space") && !text.contains("drain"), "{text}");
        }
    }
}
