//! Granting leases.

use std::collections::{HashMap, HashSet};

use super::call::{Call, new_version};
use super::edit::Edit;
use super::layout::Prefix;
use super::message::{LeaseToken, MessageDocument, MessageHead, Phase};
use crate::api::{Lease, ReceiveParts};
use crate::clock::{Millis, span_ms};
use crate::document::port::{Bodies, Document, Index, Taken, Timers};
use crate::error::{Error, Result};

pub(super) enum Received {
    /// There may be none, though the queue is not known to be empty.
    Leases(Vec<Lease>),
    /// Unless the queue is changed, nothing can be delivered before this time.
    NothingUntil(Millis),
}

impl Call<'_> {
    /// Leases what is deliverable now.
    pub(super) fn lease(&self, request: ReceiveParts<'_>) -> Result<Received> {
        if self.queue.is_paused {
            return Ok(Received::NothingUntil(Millis::NEVER));
        }
        self.prune(request.count)?;
        let layout = self.layout();
        let visibility_ms = span_ms(request.visibility.unwrap_or(self.settings().visibility));
        let (ready, all) = (layout.whole(Prefix::READY), layout.whole(Prefix::DUE));
        let mut retries = self.retries();
        loop {
            let count = self.count_within_bytes(request)?;
            let (now, token) = (self.now(), self.new_token(visibility_ms));
            let (due, stamp) =
                (layout.up_to(Prefix::DUE, now), MessageDocument::lease_stamp(layout, token));
            let limit = retries.chunk;
            let timers =
                Timers { due: due.range(), later: due.range().end..all.range().end, limit };
            let due = match self.store.take_unless_due(ready.range(), count, &stamp, timers)? {
                Taken::Documents(taken) => {
                    return self.grant(taken, token, visibility_ms, now).map(Received::Leases);
                }
                Taken::Empty(None) => return Ok(Received::NothingUntil(Millis::NEVER)),
                Taken::Empty(Some(timer)) => {
                    return Ok(Received::NothingUntil(
                        layout.time(Prefix::DUE, &timer).unwrap_or(now),
                    ));
                }
                Taken::Due(due) => due,
            };
            let edits = self.edits_of(&due, |head| self.transition_at(head.clone(), now))?;
            if retries.record(due.len(), self.commit(edits))? {
                // Timers that fall due from here on are left to the next receive, or this might never take.
                if due.len() == limit {
                    self.apply_timers(Prefix::DUE, now, now)?;
                }
                let (count, token) =
                    (self.count_within_bytes(request)?, self.new_token(visibility_ms));
                let taken = self.store.take(
                    ready.range(),
                    count,
                    &MessageDocument::lease_stamp(layout, token),
                )?;
                return self.grant(taken, token, visibility_ms, now).map(Received::Leases);
            }
        }
    }

    fn new_token(&self, visibility_ms: u64) -> LeaseToken {
        LeaseToken { version: new_version(), deadline: self.deadline(visibility_ms) }
    }

    /// The take began at `asked_at`. It may have found a message that was committed after the timers were read.
    fn grant(
        &self,
        taken: Vec<Document>,
        token: LeaseToken,
        visibility_ms: u64,
        asked_at: Millis,
    ) -> Result<Vec<Lease>> {
        let checked = self.decode(&taken).and_then(|mut valid| {
            self.expire(
                valid.extract_if(.., |found| found.head.expires_at <= asked_at).collect(),
                asked_at,
            )?;
            if self.is_half_spent(token.deadline, visibility_ms) {
                self.renew(valid, visibility_ms)
            } else {
                Ok(valid)
            }
        });
        let mut valid = checked.map_err(Error::with_unknown_outcome)?;
        valid.sort_unstable_by_key(MessageDocument::rank);
        let mut bodies: HashMap<_, _> = taken.into_iter().map(|it| (it.key, it.body)).collect();
        let (layout, now) = (self.layout(), self.now());
        let leases = valid.into_iter().filter_map(|found| {
            let message = found.message(bodies.remove(&layout.message(found.id))?);
            let left = found.head.ttl_ms.map(|_| found.head.expires_at.since(now));
            Some(Lease::new(message, token.to_u128(), found.head.attempts).with_ttl_left(left))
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

    /// How many of the first ready messages the request's `max_bytes` allows. Only a tally tells the
    /// size of bodies without fetching them, so this halves the batch until its tally fits.
    fn count_within_bytes(&self, request: ReceiveParts<'_>) -> Result<usize> {
        let Some(max_bytes) = request.max_bytes.filter(|_| request.count > 1) else {
            return Ok(request.count);
        };
        let ready = self.layout().whole(Prefix::READY);
        let mut first =
            self.store.scan(Index::Order, ready.range(), request.count, Bodies::Without)?;
        while let [before @ .., last] = &first[..]
            && let Some(end) = last.stamp.order.as_deref().filter(|_| !before.is_empty())
        {
            let head_bytes: usize = before.iter().map(|document| document.head.len()).sum();
            let body_bytes = self.store.tally(ready.range().start..end)?.body_bytes;
            if body_bytes + (head_bytes as u64) < max_bytes as u64 {
                break;
            }
            first.truncate(first.len().div_ceil(2));
        }
        Ok(first.len().max(1))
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
