//! The constructors that a client needs, to list messages that are kept elsewhere.

use std::time::SystemTime;

use crate::api::{MessageState, Peeked, StoredMessage};

impl Peeked {
    /// Makes one, for a client or a store of your own.
    pub fn new(message: StoredMessage, attempts: u32, state: MessageState) -> Self {
        Self { message, attempts, state }
    }
}

impl MessageState {
    /// Makes a [`Delayed`](Self::Delayed), for a client or a store of your own.
    pub fn delayed(until: SystemTime) -> Self {
        Self::Delayed { until }
    }

    /// Makes a [`Leased`](Self::Leased), for a client or a store of your own.
    pub fn leased(until: SystemTime, consumer: Option<String>) -> Self {
        Self::Leased { until, consumer }
    }
}
