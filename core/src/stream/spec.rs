//! A stream's name and retention.

use std::time::Duration;

use crate::error::{Error, Result, within};
use crate::limits;

pub(super) const DEDUPE_WINDOW: Duration = Duration::from_secs(120);

/// A stream to declare. Declaring again replaces its retention, and keeps what that allows.
///
/// ```
/// use std::time::Duration;
///
/// let spec = leaseq::StreamSpec::new("audit").max_bytes(1 << 30).max_age(Duration::from_secs(3600));
/// assert!(spec.check().is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct StreamSpec(pub(super) StreamSettings);

/// What a [`StreamSpec`] holds. Its methods say what each setting does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamSettings {
    /// The stream's name.
    pub name: String,
    /// How many payload bytes are kept.
    pub max_bytes: Option<u64>,
    /// How long an event is kept.
    pub max_age: Option<Duration>,
    /// How long a dedupe key is remembered.
    pub dedupe_window: Duration,
}

impl StreamSpec {
    /// A stream that keeps every event. A name is 1 to 64 characters of `a-z 0-9 . _ -`.
    pub fn new(name: impl Into<String>) -> Self {
        let (name, dedupe_window) = (name.into(), DEDUPE_WINDOW);
        Self(StreamSettings { name, max_bytes: None, max_age: None, dedupe_window })
    }

    /// Removes the oldest events while the payloads add up to more than this. The newest event stays,
    /// however large it is.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self(StreamSettings { max_bytes: Some(bytes), ..self.0 })
    }

    /// Removes each event once it is this old.
    pub fn max_age(self, age: Duration) -> Self {
        Self(StreamSettings { max_age: Some(age), ..self.0 })
    }

    /// Sets how long after its append an event's [dedupe key](crate::NewEvent::dedupe_key) is remembered. The default is 2
    /// minutes. A restart forgets the keys of events that retention has removed.
    pub fn dedupe_window(self, dedupe_window: Duration) -> Self {
        Self(StreamSettings { dedupe_window, ..self.0 })
    }

    /// The stream's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// All of the settings.
    pub fn settings(&self) -> &StreamSettings {
        &self.0
    }

    /// Checks the name and the settings against their limits.
    pub fn check(&self) -> Result<()> {
        limits::name("stream", self.name())?;
        let checked = match self.0 {
            StreamSettings { max_bytes: Some(0), .. } => {
                Err(Error::invalid("max_bytes is 0; it must be at least 1"))
            }
            StreamSettings { max_age: Some(age), .. } => limits::positive_span("a max_age", age),
            _ => Ok(0),
        };
        let window = limits::positive_span("a dedupe_window", self.0.dedupe_window);
        checked
            .and(window)
            .map(drop)
            .map_err(|error| within(format_args!("stream {:?}", self.name()), error))
    }
}
