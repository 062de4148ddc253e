//! What a receipt can do.

use std::collections::HashSet;

use super::call::{Call, interrupted};
use super::edit::{Edit, Transition};
use super::layout::Id;
use super::message::{LeaseToken, MessageDocument, MessageHead, Phase};
use crate::api::{Nack, Receipt};
use crate::clock::{Millis, Moment, span_ms};
use crate::document::port::Change;
use crate::error::Result;
use crate::limits;

impl Call<'_> {
    /// A deadline is computed before the store is called, and the call may be slow, as in a failover. The
    /// caller would then get a lease with little time left.
    pub(super) fn is_half_spent(&self, deadline: Millis, visibility_ms: u64) -> bool {
        self.now().plus(visibility_ms / 2) > deadline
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
        let deadline = self.deadline(visibility_ms);
        let extend = || {
            self.settle_one(receipt, |head, _| {
                head.phase = Phase::Leased { until: self.deadline(visibility_ms) };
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
