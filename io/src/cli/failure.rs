//! How a command ends badly, and the exit code for each way.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub(super) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    /// Exit 1.
    Failed(String),
    /// Exit 2.
    Usage(String),
}

impl Failure {
    /// A failed system call. `action` completes "cannot ...".
    pub(super) fn io(action: impl Display, error: io::Error) -> Self {
        Self::Failed(format!("cannot {action}: {error}"))
    }

    pub(super) fn report(self) -> ExitCode {
        let (text, code) = match self {
            Self::Failed(text) => (text, 1),
            Self::Usage(text) => (text, 2),
        };
        // With standard error gone too, the code is all that is left to tell.
        let _ = writeln!(io::stderr(), "error: {text}");
        ExitCode::from(code)
    }
}

impl From<leaseq::Error> for Failure {
    fn from(error: leaseq::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
