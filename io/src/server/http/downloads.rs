//! The memory of payloads that are being downloaded.

use std::sync::Arc;

use bytes::Bytes;
use hyper::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::reply::{Answer, Rejection};

/// Twice the largest payload.
const MOST_BYTES: usize = 128 << 20;

pub(super) struct Downloads(Arc<Semaphore>);

struct Counted {
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl Default for Downloads {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_BYTES)))
    }
}

impl Downloads {
    /// A copy, so that a slow reader holds nothing of the log. Its room comes back when it has been sent.
    pub(super) fn copy(&self, payload: &[u8]) -> Answer<Bytes> {
        let room = self.0.clone().try_acquire_many_owned(payload.len() as u32);
        let busy = |_| {
            Rejection::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "too much is being downloaded; try again later",
            )
        };
        room.map(|_room| Bytes::from_owner(Counted { bytes: payload.to_vec(), _room }))
            .map_err(busy)
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
