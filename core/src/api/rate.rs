//! A limit on how fast messages are delivered.

use std::fmt;
use std::time::Duration;

use crate::clock::span_ms;
use crate::error::{Error, Result};
use crate::limits;

/// So many deliveries for each period. They are spread evenly, and after a rest up to `count` may go at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Rate {
    /// At least 1.
    pub count: u32,
    /// From 1 ms to ten years.
    pub period: Duration,
}

impl Rate {
    /// `count` deliveries for each `period`.
    pub const fn new(count: u32, period: Duration) -> Self {
        Self { count, period }
    }

    /// `count` deliveries a second.
    pub const fn per_second(count: u32) -> Self {
        Self::new(count, Duration::from_secs(1))
    }

    pub(crate) fn check(self, setting: &str) -> Result<()> {
        if self.count == 0 {
            let text = format!("{setting} is {self}; allow at least 1, or pause the queue");
            return Err(Error::invalid(text));
        }
        limits::positive_span(&format!("the period of {setting}"), self.period).map(drop)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} per {} ms", self.count, span_ms(self.period))
    }
}
