//! The one error type of the engine and of every store.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

/// The result of a leaseq call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, setting or argument is not allowed.
    Invalid,
    /// A size, count or duration is past its limit, or an enqueue would not fit even an empty queue.
    TooLarge,
    /// The queue was never declared, or has been dropped.
    NoQueue,
    /// The stream was never declared, or has been dropped.
    NoStream,
    /// Retention has removed the events that a reader asks for.
    Trimmed,
    /// A stream position lies past the tip, was taken back by power loss, or is another stream's.
    /// Or a transaction held one that does not advance its follower.
    StalePosition,
    /// The queue is at its cap, or the directory or the disk has no room.
    Full,
    /// A transaction held a receipt that is no longer good.
    StaleReceipt,
    /// A transaction held a claim that has been made before, so that work is done.
    AlreadyClaimed,
    /// The store lacks a feature that the call uses.
    Unsupported,
    /// Another engine has the directory open.
    Locked,
    /// Stored data is missing or fails its checksum.
    Damaged,
    /// A newer version of leaseq wrote the directory.
    NewerFormat,
    /// The operating system failed a call.
    Io,
    /// A server or a database cannot be reached, or cannot answer for now.
    Unavailable,
    /// The engine has been closed, or belongs to the process that this one was forked from.
    Closed,
    /// A server's user lacks the right that the call needs.
    Denied,
}

/// A failed call. Its text says what failed, on what, and what to do next.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    text: String,
    source: Option<Arc<io::Error>>,
    is_outcome_unknown: bool,
    /// See [`from_database`].
    is_from_database: bool,
}

impl Error {
    /// Makes an error, for a store of your own to return.
    #[cold]
    pub fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            text: text.into(),
            source: None,
            is_outcome_unknown: false,
            is_from_database: false,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same call may succeed later with nobody's help: the store is
    /// [`Unavailable`](ErrorKind::Unavailable) or [`Full`](ErrorKind::Full). Before you repeat a change,
    /// see [`is_outcome_unknown`](Self::is_outcome_unknown).
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::Full)
    }

    /// Whether the call may have taken effect although it failed, as when a sync fails or a remote
    /// store's answer is lost. Repeating it could then apply it twice.
    pub fn is_outcome_unknown(&self) -> bool {
        self.0.is_outcome_unknown
    }

    /// Marks the outcome as unknown, and says so in the text, for a store of your own.
    #[cold]
    #[must_use]
    pub fn with_unknown_outcome(self) -> Self {
        if self.is_outcome_unknown() {
            return self;
        }
        let text = format!("{self}; the outcome is unknown, so check before you repeat the call");
        let source = self.0.source.clone();
        Self(Arc::new(Details { text, source, is_outcome_unknown: true, ..*self.0 }))
    }

    #[cold]
    pub(crate) fn invalid(text: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, text)
    }

    /// A failed system call. `action` completes "cannot ...".
    #[cold]
    pub(crate) fn io(action: impl Display, source: io::Error) -> Self {
        let (kind, advice) = match source.kind() {
            io::ErrorKind::StorageFull
            | io::ErrorKind::QuotaExceeded
            | io::ErrorKind::FileTooLarge => {
                (ErrorKind::Full, "; free some disk space, or let the queues drain")
            }
            io::ErrorKind::ReadOnlyFilesystem => {
                (ErrorKind::Io, "; mount it for writing, or work on a backup of it")
            }
            _ => (ErrorKind::Io, ""),
        };
        let text = format!("cannot {action}: {source}{advice}");
        Self(Arc::new(Details {
            kind,
            text,
            source: Some(Arc::new(source)),
            is_outcome_unknown: false,
            is_from_database: false,
        }))
    }
}

/// The same error, with the place where it arose before its text.
#[cold]
pub fn within(place: impl Display, error: Error) -> Error {
    let (text, source) = (format!("{place}: {error}"), error.0.source.clone());
    Error(Arc::new(Details { text, source, ..*error.0 }))
}

/// Marks an error as a database's. If it is `Invalid`, the store's login or rights are at fault, and not the call's arguments.
#[cold]
pub fn from_database(error: Error) -> Error {
    let (text, source) = (error.0.text.clone(), error.0.source.clone());
    Error(Arc::new(Details { text, source, is_from_database: true, ..*error.0 }))
}

/// The kind that a server tells its client. Told `Invalid` of the server's own login, a producer would give up a good message.
pub fn kind_for_client(error: &Error) -> ErrorKind {
    match error.kind() {
        ErrorKind::Invalid if error.0.is_from_database => ErrorKind::Unavailable,
        kind => kind,
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.text)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| &**source as _)
    }
}
