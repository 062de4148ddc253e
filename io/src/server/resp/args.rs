//! Reading a request's arguments, with errors that say how the command is written.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use leaseq::Stream;
use leaseq::internal::{BATCH_OPERATIONS, check_batch_length};

use super::refusal::{invalid, misuse, quote, too_large};
use crate::resp::Request;
use crate::served::ServedQueue;
use crate::server::broker::{Lookup, Outcome, Refusal};

/// How many entries a listing has unless `COUNT` says otherwise.
pub(super) const DEFAULT_COUNT: usize = 100;
const KEYWORD_BYTES: usize = 16;

/// How a command is written: its name, and then its arguments.
pub(super) struct Syntax(pub(super) &'static str, pub(super) &'static str);

pub(super) struct Args<'a> {
    syntax: &'static Syntax,
    request: Request<'a>,
    next: usize,
}

/// An option's name in capitals, to match on. One that is too long to be any is empty.
pub(super) struct Keyword([u8; KEYWORD_BYTES], usize);

impl<'a> Args<'a> {
    pub(super) fn new(syntax: &'static Syntax, request: Request<'a>) -> Self {
        Self { syntax, request, next: 1 }
    }

    pub(super) fn remaining(&self) -> usize {
        self.request.iter().len() - self.next
    }

    #[inline]
    pub(super) fn optional(&mut self) -> Option<&'a [u8]> {
        self.request.get(self.next).inspect(|_| self.next += 1)
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> Outcome<&'a [u8]> {
        self.optional().ok_or_else(|| self.miscounted())
    }

    #[inline]
    pub(super) fn text(&mut self, what: &str) -> Outcome<&'a str> {
        let bytes = self.bytes()?;
        let not_utf8 = |_| invalid(format!("{what} must be UTF-8, and {} is not", quote(bytes)));
        str::from_utf8(bytes).map_err(not_utf8)
    }

    pub(super) fn queue(&mut self, lookup: Lookup<'_>) -> Outcome<ServedQueue> {
        Ok(lookup.scope.queue(self.text("a queue name")?)?)
    }

    pub(super) fn stream(&mut self, lookup: Lookup<'_>) -> Outcome<Stream> {
        Ok(lookup.scope.stream(self.text("a stream name")?)?)
    }

    /// An id, a receipt or a position.
    #[inline]
    pub(super) fn token<T: FromStr<Err = leaseq::Error>>(&mut self, what: &str) -> Outcome<T> {
        Ok(self.text(what)?.parse()?)
    }

    pub(super) fn number<T: TryFrom<u64>>(&mut self, what: &str) -> Outcome<T> {
        let bytes = self.bytes()?;
        if bytes.is_empty() || !bytes.iter().all(u8::is_ascii_digit) {
            let text = format!("{what} must be a whole number from 0 up, not {}", quote(bytes));
            return Err(invalid(text));
        }
        let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = bytes.iter().try_fold(0, add).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| too_large(format!("{what} of {} is too large", quote(bytes))))
    }

    pub(super) fn millis(&mut self, what: &str) -> Outcome<Duration> {
        self.number(what).map(Duration::from_millis)
    }

    /// The value of `BLOCK`.
    pub(super) fn wait(&mut self) -> Outcome<Duration> {
        if self.take("FOREVER") { Ok(Duration::MAX) } else { self.millis("BLOCK") }
    }

    /// The value of a listing's `COUNT`.
    pub(super) fn count(&mut self) -> Outcome<usize> {
        match self.number("COUNT")? {
            count @ ..=BATCH_OPERATIONS => Ok(count),
            count => Err(too_large(format!(
                "a COUNT of {count} is past the limit of {BATCH_OPERATIONS}; read in pages"
            ))),
        }
    }

    /// Reads all further arguments, of which there must be one or more, and no more than a batch holds.
    pub(super) fn batch<T>(&mut self, read: impl Fn(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        check_batch_length(self.remaining())?;
        (0..self.remaining().max(1)).map(|_| read(self)).collect()
    }

    /// Steps over the next argument if it is this keyword.
    pub(super) fn take(&mut self, keyword: &str) -> bool {
        let is_it = |next: &[u8]| next.eq_ignore_ascii_case(keyword.as_bytes());
        let is_next = self.request.get(self.next).is_some_and(is_it);
        self.next += usize::from(is_next);
        is_next
    }

    #[inline]
    pub(super) fn keyword(&mut self) -> Option<Keyword> {
        let (bytes, mut capitals) = (self.optional()?, [0; KEYWORD_BYTES]);
        let Some(room) = capitals.get_mut(..bytes.len()) else { return Some(Keyword(capitals, 0)) };
        room.copy_from_slice(bytes);
        capitals.make_ascii_uppercase();
        Some(Keyword(capitals, bytes.len()))
    }

    /// Refuses the keyword that was just read.
    pub(super) fn unknown<T>(&self) -> Outcome<T> {
        let option = quote(self.request.get(self.next - 1).unwrap_or_default());
        Err(invalid(format!("{option} is not expected here; use {}", self.syntax)))
    }

    /// Refuses any further argument.
    #[inline]
    pub(super) fn end(&self) -> Outcome {
        if self.remaining() == 0 { Ok(()) } else { Err(self.miscounted()) }
    }

    #[cold]
    pub(super) fn miscounted(&self) -> Refusal {
        misuse(format!("wrong number of arguments; use {}", self.syntax))
    }
}

impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.0, self.1).trim_end())
    }
}

impl Deref for Keyword {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}
