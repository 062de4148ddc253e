//! Finding, listing and removing messages by their ids.

use super::call::{CHUNK, Call};
use super::edit::Transition;
use super::layout::{Id, IndexRange, Prefix};
use super::message::{MessageHead, Phase};
use crate::api::{MessageId, MessageState, PageParts, Peeked};
use crate::clock::Millis;
use crate::document::port::{Bodies, Document, Index};
use crate::error::Result;

impl Call<'_> {
    pub(super) fn find(&self, id: MessageId) -> Result<Option<Peeked>> {
        let Some(key) = Id::of(id).map(|id| self.layout().message(id)) else { return Ok(None) };
        let found = self.scan(IndexRange::whole_document(key))?.pop();
        found.map_or(Ok(None), |document| self.peeked(document))
    }

    /// It passes over the dead letters among them.
    pub(super) fn peek(&self, page: PageParts) -> Result<Vec<Peeked>> {
        let (mut keys, mut listed) = (self.layout().whole(Prefix::MESSAGE), Vec::new());
        if let Some(after) = page.after {
            keys.start_after(&self.layout().message(Id::of(after).unwrap_or(Id(u64::MAX))));
        }
        while listed.len() < page.count {
            let limit = (page.count - listed.len()).min(CHUNK);
            let documents = self.store.scan(Index::Key, keys.range(), limit, Bodies::With)?;
            let is_last = documents.len() < limit;
            for document in documents {
                keys.start_after(&document.key);
                match self.peeked(document)? {
                    Some(it) if !matches!(it.state, MessageState::Dead { .. }) => listed.push(it),
                    _ => {}
                }
            }
            if is_last {
                break;
            }
            if listed.len() < page.count {
                self.pass_dead_letters(&mut keys)?;
            }
        }
        Ok(listed)
    }

    /// Moves the start of `keys` past the dead letters there, and fetches no payload.
    fn pass_dead_letters(&self, keys: &mut IndexRange) -> Result<()> {
        let (dead, mut limit) = (self.layout().prefix(Prefix::DEAD), 16);
        let is_dead =
            |it: &&Document| it.stamp.order.as_ref().is_some_and(|order| order.starts_with(&dead));
        loop {
            let documents = self.store.scan(Index::Key, keys.range(), limit, Bodies::Without)?;
            if documents.iter().take_while(is_dead).inspect(|it| keys.start_after(&it.key)).count()
                < limit
            {
                return Ok(());
            }
            limit = CHUNK.min(limit * 4);
        }
    }

    /// False if it is gone, or if it is leased and `may_be_leased` is not set.
    pub(super) fn remove(&self, id: MessageId, may_be_leased: bool) -> Result<bool> {
        self.edit_one(Id::of(id), |head, _| {
            (may_be_leased || !head.is_leased()).then_some(Transition::Discarded)
        })
    }

    /// As it is once its timers are applied, which this leaves to others. `None` if that discards it.
    fn peeked(&self, document: Document) -> Result<Option<Peeked>> {
        let Some(found) = self.decode_one(&document)? else { return Ok(None) };
        let message = found.message(document.body);
        let Some(MessageHead { phase, attempts, expires_at, .. }) =
            found.head.at(self.now(), self.settings())
        else {
            return Ok(None);
        };
        let is_expiring = expires_at != Millis::NEVER && !matches!(phase, Phase::Dead { .. });
        let state = match phase {
            Phase::Ready | Phase::Parked => MessageState::Ready,
            Phase::Delayed { until } => MessageState::Delayed { until: until.to_system_time() },
            Phase::Leased { until } => {
                MessageState::Leased { until: until.to_system_time(), consumer: None }
            }
            Phase::Dead { since, reason } => {
                MessageState::Dead { since: since.to_system_time(), reason }
            }
        };
        let expires_at = is_expiring.then(|| expires_at.to_system_time());
        Ok(Some(Peeked {
            message,
            attempts,
            state,
            deliveries: attempts,
            last_error: None,
            expires_at,
        }))
    }
}
