//! Error replies.

use leaseq::{Error, ErrorKind};

use crate::resp::{Encoder, FrameError, error_text, error_word};
use crate::server::access::LoginFailure;
use crate::server::broker::Refusal;

/// How much of a client's own bytes an error repeats.
const QUOTED_BYTES: usize = 64;

/// An error that starts with `word`.
#[cold]
pub(super) fn refusal(word: &'static str, text: impl Into<String>) -> Refusal {
    Refusal::Protocol(Box::new((word, text.into())))
}

/// A command that does not exist, or does not belong here.
pub(super) fn misuse(text: impl Into<String>) -> Refusal {
    refusal("ERR", text)
}

pub(super) fn invalid(text: String) -> Refusal {
    Error::new(ErrorKind::Invalid, text).into()
}

pub(super) fn too_large(text: String) -> Refusal {
    Error::new(ErrorKind::TooLarge, text).into()
}

pub(super) fn broken_frame(error: FrameError) -> Refusal {
    match error {
        FrameError::TooLarge { .. } => too_large(error.to_string()),
        _ => misuse(error.to_string()),
    }
}

/// The start of a client's bytes, fit to print.
pub(super) fn quote(bytes: &[u8]) -> String {
    let more = if bytes.len() > QUOTED_BYTES { "..." } else { "" };
    format!("'{}{more}'", bytes[..bytes.len().min(QUOTED_BYTES)].escape_ascii())
}

pub(super) fn encode(out: &mut Encoder, refusal: &Refusal) {
    use Refusal::*;
    let (word, text) = match refusal {
        Failed(error) => {
            (error_word(leaseq::internal::kind_for_client(error)), &*error_text(error))
        }
        Protocol(own) => (own.0, &*own.1),
        Memory(_) => ("UNAVAILABLE", "the server's memory budget has no room; try again later"),
        NotLoggedIn => ("NOAUTH", "authenticate first, with AUTH"),
        Login(failure @ LoginFailure::NoUsers) => ("ERR", failure.text()),
        Login(failure @ LoginFailure::Wrong) => ("NOAUTH", failure.text()),
        Login(failure @ LoginFailure::Busy) => ("UNAVAILABLE", failure.text()),
        HungUp => (
            "ERR",
            "nothing was stored, since the connection had closed; keep it open until the reply",
        ),
        AlreadyFollowing => ("ERR", "a connection follows one stream; send S.UNFOLLOW first"),
        NoBackup => ("ERR", "this connection has no backup; send BACKUP START"),
        TransactionAborted => ("EXECABORT", "a command was refused, so nothing was changed"),
    };
    out.error(word, text);
}
