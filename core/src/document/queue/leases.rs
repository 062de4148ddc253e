//! What a receipt can do.

use std::collections::HashSet;

use super::call::{Call, interrupted};
use super::edit::{Edit, Transition};
use super::layout::{Id, Prefix};
use super::message::{LeaseToken, MessageDocument, MessageHead, Phase};
use crate::api::{Nack, Receipt};
use crate::clock::{Millis, Moment, span_ms};
use crate::document::port::Change;
use crate::error::Result;
use crate::limits;

/// What a receipt says.
type Claim = (Id, LeaseToken);

impl Call<'_> {
    /// A deadline is computed before the store is called, and the call may be slow, as in a failover. The
    /// caller would then get a lease with little time left.
    pub(super) fn is_half_spent(&self, deadline: Millis, visibility_ms: u64) -> bool {
        self.now().plus(visibility_ms / 2) > deadline
    }

    /// Says for each receipt whether it was good. Of two alike, only the first is.
    pub(super) fn ack(&self, receipts: &[Receipt]) -> Result<Vec<bool>> {
        let (claim, mut seen) =
            (|it: &Receipt| Some((Id::of(it.id())?, LeaseToken::of(*it))), HashSet::new());
        let tokens: Vec<_> =
            receipts.iter().filter_map(claim).filter(|&it| seen.insert(it)).collect();
        let mut good = if self.ack_unread(&tokens)? {
            seen
        } else {
            self.settle(&tokens, |_, _| Transition::Acked)?
        };
        Ok(receipts.iter().map(|it| claim(it).is_some_and(|it| good.remove(&it))).collect())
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

    /// Acknowledges in one write, with no read. False, with nothing changed, under a cap, or if a message has a group, a
    /// dedupe key or a tenant, is past its token's deadline, or has changed since its take.
    fn ack_unread(&self, tokens: &[Claim]) -> Result<bool> {
        let (now, mut ids) = (self.now(), HashSet::new());
        let is_plain =
            |&(id, token): &Claim| !id.has_labels() && now < token.deadline && ids.insert(id);
        let delete = |&(id, token): &Claim| Change::Delete {
            key: self.layout().message(id),
            expected: token.version,
        };
        let is_acked = !self.rules().has_caps()
            && tokens.iter().all(is_plain)
            && self.write(tokens.iter().map(delete).collect())?;
        if is_acked {
            self.queue.local.recall(ids.into_iter());
            self.rules().has_limits.then(|| self.queue.local.waits.stir());
        }
        Ok(is_acked)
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
        Ok(self.settle(&[(id, LeaseToken::of(receipt))], transition)?.len() == 1)
    }

    /// Applies `transition` to each message whose token is good, and returns those.
    fn settle(
        &self,
        mut tokens: &[Claim],
        transition: impl Fn(MessageHead, Moment) -> Transition,
    ) -> Result<HashSet<Claim>> {
        let (mut retries, mut settled) = (self.retries(), HashSet::new());
        while !tokens.is_empty() {
            let (chunk, rest) = tokens.split_at(retries.chunk.min(tokens.len()));
            let mut good = Vec::new();
            let written = self.plan_settle(chunk, &transition).and_then(|edits| {
                let Some(others) = self.room_to_revive(&edits)? else { return Ok(true) };
                good = edits
                    .iter()
                    .filter_map(|edit| Some((edit.old.id, edit.old.head.token?)))
                    .collect();
                self.commit_beside(edits, others)
            });
            if retries
                .record(chunk.len(), written)
                .map_err(|error| interrupted(error, !settled.is_empty()))?
            {
                tokens = rest;
                settled.extend(good);
            }
        }
        Ok(settled)
    }

    /// It reads the messages, unless this handle remembers all of them with these tokens.
    fn plan_settle(
        &self,
        tokens: &[Claim],
        transition: &impl Fn(MessageHead, Moment) -> Transition,
    ) -> Result<Vec<Edit>> {
        let (ids, tokens) =
            (tokens.iter().map(|token| token.0), tokens.iter().collect::<HashSet<_>>());
        let edits = |found: Vec<MessageDocument>| {
            let now = self.moment();
            let edit = |old: MessageDocument| {
                let head = old.head.clone().at(now.millis(), self.settings())?;
                tokens
                    .contains(&(old.id, head.token?))
                    .then(|| Edit { old, transition: transition(head, now) })
            };
            found.into_iter().filter_map(edit).collect::<Vec<_>>()
        };
        // One that seems to have lapsed may have been extended elsewhere, and a limit could refuse it with no write to tell.
        let (mut remembered, now) = (self.queue.local.recall(ids.clone()), self.now());
        remembered.retain(|it| it.head.is_running(now));
        let remembered = edits(remembered);
        if remembered.len() == tokens.len() {
            Ok(remembered)
        } else {
            self.messages(ids).map(edits)
        }
    }

    /// What must change with an extension of a lease that has lapsed, or `None` if a limit leaves it no room.
    fn room_to_revive(&self, edits: &[Edit]) -> Result<Option<Vec<Change>>> {
        let now = self.now();
        let revives = |edit: &&Edit| {
            !edit.old.head.is_running(now) && edit.new_head().is_some_and(MessageHead::is_leased)
        };
        let is_limited =
            self.rules().limit.counts_leases() || self.rules().tenant_limit.counts_leases();
        let Some(edit) = edits.iter().find(revives).filter(|_| is_limited) else {
            return Ok(Some(Vec::new()));
        };
        // A lapsed lease is tallied until its timer is applied.
        self.apply_timers(Prefix::DUE, now, now)?;
        self.room_for_lease(edit.old.head.tenant_label(), now)
    }
}
