//! An error reply.

use leaseq::{Error, ErrorKind};

use crate::resp::{Encoder, FrameError, error_word};

pub(super) type Outcome<T = ()> = Result<T, Refusal>;

/// How much of a client's own bytes an error repeats.
const QUOTED_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Refusal(Box<(&'static str, String)>);

impl Refusal {
    #[cold]
    pub(super) fn new(word: &'static str, text: impl Into<String>) -> Self {
        Self(Box::new((word, text.into())))
    }

    /// A command that does not exist, or does not belong here.
    pub(super) fn misuse(text: impl Into<String>) -> Self {
        Self::new("ERR", text)
    }

    pub(super) fn invalid(text: impl Into<String>) -> Self {
        Self::new(error_word(ErrorKind::Invalid), text)
    }

    pub(super) fn too_large(text: impl Into<String>) -> Self {
        Self::new(error_word(ErrorKind::TooLarge), text)
    }

    pub(super) fn no_auth(text: &str) -> Self {
        Self::new("NOAUTH", text)
    }

    pub(super) fn shutdown() -> Self {
        Self::new(error_word(ErrorKind::Closed), "the server is shutting down")
    }

    pub(super) fn write(&self, out: &mut Encoder) {
        out.error(self.0.0, &self.0.1);
    }
}

/// The start of a client's bytes, fit to print.
pub(super) fn quote(bytes: &[u8]) -> String {
    let more = if bytes.len() > QUOTED_BYTES { "..." } else { "" };
    format!("'{}{more}'", bytes[..bytes.len().min(QUOTED_BYTES)].escape_ascii())
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(error_word(error.kind()), error.to_string())
    }
}

impl From<FrameError> for Refusal {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::TooLarge { .. } => Self::too_large(error.to_string()),
            _ => Self::misuse(error.to_string()),
        }
    }
}
