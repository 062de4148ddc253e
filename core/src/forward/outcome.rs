//! How a send ends.

use std::fmt;

use super::failure::SinkError;
use crate::error::Error;

/// A send that has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sent {
    /// Every sink has taken the message.
    Delivered,
    /// The message is in a backlog, and will be sent in its turn unless it expires.
    Deferred,
    /// An outbox's sink has the message from before. Like any permanent failure of the sink's, this is
    /// counted and reported. A replicator never answers so.
    Duplicate,
}

/// A send that has failed. Its text gives every cause, and says what was kept.
#[derive(Clone, Debug)]
pub struct SendError {
    pub(super) sinks: Vec<SinkOutcome>,
    pub(super) local: Option<Error>,
}

/// What became of a failed send at one sink.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SinkOutcome {
    /// The name of the sink's backlog.
    pub backlog: String,
    /// Why the sink did not take the message. `None` if it did, or was only catching up.
    pub failure: Option<SinkError>,
    /// Why the sink did not take the compensation.
    pub compensation_failure: Option<SinkError>,
    /// What its processor will send it.
    pub kept: Kept,
    /// Why the backlog could not store what the sink is owed.
    pub keep_failure: Option<Error>,
    /// Whether it took the message, and then the compensation.
    pub is_compensated: bool,
    pub(super) has_taken: bool,
}

/// What a failed send has left in a sink's backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kept {
    /// Nothing.
    Nothing,
    /// The compensation of a message that the sink took.
    Compensation,
    /// The original and its compensation.
    Both,
}

impl SendError {
    /// What happened at each sink, in the order in which they were given. Empty if the send failed
    /// before it reached any.
    pub fn sinks(&self) -> &[SinkOutcome] {
        &self.sinks
    }

    /// The engine's error, if the message is past a limit, or the journal could not be written or
    /// still holds it.
    pub fn local(&self) -> Option<&Error> {
        self.local.as_ref()
    }

    pub(super) fn before_sending(error: Error) -> Self {
        Self { sinks: Vec::new(), local: Some(error) }
    }
}

impl SinkOutcome {
    pub(super) fn new(backlog: &str, failure: Option<SinkError>) -> Self {
        Self {
            backlog: backlog.to_owned(),
            failure,
            compensation_failure: None,
            kept: Kept::Nothing,
            keep_failure: None,
            is_compensated: false,
            has_taken: false,
        }
    }
}

impl fmt::Display for SinkOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sink {:?}", self.backlog)?;
        let how = |error: &SinkError| if error.is_permanent() { " permanently" } else { "" };
        if let Some(error) = &self.failure {
            write!(f, " failed{} ({error})", how(error))?;
        }
        if let Some(error) = &self.compensation_failure {
            write!(f, " took it but failed{} on the compensation ({error})", how(error))?;
        }
        if self.is_compensated {
            f.write_str(" took it and its compensation")?;
        }
        match (&self.keep_failure, self.kept) {
            (Some(error), _) => write!(f, ": nothing could be kept ({error})"),
            (None, Kept::Nothing) => f.write_str(": nothing was kept"),
            (None, Kept::Compensation) => f.write_str(": the compensation was kept"),
            (None, Kept::Both) => f.write_str(": the message and its compensation were kept"),
        }
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the message was not delivered")?;
        self.sinks.iter().try_for_each(|sink| write!(f, "; {sink}"))?;
        match &self.local {
            None => Ok(()),
            Some(error) if self.sinks.is_empty() => write!(f, ", and nothing was kept: {error}"),
            Some(error) => write!(
                f,
                "; it is still in the journal, so the next start compensates it at both sinks, at the latest: {error}"
            ),
        }
    }
}

impl std::error::Error for SendError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let at_sinks = || self.sinks.iter().find_map(|sink| Some(sink.failure.as_ref()? as _));
        self.local.as_ref().map(|error| error as _).or_else(at_sinks)
    }
}
