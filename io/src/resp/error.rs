//! Broken frames, and the words that carry an error's kind across the wire.

use leaseq::{Error, ErrorKind};

/// Input that cannot be decoded. Nothing after it can be trusted, so the connection must close.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The input is not RESP.
    #[error("protocol error: {0}")]
    Malformed(&'static str),
    /// The input opens like an HTTP request.
    #[error("protocol error: this port speaks RESP, not HTTP")]
    Http,
    /// A frame announces more than the decoder allows.
    #[error("protocol error: a frame of {announced} {unit} is past the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What the frame asked for.
        announced: u64,
        /// What is allowed.
        limit: u64,
        /// What is counted.
        unit: &'static str,
    },
}

impl FrameError {
    #[inline]
    pub(super) fn at_most(announced: u64, limit: usize, unit: &'static str) -> Result<usize, Self> {
        match limit as u64 {
            limit if announced > limit => Err(Self::TooLarge { announced, limit, unit }),
            _ => Ok(announced as usize),
        }
    }
}

const WORDS: &[(ErrorKind, &str)] = &[
    (ErrorKind::Invalid, "INVALID"),
    (ErrorKind::TooLarge, "TOOLARGE"),
    (ErrorKind::NoQueue, "NOQUEUE"),
    (ErrorKind::NoStream, "NOSTREAM"),
    (ErrorKind::Trimmed, "TRIMMED"),
    (ErrorKind::StalePosition, "BADPOSITION"),
    (ErrorKind::Full, "FULL"),
    (ErrorKind::StaleReceipt, "STALE"),
    (ErrorKind::AlreadyClaimed, "CLAIMED"),
    (ErrorKind::Unsupported, "UNSUPPORTED"),
    (ErrorKind::Locked, "LOCKED"),
    (ErrorKind::Damaged, "DAMAGED"),
    (ErrorKind::NewerFormat, "NEWERFORMAT"),
    (ErrorKind::Io, "IOERR"),
    (ErrorKind::Unavailable, "UNAVAILABLE"),
    (ErrorKind::Closed, "CLOSED"),
    (ErrorKind::Denied, "NOPERM"),
];

/// The words for a request that is wrong as a command.
const MISUSES: [&str; 4] = ["ERR", "NOAUTH", "NOPROTO", "EXECABORT"];

/// What follows `NOAUTH` when a server that has no password turns away another user of the machine.
pub(crate) const OTHER_USER: &str = "the server has no password, so it admits only its own user and \
    root; connect as one of them, or restart it with a password";

/// What follows `ERR` when a client speaks in the clear to a port that has TLS.
pub(crate) const TLS_ONLY: &str = "this port speaks TLS; connect with TLS";

/// The second word of an error whose outcome is unknown. The first stays the one that clients match on.
const UNCERTAIN: &str = "UNCERTAIN ";

/// The word that starts an error reply of this kind.
pub fn error_word(kind: ErrorKind) -> &'static str {
    WORDS.iter().find(|entry| entry.0 == kind).map_or("ERR", |entry| entry.1)
}

/// What follows the word in the reply for `error`.
pub fn error_text(error: &Error) -> String {
    format!("{}{error}", if error.is_outcome_unknown() { UNCERTAIN } else { "" })
}

/// The error that an error reply stands for. A word with no kind of its own stays in the text. One that
/// a later server has added is an [`Io`](ErrorKind::Io), since nothing says that the caller is at fault.
pub fn error_from_reply(reply: &str) -> Error {
    let (word, text) = reply.split_once(' ').unwrap_or((reply, reply));
    let uncertain = text.strip_prefix(UNCERTAIN);
    let (kind, text) = match WORDS.iter().find(|entry| entry.1 == word) {
        Some(&(kind, _)) => (kind, uncertain.unwrap_or(text)),
        None if MISUSES.contains(&word) => (ErrorKind::Invalid, reply),
        None => (ErrorKind::Io, reply),
    };
    if uncertain.is_none() {
        return Error::new(kind, text);
    }
    // Marking an error adds a note to its text, and the server's text has that note already.
    let note = Error::new(kind, "").with_unknown_outcome().to_string();
    Error::new(kind, text.strip_suffix(&note).unwrap_or(text)).with_unknown_outcome()
}
