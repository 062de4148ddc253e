//! How a command ends badly, and the exit code for each way.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use leaseq::ErrorKind;

use super::output;

pub(super) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    /// Exit 1.
    Failed(String),
    /// Exit 2.
    Usage(String),
    /// Whoever read standard output has seen enough, as `head` does. Exit 0, in silence.
    ReaderLeft,
}

impl Failure {
    /// A failed system call. `action` completes "cannot ...".
    pub(super) fn io(action: impl Display, error: io::Error) -> Self {
        Self::Failed(format!("cannot {action}: {error}"))
    }

    /// An argument that the library's own check has refused.
    pub(super) fn usage(error: leaseq::Error) -> Self {
        Self::Usage(error.to_string())
    }

    /// Adds what the failure left behind.
    pub(super) fn noting(self, note: impl Display) -> Self {
        match self {
            Self::Failed(text) => Self::Failed(format!("{text} ({note})")),
            other => other,
        }
    }

    pub(super) fn report(self) -> ExitCode {
        let (text, code) = match self {
            Self::Failed(text) => (text, 1),
            Self::Usage(text) => (text, 2),
            Self::ReaderLeft => return ExitCode::SUCCESS,
        };
        output::note(format_args!("error: {text}"));
        ExitCode::from(code)
    }
}

impl From<leaseq::Error> for Failure {
    fn from(error: leaseq::Error) -> Self {
        let failure = Self::Failed(error.to_string());
        match error.kind() {
            ErrorKind::Locked => failure.noting("a running server is reached with --addr"),
            ErrorKind::Damaged => failure.noting("see `leaseq verify` and `leaseq salvage`"),
            _ => failure,
        }
    }
}

/// Lets a command go on whose work, or whose exit code, matters more than what it prints.
pub(super) fn even_if_unread(printed: Outcome) -> Outcome {
    match printed {
        Err(Failure::ReaderLeft) => Ok(()),
        other => other,
    }
}
