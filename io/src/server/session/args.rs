//! Reading a request's arguments, with errors that say how the command is written.

use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use super::refusal::{Outcome, Refusal, quote};
use super::verb::{Command, Verb};
use crate::resp::Request;

/// The most entries in one listing, and the most operations in one transaction.
pub(super) const MAX_COUNT: usize = leaseq::internal::BATCH_OPERATIONS;
const KEYWORD_BYTES: usize = 16;

pub(super) struct Args<'a> {
    command: &'static Command,
    request: Request<'a>,
    next: usize,
}

/// An option's name in capitals, to match on. One that is too long to be any is empty.
pub(super) struct Keyword([u8; KEYWORD_BYTES], usize);

impl<'a> Args<'a> {
    #[inline]
    pub(super) fn open(request: Request<'a>) -> Outcome<Self> {
        let name = request.get(0).unwrap_or_default();
        match Command::named(name) {
            Some(command) => Ok(Self { command, request, next: 1 }),
            None => {
                Err(Refusal::misuse(format!("unknown command {}; see COMMAND LIST", quote(name))))
            }
        }
    }

    pub(super) fn verb(&self) -> Verb {
        self.command.verb
    }

    pub(super) fn name(&self) -> &'static str {
        self.command.name
    }

    pub(super) fn request_bytes(&self) -> usize {
        self.request.as_bytes().len()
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
        str::from_utf8(bytes).map_err(|_| {
            Refusal::invalid(format!("{what} must be UTF-8, and {} is not", quote(bytes)))
        })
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
            return Err(Refusal::invalid(text));
        }
        let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = bytes.iter().try_fold(0, add).and_then(|number| number.try_into().ok());
        number.ok_or_else(|| Refusal::too_large(format!("{what} of {} is too large", quote(bytes))))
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
            count @ ..=MAX_COUNT => Ok(count),
            count => Err(Refusal::too_large(format!(
                "a COUNT of {count} is past the limit of {MAX_COUNT}; read in pages"
            ))),
        }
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
        Err(Refusal::invalid(format!(
            "{option} is not expected here; use {}",
            self.command.syntax()
        )))
    }

    /// Refuses any further argument.
    #[inline]
    pub(super) fn end(&self) -> Outcome {
        if self.remaining() == 0 { Ok(()) } else { Err(self.miscounted()) }
    }

    #[cold]
    fn miscounted(&self) -> Refusal {
        Refusal::misuse(format!("wrong number of arguments; use {}", self.command.syntax()))
    }
}

impl Deref for Keyword {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}
