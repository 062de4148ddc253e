//! What decides whether a message may go straight to a sink: the ordering keys that have kept messages, and the sink's health.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::failure::SinkError;
use crate::admission::Backoff;
use crate::api::MessageId;
use crate::clock::{Millis, Moment, span_ms};

/// How many keys are freed under one hold of the lock.
const SLICE_KEYS: usize = 512;

/// A key is held until the front of the backlog has passed its last entry. So it does not matter who
/// removes the entries: the processor, the clock, a cap or an operator. One that leaves from the
/// middle holds its key a little longer than it need.
#[derive(Default)]
pub(super) struct SinkStatus {
    /// A tree, since a hash table would rehash every key under the lock that sends take.
    last_of: BTreeMap<Arc<str>, MessageId>,
    /// The same pairs, the other way round.
    by_last: BTreeMap<MessageId, Arc<str>>,
    /// The newest entry that no cap may discard, until the front has passed it.
    pub(super) last_exempt: Option<MessageId>,
    outage: Option<Outage>,
}

struct Outage {
    cause: SinkError,
    failures: u32,
    retry_at: Millis,
}

impl SinkStatus {
    pub(super) fn hold(&mut self, key: &str, id: MessageId) {
        let key = match self.last_of.get(key) {
            Some(&last) if last > id => return,
            Some(last) => self.by_last.remove(last),
            None => None,
        }
        .unwrap_or_else(|| key.into());
        self.last_of.insert(key.clone(), id);
        self.by_last.insert(id, key);
    }

    /// Frees a slice of the keys whose entries all lay before `front`. False if more are left.
    pub(super) fn advance(&mut self, front: MessageId) -> bool {
        self.last_exempt.take_if(|last| *last < front);
        (0..SLICE_KEYS).any(|_| {
            let first = self.by_last.first_entry().filter(|first| *first.key() < front);
            first.map(|first| self.last_of.remove(&first.remove())).is_none()
        })
    }

    pub(super) fn holds(&self, key: &str) -> bool {
        self.last_of.contains_key(key)
    }

    pub(super) fn newest(&self) -> Option<MessageId> {
        self.by_last.last_key_value().map(|last| *last.0)
    }

    /// The last failure of a sink that is down.
    pub(super) fn outage(&self) -> Option<&SinkError> {
        self.outage.as_ref().map(|outage| &outage.cause)
    }

    pub(super) fn retry_at(&self) -> Option<Millis> {
        self.outage.as_ref().map(|outage| outage.retry_at)
    }

    /// Starts an outage, or lengthens its backoff. Returns whether it is new.
    pub(super) fn fail(&mut self, cause: SinkError, backoff: Backoff, now: Moment) -> bool {
        let failures = self.outage.as_ref().map_or(1, |outage| outage.failures.saturating_add(1));
        let retry_at = now.after(span_ms(backoff.delay(failures)).max(1));
        self.outage.replace(Outage { cause, failures, retry_at }).is_none()
    }

    /// Returns whether there was an outage.
    pub(super) fn recover(&mut self) -> bool {
        self.outage.take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_freed_a_slice_at_a_time() {
        let mut status = SinkStatus::default();
        (0..2000).for_each(|seq| status.hold(&seq.to_string(), MessageId::from_u128(seq)));
        let steps =
            [(); 4].map(|()| (status.advance(MessageId::from_u128(1999)), status.last_of.len()));
        assert_eq!(steps, [(false, 1488), (false, 976), (false, 464), (true, 1)]);
        assert!(status.holds("1999"));
    }
}
