//! What a claim is on: a consumer, a source and an id.

use std::fmt;

use crate::error::{Error, Result};
use crate::limits;

/// Of a source or an id. With a consumer's name, both fit in one entry of a PostgreSQL index.
const IDENTITY_BYTES: usize = 1024;
/// No part may hold it, as neither a CloudEvents string nor a PostgreSQL text may.
const SEPARATOR: char = '\0';

/// Three checked parts, joined by [`SEPARATOR`].
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(Box<str>);

/// The rule for a claim's parts, in the engine and in every database.
pub(crate) fn check(consumer: &str, source: &str, id: &str) -> Result<()> {
    let parts = [
        ("a claim's consumer", consumer, limits::LABEL_BYTES),
        ("a claim's source", source, IDENTITY_BYTES),
        ("a claim's id", id, IDENTITY_BYTES),
    ];
    parts.into_iter().try_for_each(|(what, text, limit)| {
        if text.is_empty() {
            return Err(Error::invalid(format!("{what} is empty; give it a value")));
        }
        if text.contains(SEPARATOR) {
            return Err(Error::invalid(format!("{what} holds a NUL character; encode it as text")));
        }
        limits::at_most(what, text.len(), limit, "bytes")
    })
}

/// Whether `text` is what [`Key::as_str`] gives for some claim.
pub(super) fn is_key(text: &str) -> bool {
    split(text).is_some_and(|[consumer, source, id]| check(consumer, source, id).is_ok())
}

fn split(text: &str) -> Option<[&str; 3]> {
    let (consumer, rest) = text.split_once(SEPARATOR)?;
    let (source, id) = rest.split_once(SEPARATOR)?;
    Some([consumer, source, id])
}

impl Key {
    pub(crate) fn new(consumer: &str, source: &str, id: &str) -> Result<Self> {
        check(consumer, source, id)?;
        Ok(Self(format!("{consumer}{SEPARATOR}{source}{SEPARATOR}{id}").into()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [consumer, source, id] = split(&self.0).unwrap_or_default();
        write!(f, "the claim of consumer {consumer:?} on source {source:?}, id {id:?}")
    }
}
