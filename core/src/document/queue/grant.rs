//! Taking messages, and making leases of those that have been stored as leased.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use super::call::{Call, new_version, scan_each};
use super::edit::Edit;
use super::layout::{IndexRange, TenantLabel};
use super::message::{LeaseToken, MessageDocument, MessageHead, Phase};
use crate::api::{Lease, ReceiveParts};
use crate::clock::{Millis, span_ms};
use crate::document::port::Document;
use crate::document::takes::Most;
use crate::error::{Error, Result};

impl Call<'_> {
    /// A tenant with no rival and no limit needs no turns, so its receivers need not wait for each other.
    pub(super) fn take_from(
        &self,
        tenant: &TenantLabel,
        request: ReceiveParts<'_>,
        now: Millis,
    ) -> Result<Vec<Lease>> {
        let ready = self.layout().ready_of(tenant);
        let count = self.count_within_bytes(&ready, request)?;
        let stamp = MessageDocument::lease_stamp(self.layout(), tenant, self.new_token(request));
        self.grant_taken(self.store.take(ready.range(), count, &stamp)?, request, now)
    }

    fn visibility_ms(&self, request: ReceiveParts<'_>) -> u64 {
        span_ms(request.visibility.unwrap_or(self.settings().visibility))
    }

    pub(super) fn new_token(&self, request: ReceiveParts<'_>) -> LeaseToken {
        LeaseToken { version: new_version(), deadline: self.deadline(self.visibility_ms(request)) }
    }

    /// The take began at `asked_at`. It may have found a message that was committed after the timers were read.
    pub(super) fn grant_taken(
        &self,
        taken: Vec<Document>,
        request: ReceiveParts<'_>,
        asked_at: Millis,
    ) -> Result<Vec<Lease>> {
        let grant = || {
            let mut valid = self.decode(&taken)?;
            let expired = valid.extract_if(.., |found| found.head.expires_at <= asked_at).collect();
            self.expire(expired, asked_at)?;
            valid.sort_unstable_by_key(MessageDocument::rank);
            let mut bodies: HashMap<_, _> = taken.into_iter().map(|it| (it.key, it.body)).collect();
            let with_body = |found: MessageDocument| {
                bodies.remove(&self.layout().message(found.id)).map(|body| (found, body))
            };
            self.grant(valid.into_iter().filter_map(with_body).collect(), request)
        };
        grant().map_err(Error::with_unknown_outcome)
    }

    /// Leaves out those that have been removed since they were leased.
    pub(super) fn with_bodies(
        &self,
        leased: Vec<MessageDocument>,
    ) -> Result<Vec<(MessageDocument, Bytes)>> {
        let scans = leased
            .iter()
            .map(|it| IndexRange::whole_document(self.layout().message(it.id)))
            .collect();
        let found = scan_each(self.store, scans)?;
        Ok(leased
            .into_iter()
            .zip(found)
            .filter_map(|(it, mut found)| Some((it, found.pop()?.body)))
            .collect())
    }

    /// Makes leases of messages that have been stored as leased, in the same order.
    pub(super) fn grant(
        &self,
        mut leased: Vec<(MessageDocument, Bytes)>,
        request: ReceiveParts<'_>,
    ) -> Result<Vec<Lease>> {
        let visibility_ms = self.visibility_ms(request);
        let first = leased.first().and_then(|it| it.0.head.token);
        if first.is_some_and(|token| self.is_half_spent(token.deadline, visibility_ms)) {
            let renewed =
                self.renew(leased.iter().map(|it| it.0.clone()).collect(), visibility_ms)?;
            let renewed: HashSet<_> = renewed.iter().map(|it| it.id).collect();
            leased.retain(|it| renewed.contains(&it.0.id));
        }
        let now = self.now();
        let leases = leased.into_iter().filter_map(|(found, body)| {
            let left = found.head.ttl_ms.map(|_| found.head.expires_at.since(now));
            let lease =
                Lease::new(found.message(body), found.head.token?.to_u128(), found.head.attempts);
            self.queue.local.remember(found);
            Some(lease.with_ttl_left(left))
        });
        Ok(leases.collect())
    }

    /// Takes back the leases of messages that had expired before their take.
    fn expire(&self, taken: Vec<MessageDocument>, now: Millis) -> Result<()> {
        if taken.is_empty() {
            return Ok(());
        }
        let edit = |old: &MessageDocument| {
            let attempts = old.head.attempts.saturating_sub(1);
            let ready =
                MessageHead { phase: Phase::Ready, token: None, attempts, ..old.head.clone() };
            Edit { old: old.clone(), transition: self.transition_at(ready, now) }
        };
        self.edit_taken(taken, edit).map(drop)
    }

    /// How many of the first messages in `ready` the request's `max_bytes` allows.
    pub(super) fn count_within_bytes(
        &self,
        ready: &IndexRange,
        request: ReceiveParts<'_>,
    ) -> Result<usize> {
        Most { documents: request.count, bytes: request.max_bytes }
            .count_in(self.store, ready.range())
    }

    /// Gives the leases of a slow take a new deadline.
    fn renew(
        &self,
        taken: Vec<MessageDocument>,
        visibility_ms: u64,
    ) -> Result<Vec<MessageDocument>> {
        let until = || self.deadline(visibility_ms);
        self.edit_taken(taken, |old| Edit::moved(old.clone(), Phase::Leased { until: until() }))
    }

    /// Leaves out, and does not return, those that another call has changed.
    fn edit_taken(
        &self,
        mut taken: Vec<MessageDocument>,
        edit: impl Fn(&MessageDocument) -> Edit,
    ) -> Result<Vec<MessageDocument>> {
        let mut retries = self.retries();
        while !self.commit(taken.iter().map(&edit).collect())? {
            retries.lost(taken.len())?;
            let stored = self.messages(taken.iter().map(|found| found.id))?;
            let stored: HashSet<_> = stored.iter().map(|it| (it.id, it.version)).collect();
            taken.retain(|found| stored.contains(&(found.id, found.version)));
        }
        Ok(taken)
    }
}
