//! Granting leases, and what a receipt can do.

use std::collections::{HashMap, HashSet};

use super::call::{Call, interrupted, new_version};
use super::edit::{Edit, Transition};
use super::layout::{Id, Prefix};
use super::message::{LeaseToken, MessageDocument, MessageHead, Phase};
use crate::api::{Lease, Nack, Receipt, ReceiveParts};
use crate::clock::{Millis, Moment, span_ms};
use crate::document::port::{Bodies, Change, Index};
use crate::error::Result;
use crate::limits;

impl Call<'_> {
    /// Leases what is deliverable now.
    pub(super) fn lease(&self, request: ReceiveParts<'_>) -> Result<Vec<Lease>> {
        self.prune(request.count)?;
        self.apply_due_timers()?;
        let (layout, count) = (self.layout(), self.count_within_bytes(request)?);
        if count == 0 {
            return Ok(Vec::new());
        }
        let visibility_ms = span_ms(request.visibility.unwrap_or(self.settings().visibility));
        let deadline = self.moment().after(visibility_ms);
        let token = LeaseToken { version: new_version(), deadline };
        let stamp = MessageDocument::lease_stamp(layout, token);
        let taken = self.store.take(layout.whole(Prefix::READY).range(), count, &stamp)?;
        let mut valid = self.decode(&taken)?;
        if self.is_half_spent(deadline, visibility_ms) {
            valid = self.renew(valid, visibility_ms)?;
        }
        valid.sort_unstable_by_key(MessageDocument::rank);
        let mut bodies: HashMap<_, _> = taken.into_iter().map(|it| (it.key, it.body)).collect();
        let now = self.now();
        let leases = valid.into_iter().filter_map(|found| {
            let message = found.message(bodies.remove(&layout.message(found.id))?);
            let left = found.head.ttl_ms.map(|_| found.head.expires_at.since(now));
            Some(Lease::new(message, token.to_u128(), found.head.attempts).with_ttl_left(left))
        });
        Ok(leases.collect())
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
        Ok(first.len())
    }

    /// A deadline is computed before the store is called, and the call may be slow, as in a failover. The
    /// caller would then get a lease with little time left.
    fn is_half_spent(&self, deadline: Millis, visibility_ms: u64) -> bool {
        self.now().plus(visibility_ms / 2) > deadline
    }

    /// Gives the leases of a slow take a new deadline. Leaves out those that another call has changed.
    fn renew(
        &self,
        mut taken: Vec<MessageDocument>,
        visibility_ms: u64,
    ) -> Result<Vec<MessageDocument>> {
        let mut retries = self.retries();
        loop {
            let phase = Phase::Leased { until: self.moment().after(visibility_ms) };
            let edit = |old: &MessageDocument| Edit::moved(old.clone(), phase.clone());
            if self.commit(taken.iter().map(edit).collect())? {
                return Ok(taken);
            }
            retries.lost(taken.len())?;
            let stored = self.messages(taken.iter().map(|found| found.id))?;
            let stored: HashSet<_> = stored.iter().map(|it| (it.id, it.version)).collect();
            taken.retain(|found| stored.contains(&(found.id, found.version)));
        }
    }

    pub(super) fn ack(&self, receipts: &[Receipt]) -> Result<usize> {
        let mut seen = HashSet::new();
        let tokens = receipts.iter().filter(|&&receipt| seen.insert(receipt));
        let tokens: Vec<_> =
            tokens.filter_map(|&it| Some((Id::of(it.id())?, LeaseToken::of(it)))).collect();
        if self.ack_unread(&tokens)? {
            return Ok(tokens.len());
        }
        self.settle(&tokens, |_, _| Transition::Acked)
    }

    /// `nack` has been checked.
    pub(super) fn nack(&self, receipt: Receipt, nack: &Nack) -> Result<bool> {
        self.settle_one(receipt, |head, now| {
            head.token = None;
            match nack {
                Nack::After(delay) | Nack::Retry(delay, _) => {
                    let retry_at =
                        if delay.is_zero() { now.millis() } else { now.after(span_ms(*delay)) };
                    head.fail(now.millis(), retry_at, self.settings());
                }
                Nack::DeadLetter(reason) => {
                    head.dead_letter(now.millis(), limits::cut(reason, limits::TEXT_BYTES));
                }
            }
        })
    }

    pub(super) fn release(&self, receipt: Receipt, delay_ms: u64) -> Result<bool> {
        self.settle_one(receipt, |head, now| {
            (head.token, head.attempts) = (None, head.attempts.saturating_sub(1));
            head.requeue(
                now.millis(),
                if delay_ms == 0 { now.millis() } else { now.after(delay_ms) },
            );
        })
    }

    pub(super) fn extend(&self, receipt: Receipt, visibility_ms: u64) -> Result<bool> {
        let deadline = self.moment().after(visibility_ms);
        let extend = || {
            self.settle_one(receipt, |head, now| {
                head.phase = Phase::Leased { until: now.after(visibility_ms) };
            })
        };
        let is_good = extend()?;
        if is_good && self.is_half_spent(deadline, visibility_ms) {
            return extend().map_err(|error| interrupted(error, true));
        }
        Ok(is_good)
    }

    /// Acknowledges in one write, with no read. False, with nothing changed, if a message has a group or a
    /// dedupe key, is past its token's deadline, or has changed since its take.
    fn ack_unread(&self, tokens: &[(Id, LeaseToken)]) -> Result<bool> {
        let (now, mut ids) = (self.now(), HashSet::new());
        let is_plain = |&(id, token): &(Id, LeaseToken)| {
            !id.has_group_or_key() && now < token.deadline && ids.insert(id)
        };
        let delete = |&(id, token): &(Id, LeaseToken)| Change::Delete {
            key: self.layout().message(id),
            expected: token.version,
        };
        Ok(tokens.iter().all(is_plain) && self.write(tokens.iter().map(delete).collect())?)
    }

    fn settle_one(
        &self,
        receipt: Receipt,
        change: impl Fn(&mut MessageHead, Moment),
    ) -> Result<bool> {
        let Some(id) = Id::of(receipt.id()) else { return Ok(false) };
        let transition = |mut head, now: Moment| {
            change(&mut head, now);
            self.transition_at(head, now.millis())
        };
        Ok(self.settle(&[(id, LeaseToken::of(receipt))], transition)? == 1)
    }

    /// Applies `transition` to each message whose token is good, and returns the count.
    fn settle(
        &self,
        mut tokens: &[(Id, LeaseToken)],
        transition: impl Fn(MessageHead, Moment) -> Transition,
    ) -> Result<usize> {
        let (mut retries, mut count) = (self.retries(), 0);
        while !tokens.is_empty() {
            let (chunk, rest) = tokens.split_at(retries.chunk.min(tokens.len()));
            let edits = self.plan_settle(chunk, &transition);
            let settled = edits.as_ref().map_or(0, Vec::len);
            let written = retries.record(chunk.len(), edits.and_then(|edits| self.commit(edits)));
            if written.map_err(|error| interrupted(error, count > 0))? {
                (tokens, count) = (rest, count + settled);
            }
        }
        Ok(count)
    }

    fn plan_settle(
        &self,
        tokens: &[(Id, LeaseToken)],
        transition: &impl Fn(MessageHead, Moment) -> Transition,
    ) -> Result<Vec<Edit>> {
        let found = self.messages(tokens.iter().map(|token| token.0).collect::<HashSet<_>>())?;
        let (tokens, now) = (tokens.iter().collect::<HashSet<_>>(), self.moment());
        let edit = |old: MessageDocument| {
            let head = old.head.clone().at(now.millis(), self.settings())?;
            let is_good = tokens.contains(&(old.id, head.token?));
            is_good.then(|| Edit { old, transition: transition(head, now) })
        };
        Ok(found.into_iter().filter_map(edit).collect())
    }
}
