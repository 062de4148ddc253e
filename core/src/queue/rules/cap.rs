//! A queue's caps, and what a caller is told who meets one.

use super::settings::Rules;
use super::size::Amount;
use crate::error::{Error, ErrorKind};

/// Which cap refused an amount.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cap {
    Messages(u64),
    Bytes(u64),
}

impl Cap {
    /// The cap that `amount` would pass even in an empty queue.
    pub(crate) fn passed_alone(amount: Amount, rules: &Rules) -> Option<Self> {
        let (max_messages, max_bytes) = rules.caps();
        (max_messages.filter(|&limit| amount.messages > limit).map(Self::Messages))
            .or(max_bytes.filter(|&limit| amount.payload_bytes > limit).map(Self::Bytes))
    }

    /// `Full`, or else `TooLarge`: waiting cannot help what would not fit into an empty queue, whichever cap it has met.
    pub(crate) fn refusal(self, amount: Amount, rules: &Rules) -> Error {
        let (name, for_good) = (rules.spec.name(), Self::passed_alone(amount, rules));
        let (setting, limit, more, unit) = match for_good.unwrap_or(self) {
            Self::Messages(limit) => ("max_messages", limit, amount.messages, "messages"),
            Self::Bytes(limit) => ("max_bytes", limit, amount.payload_bytes, "bytes"),
        };
        if for_good.is_some() {
            let text = format!(
                "{more} {unit} would pass the {setting} of queue {name:?}, which is {limit}, even if it \
                 were empty; send less at once, or raise the cap"
            );
            return Error::new(ErrorKind::TooLarge, text);
        }
        let text = format!(
            "queue {name:?} is full: {more} more {unit} would pass its {setting} of {limit}; let it \
             drain, clear its dead letters or raise the cap"
        );
        Error::new(ErrorKind::Full, text)
    }
}
