//! The limits that every store enforces.

use std::fmt::Display;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::clock::span_ms;
use crate::error::{Error, ErrorKind, Result};

pub(crate) const DEFAULT_PAYLOAD_BYTES: usize = 16 << 20;
pub(crate) const NAME_CHARS: usize = 64;
/// The most headers of a message.
pub const HEADERS: usize = 64;
/// The most bytes in all the names and values of a message's headers.
pub const HEADER_BYTES: usize = 64 << 10;
/// Of a group, a dedupe key, a tenant or a consumer name.
pub(crate) const LABEL_BYTES: usize = 256;
/// Of a dead-letter reason, which is cut rather than refused, and of a description.
pub(crate) const TEXT_BYTES: usize = 4 << 10;
/// Of a message's last error, which is cut. Each of its later states repeats it in the log.
pub(crate) const ERROR_BYTES: usize = 1 << 10;
/// The most operations in a batch or a transaction.
pub const BATCH_OPERATIONS: usize = 10_000;
/// The most bytes in one call, and so in any payload.
pub const BATCH_BYTES: usize = 64 << 20;
pub(crate) const QUEUES: usize = 100_000;
/// The most queues in a set.
pub const SET_QUEUES: usize = 10_000;
/// The most queues that a declaration follows through `dead_letter_to`, to rule out a circle.
pub(crate) const ROUTE_QUEUES: usize = 64;
pub(crate) const SCHEDULES: usize = 10_000;
/// How many tenants `stats` lists.
pub(crate) const LARGEST_TENANTS: usize = 10;
/// The start of the year 2100, in milliseconds since 1970.
pub(crate) const LATEST_MS: u64 = 4_102_444_800_000;
pub(crate) const HIGHEST_PRIORITY: u8 = 9;
/// Ten years, with their leap days.
pub(crate) const SPAN_MS: u64 = 3653 * 24 * 60 * 60 * 1000;

/// Refuses a `value` above `limit`, naming both.
#[inline]
pub(crate) fn at_most(what: &str, value: usize, limit: usize, unit: &str) -> Result<()> {
    if value <= limit { Ok(()) } else { Err(too_large(what, value, limit, unit)) }
}

/// A duration of at most ten years, in milliseconds.
#[inline]
pub(crate) fn span(what: &str, duration: Duration) -> Result<u64> {
    match span_ms(duration) {
        span_ms @ ..=SPAN_MS => Ok(span_ms),
        _ => Err(too_large(what, duration.as_millis(), SPAN_MS, "ms")),
    }
}

/// As [`span`], for a duration that makes no sense at zero.
#[inline]
pub(crate) fn positive_span(what: &str, duration: Duration) -> Result<u64> {
    if duration.is_zero() {
        return Err(Error::invalid(format!("{what} is 0; it must be at least 1 ms")));
    }
    span(what, duration)
}

/// Refuses a time of delivery that no deadline could hold.
pub(crate) fn wall_time(time: SystemTime) -> Result<()> {
    match time.duration_since(UNIX_EPOCH).unwrap_or_default() {
        since if span_ms(since) < LATEST_MS => Ok(()),
        since => {
            Err(too_large("a time of delivery", since.as_millis(), LATEST_MS - 1, "ms since 1970"))
        }
    }
}

#[inline]
pub(crate) fn visibility(duration: Duration) -> Result<u64> {
    positive_span("a visibility", duration)
}

/// Refuses more operations than one call may have.
#[inline]
pub fn batch(operations: usize) -> Result<()> {
    at_most("a batch", operations, BATCH_OPERATIONS, "operations")
}

/// Collects a batch. One that is too long, or endless, is not read to its end.
pub(crate) fn collect_batch<T>(items: impl IntoIterator<Item: Into<T>>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let collected: Vec<T> = items.by_ref().take(BATCH_OPERATIONS + 1).map(Into::into).collect();
    let unread = if collected.len() > BATCH_OPERATIONS { items.size_hint().0 } else { 0 };
    batch(collected.len().saturating_add(unread)).map(|()| collected)
}

/// Checks a group, a dedupe key, a tenant or a consumer name.
pub(crate) fn label(what: &str, text: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::invalid(format!("{what} is empty; give it a value or leave it out")));
    }
    at_most(what, text.len(), LABEL_BYTES, "bytes")
}

/// What the limits on the headers of a message or an event look at.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HeaderTally {
    count: usize,
    bytes: usize,
    has_empty_name: bool,
}

impl HeaderTally {
    pub(crate) fn plus(self, name: &str, value: &[u8]) -> Self {
        Self {
            count: self.count + 1,
            bytes: self.bytes + name.len() + value.len(),
            has_empty_name: self.has_empty_name || name.is_empty(),
        }
    }

    /// Returns the size of the headers.
    pub(crate) fn check(self) -> Result<usize> {
        at_most("a header count", self.count, HEADERS, "headers")?;
        if self.has_empty_name {
            return Err(Error::invalid("a header's name is empty; give it one"));
        }
        at_most("a header size", self.bytes, HEADER_BYTES, "bytes").map(|()| self.bytes)
    }
}

/// Checks the name of a queue.
pub(crate) fn name(what: &str, name: &str) -> Result<()> {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-');
    if (1..=NAME_CHARS).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{what} name {:?} ({} bytes) is not allowed; use 1 to {NAME_CHARS} characters of a-z 0-9 . _ -",
        cut(name, 2 * NAME_CHARS),
        name.len(),
    )))
}

/// The longest start of `text` that has at most `bytes` bytes and whole characters.
pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or("")
}

#[cold]
fn too_large(what: &str, value: impl Display, limit: impl Display, unit: &str) -> Error {
    Error::new(
        ErrorKind::TooLarge,
        format!("{what} of {value} {unit} is past the limit of {limit} {unit}"),
    )
}

#[inline]
pub(crate) fn payload(bytes: usize, max_payload_bytes: usize) -> Result<()> {
    at_most("a payload", bytes, max_payload_bytes, "bytes")
}
