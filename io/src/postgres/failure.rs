//! What a failed call on the driver means for its caller.

use std::error::Error as _;
use std::fmt::Display;
use std::io;
use std::time::Duration;

use leaseq::{Error, ErrorKind};
use tokio_postgres::error::{Severity, SqlState};

pub(super) enum Failure {
    Driver(tokio_postgres::Error),
    /// The server did not answer in this time.
    Timeout(Duration),
    /// The commit was made on the primary, and its synchronous standby has not confirmed it.
    Unreplicated,
    /// The system has no thread or descriptor to spare.
    System(io::Error),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error)
    }
}

impl Failure {
    /// Whether the server undid the statement so that another could go on. Under a stricter isolation than
    /// the default, that is how it ends a race.
    pub(super) fn is_contention(&self) -> bool {
        let states = [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::T_R_SERIALIZATION_FAILURE,
        ];
        matches!(self, Self::Driver(error) if error.code().is_some_and(|it| states.contains(it)))
    }

    /// Whether the statement is known to have changed nothing. A server that is ending a session may
    /// have committed first.
    pub(super) fn is_refusal(&self) -> bool {
        let Self::Driver(error) = self else { return false };
        error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error))
    }

    /// Whether a connection was refused in a way that may depend on TLS: by `pg_hba.conf`, or in the
    /// handshake. The driver tells the latter only in words.
    pub(super) fn may_depend_on_tls(&self) -> bool {
        let Self::Driver(error) = self else { return false };
        let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
            || error.to_string().contains("TLS handshake")
            || cause.is_some_and(is_from_tls)
    }

    /// `action` completes "cannot ...".
    pub(super) fn explain(&self, action: impl Display) -> Error {
        let (kind, why) = match self {
            Self::Driver(error) => diagnose(error),
            Self::Timeout(time) => (ErrorKind::Unavailable, format!("no answer in {time:?}")),
            Self::Unreplicated => {
                (ErrorKind::Unavailable, "its synchronous standby does not answer".into())
            }
            Self::System(error) => (ErrorKind::Unavailable, error.to_string()),
        };
        let advice = if kind == ErrorKind::Unavailable { "; try again later" } else { "" };
        Error::new(kind, format!("cannot {action}: {why}{advice}"))
    }
}

pub(super) fn bad_url(why: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("cannot use the PostgreSQL connection string: {why}"))
}

fn diagnose(error: &tokio_postgres::Error) -> (ErrorKind, String) {
    if let Some(refusal) = error.as_db_error() {
        // Its details are left out, since they may quote a row.
        let state = refusal.code().code();
        // PgBouncer has one code for every refusal.
        let is_login = state == "08P01" && refusal.message().contains("authentication failed");
        let kind = if is_login { ErrorKind::Invalid } else { kind_of(state) };
        return (kind, format!("{} (SQLSTATE {state})", refusal.message()));
    }
    let Some(cause) = error.source() else { return (ErrorKind::Unavailable, error.to_string()) };
    let is_transport = cause.downcast_ref::<io::Error>().is_some_and(|cause| {
        // The driver reports what it cannot parse or encode, and rustls what it refuses, like this.
        !is_from_tls(cause) && cause.kind() != io::ErrorKind::InvalidInput
    });
    let kind = if is_transport { ErrorKind::Unavailable } else { ErrorKind::Invalid };
    (kind, format!("{error}: {cause}"))
}

fn is_from_tls(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
}

fn kind_of(state: &str) -> ErrorKind {
    match (state.get(..2), state) {
        (_, "53100") => ErrorKind::Full,
        // Damaged data, a damaged index, or a table, column or function that is gone.
        (_, "XX001" | "XX002" | "42P01" | "42703" | "42883") => ErrorKind::Damaged,
        // A lock that is held, or a server that is a standby for now.
        (_, "55P03" | "25006") => ErrorKind::Unavailable,
        // A transaction that stood idle, or lasted, for too long.
        (_, "25P03" | "25P04") => ErrorKind::Unavailable,
        // The connection, a race, a lack of resources, or a timeout or shutdown.
        (Some("08" | "40" | "53" | "57"), _) => ErrorKind::Unavailable,
        (Some("54"), _) => ErrorKind::TooLarge,
        (Some("58" | "XX"), _) => ErrorKind::Io,
        _ => ErrorKind::Invalid,
    }
}
