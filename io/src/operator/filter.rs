//! Choosing messages, by the options of a command or the fields of the dashboard.

use leaseq::{DeadLetter, Peeked, StoredMessage};

/// A message must meet all that are given.
#[derive(Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
pub struct Filter {
    /// Only the messages of this tenant
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub tenant: Option<String>,
    /// Only those of this group
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub group: Option<String>,
    /// Only those with this header, and with this value if one is given; may be repeated
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME[=VALUE]"))]
    pub header: Vec<String>,
    /// Only those whose reason or last error contains this text
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT"))]
    pub reason: Option<String>,
}

/// A listed message, with what it says of its failures.
pub trait Listed: std::ops::Deref<Target = StoredMessage> {
    /// Its reason, and its last error.
    fn failures(&self) -> [Option<&str>; 2];
}

impl Filter {
    /// Whether it chooses every message.
    pub fn is_empty(&self) -> bool {
        [&self.tenant, &self.group, &self.reason].iter().all(|it| it.is_none())
            && self.header.is_empty()
    }

    /// Whether it chooses this one.
    pub fn has(&self, message: &impl Listed) -> bool {
        let is = |wanted: &Option<String>, found| wanted.is_none() || wanted.as_deref() == found;
        let has_header = |wanted: &String| match wanted.split_once('=') {
            Some((name, value)) => message.headers().any(|it| it == (name, value.as_bytes())),
            None => message.header(wanted).is_some(),
        };
        // A dead letter that has moved to another queue has its reason in a header.
        let routed = [DeadLetter::REASON_HEADER, DeadLetter::LAST_ERROR_HEADER];
        let routed = routed.map(|name| str::from_utf8(message.header(name)?).ok());
        let mut failures = message.failures().into_iter().chain(routed).flatten();
        is(&self.tenant, message.tenant())
            && is(&self.group, message.group())
            && self.header.iter().all(has_header)
            && self.reason.as_ref().is_none_or(|text| failures.any(|it| it.contains(text)))
    }
}

impl Listed for DeadLetter {
    fn failures(&self) -> [Option<&str>; 2] {
        [Some(self.reason()), self.last_error()]
    }
}

impl Listed for Peeked {
    fn failures(&self) -> [Option<&str>; 2] {
        [None, self.last_error()]
    }
}
