//! What the driver's errors mean to a caller.

use std::time::Duration;

use leaseq::{Error, ErrorKind};
use mongodb::error::{ErrorKind as Driver, WriteFailure};

use crate::url::StoreUrl;

pub(super) type DriverError = mongodb::error::Error;
pub(super) type DriverResult<T> = mongodb::error::Result<T>;

// The server's error codes.
pub(super) const DUPLICATE_KEY: i32 = 11000;
pub(super) const NO_SUCH_TRANSACTION: i32 = 251;
/// WriteConflict and LockTimeout.
pub(super) const CONFLICTS: [i32; 2] = [112, 24];
/// Unauthorized and AuthenticationFailed.
const REFUSALS: [i32; 2] = [13, 18];
const TRANSACTION_TOO_LARGE: i32 = 388;
const OUT_OF_DISK_SPACE: i32 = 14031;
/// The network has failed between servers, or a time limit has passed.
const DELAYS: [i32; 9] = [6, 7, 50, 64, 89, 202, 262, 290, 9001];
/// The server is no longer the primary, is not yet ready as one, or is shutting down.
const ELECTIONS: [i32; 10] = [91, 134, 187, 189, 10058, 10107, 11600, 11602, 13435, 13436];
/// A cursor, a call or a transaction was ended under us, or the server is overloaded.
const INTERRUPTIONS: [i32; 9] = [24, 43, 112, 175, 237, 251, 365, 462, 11601];

/// Raises one of our own errors among the driver's.
pub(super) fn raise(kind: ErrorKind, text: impl Into<String>) -> DriverError {
    DriverError::custom(Error::new(kind, text))
}

/// For a read that follows a change in the same call. Its error may say that nothing was sent, which is
/// not true of the call, so it is wrapped in one for which `leaves_doubt` holds.
pub(super) fn after_a_change(error: DriverError) -> DriverError {
    if leaves_doubt(&error) { error } else { raise(kind(&error), error.kind.to_string()) }
}

/// `action` completes "cannot ...".
pub(super) fn from_driver(action: &str, url: &StoreUrl, error: &DriverError) -> Error {
    let (kind, cause) = match error.get_custom::<Error>() {
        Some(own) => (own.kind(), own.to_string()),
        // The whole error would quote the server's reply.
        None => (kind(error), error.kind.to_string()),
    };
    let advice = match *error.kind {
        Driver::Authentication { .. } if kind == ErrorKind::Invalid => {
            "; check the user, the password and authSource"
        }
        Driver::ServerSelection { .. } if kind == ErrorKind::Invalid => "; check tlsCAFile",
        _ if kind == ErrorKind::Unavailable => "; try again later",
        _ => "",
    };
    leaseq::internal::from_database(Error::new(
        kind,
        format!("cannot {action} {url}: {cause}{advice}"),
    ))
}

pub(super) fn timed_out(action: &str, url: &StoreUrl, limit: Duration) -> Error {
    let text = format!("cannot {action} {url}: no answer in {limit:?}; try again later");
    Error::new(ErrorKind::Unavailable, text)
}

/// Whether a change may have been applied. After a retry the driver reports the attempt that was sent.
pub(super) fn leaves_doubt(error: &DriverError) -> bool {
    let was_refused = code(error).is_some_and(|code| REFUSALS.contains(&code));
    let was_never_sent =
        matches!(*error.kind, Driver::ServerSelection { .. } | Driver::Authentication { .. });
    !(was_never_sent || was_refused || error.contains_label(NOT_COMMITTED))
}

/// The driver's label for a transaction that is known to have changed nothing.
pub(super) const NOT_COMMITTED: &str = mongodb::error::TRANSIENT_TRANSACTION_ERROR;

pub(super) fn code(error: &DriverError) -> Option<i32> {
    match &*error.kind {
        Driver::Command(error) => Some(error.code),
        Driver::Write(WriteFailure::WriteError(error)) => Some(error.code),
        Driver::Write(WriteFailure::WriteConcernError(error)) => Some(error.code),
        _ => None,
    }
}

fn kind(error: &DriverError) -> ErrorKind {
    match &*error.kind {
        Driver::ServerSelection { message, .. } if trusts_no_server(message) => ErrorKind::Invalid,
        Driver::Io(_)
        | Driver::ConnectionPoolCleared { .. }
        | Driver::ServerSelection { .. }
        | Driver::DnsResolve { .. }
        | Driver::Write(WriteFailure::WriteConcernError(_)) => ErrorKind::Unavailable,
        // A server that shuts down in the middle of a login fails that too.
        Driver::Authentication { .. } => {
            let cause = std::error::Error::source(error)
                .and_then(|it| it.downcast_ref::<Box<DriverError>>());
            match cause.map(|cause| kind(cause)) {
                Some(ErrorKind::Unavailable) => ErrorKind::Unavailable,
                _ => ErrorKind::Invalid,
            }
        }
        Driver::InvalidArgument { .. } | Driver::InvalidTlsConfig { .. } => ErrorKind::Invalid,
        Driver::IncompatibleServer { .. } | Driver::SessionsNotSupported => ErrorKind::Unsupported,
        _ => code(error).map_or(ErrorKind::Io, kind_of_code),
    }
}

/// The driver tells each server's fault only in words. While one is merely away, a retry may help.
fn trusts_no_server(message: &str) -> bool {
    let mut servers = message.split("{ Address: ").skip(1).peekable();
    servers.peek().is_some() && servers.all(|server| server.contains("invalid peer certificate"))
}

pub(super) fn kind_of_code(code: i32) -> ErrorKind {
    match code {
        OUT_OF_DISK_SPACE => ErrorKind::Full,
        TRANSACTION_TOO_LARGE => ErrorKind::TooLarge,
        _ if REFUSALS.contains(&code) => ErrorKind::Invalid,
        _ if [&DELAYS[..], &ELECTIONS, &INTERRUPTIONS].iter().any(|it| it.contains(&code)) => {
            ErrorKind::Unavailable
        }
        _ => ErrorKind::Io,
    }
}
