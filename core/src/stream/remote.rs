//! The constructors that a client needs, to show a stream that is kept elsewhere.

use bytes::Bytes;

use super::{NamedPosition, StreamEvent, StreamPosition};

impl StreamEvent {
    /// Makes one, for a client of your own.
    pub fn new(position: StreamPosition, payload: Bytes) -> Self {
        Self { position, payload }
    }
}

impl NamedPosition {
    /// Makes one, for a client of your own.
    pub fn new(name: String, position: StreamPosition, lag: u64) -> Self {
        Self { name, position, lag }
    }
}
