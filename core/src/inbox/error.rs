//! How a call on an inbox in a database fails.

use crate::error::Error;

/// A failed call on an inbox in a database, whose driver's error is `E`.
///
/// No error means that the work is done. Roll back, and leave the message to be delivered again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InboxError<E> {
    /// An argument is not allowed, or the statement changed more than one row.
    #[error(transparent)]
    Invalid(#[from] Error),
    /// Another transaction was in the way.
    #[error("the inbox is busy: {0}; roll back and try again")]
    Retry(#[source] E),
    /// The database failed the statement.
    #[error("the database failed the inbox's statement: {0}")]
    Database(#[source] E),
}

impl<E> InboxError<E> {
    /// Wraps a driver's error, as [`Retry`](Self::Retry) if `is_contention` says so.
    pub(crate) fn from_driver(error: E, is_contention: impl FnOnce(&E) -> bool) -> Self {
        if is_contention(&error) { Self::Retry(error) } else { Self::Database(error) }
    }
}
