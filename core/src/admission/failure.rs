//! Why an attempt failed.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::backoff::{self, Backoff};
use crate::limits;

/// What a handler fails with. A string converts to one, and so does any error that is `Send + Sync`,
/// boxed or not, so `?` works in a handler. For another use `.map_err(|error| error.to_string())?`.
///
/// It keeps the text of the error and of its sources, cut to the 4 KiB of a dead letter's reason.
///
/// ```
/// use leaseq::admission::Failure;
///
/// fn handle(payload: &[u8]) -> Result<(), Failure> {
///     let text = std::str::from_utf8(payload).map_err(Failure::permanent)?; // never retried
///     std::fs::metadata(text)?; // retried
///     Ok(())
/// }
/// assert!(handle(b"\xff").unwrap_err().is_permanent());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    reason: Arc<str>,
    retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Retry {
    Usual,
    After(Duration),
    Deferred(Duration),
    Never,
}

impl Failure {
    /// A failure that no retry can fix, so that the message is given up at once.
    pub fn permanent(error: impl Into<Self>) -> Self {
        Self { retry: Retry::Never, ..error.into() }
    }

    /// A failure to retry after `wait`, in place of the backoff. It still spends the attempt.
    pub fn retry_after(error: impl Into<Self>, wait: Duration) -> Self {
        Self { retry: Retry::After(backoff::within_limit(wait)), ..error.into() }
    }

    /// No failure of the message, but a reason to come back to it after `wait`, as when a service is busy. It spends
    /// no attempt, unless the store lacks the feature `defer`.
    pub fn defer(reason: impl Into<Self>, wait: Duration) -> Self {
        Self { retry: Retry::Deferred(backoff::within_limit(wait)), ..reason.into() }
    }

    /// The error's text.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether it was made by [`permanent`](Self::permanent).
    pub fn is_permanent(&self) -> bool {
        self.retry == Retry::Never
    }

    /// The wait, if it was made by [`defer`](Self::defer).
    pub fn deferral(&self) -> Option<Duration> {
        if let Retry::Deferred(wait) = self.retry { Some(wait) } else { None }
    }

    /// The wait before the attempt that follows `attempt`. `None` if that one was the last.
    pub(crate) fn next_try(
        &self,
        attempt: u32,
        max_attempts: Option<u32>,
        backoff: Backoff,
    ) -> Option<Duration> {
        match self.retry {
            _ if max_attempts.is_some_and(|max| attempt >= max) => None,
            Retry::Never => None,
            Retry::After(wait) | Retry::Deferred(wait) => Some(wait),
            Retry::Usual => Some(backoff.delay(attempt)),
        }
    }

    pub(crate) fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        format!("panicked: {}", text.unwrap_or("(no message)")).into()
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: Box<dyn Error + Send + Sync> = error.into();
        let mut reason = error.to_string();
        for source in std::iter::successors(error.source(), |&error| error.source()).take(16) {
            // Many errors quote their source already.
            let text = source.to_string();
            if !reason.contains(&text) {
                reason = format!("{reason}: {text}");
            }
        }
        Self { reason: limits::cut(&reason, limits::TEXT_BYTES).into(), retry: Retry::Usual }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
