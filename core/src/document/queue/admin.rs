//! Looking into a queue, and redriving.

use super::call::{CHUNK, Call, interrupted};
use super::edit::{Edit, Transition};
use super::heads::Discards;
use super::layout::{Id, Prefix};
use super::message::{MessageDocument, MessageHead, Phase};
use crate::api::{DeadLetter, MessageId, PageParts, QueueStats};
use crate::clock::Millis;
use crate::document::port::{Bodies, Index};
use crate::error::Result;

/// The most heads that `stats` reads to find the message that has been ready for longest.
const AGE_HEADS: usize = 10_000;

impl Call<'_> {
    pub(super) fn stats(&self) -> Result<QueueStats> {
        self.apply_due_timers()?;
        let layout = self.layout();
        let tally = |prefix| self.store.tally(layout.whole(prefix).range());
        let (ready, parked) = (tally(Prefix::READY)?, tally(Prefix::PARKED)?);
        let (delayed, leased) = (tally(Prefix::DELAYED)?, tally(Prefix::LEASED)?);
        let (dead, aside) = (tally(Prefix::DEAD)?, tally(Prefix::DAMAGED)?);

        let first = ready.least_key.iter().chain(&parked.least_key).min();
        let waiting = ready.documents + parked.documents;
        let ready_since = first.map_or(Ok(None), |first| self.ready_since(first, waiting))?;
        let counter = layout.prefix(Prefix::DISCARDS);
        let (_, discards) = self.fetch([counter.clone()])?.get::<Discards>(&counter)?;
        Ok(QueueStats {
            ready: waiting,
            delayed: delayed.documents,
            leased: leased.documents,
            dead: dead.documents + aside.documents,
            bytes: [ready, parked, delayed, leased, dead, aside]
                .iter()
                .map(|it| it.body_bytes)
                .sum(),
            discarded: discards.map_or(0, |count| count.0),
            oldest_ready_age: ready_since.map(|since| self.now().since(since)),
            is_paused: self.queue.is_paused,
            ..QueueStats::default()
        })
    }

    /// Reads at most one document of each state, where `stats` counts them all.
    pub(super) fn has_pending(&self) -> Result<bool> {
        self.apply_due_timers()?;
        for prefix in [Prefix::DELAYED, Prefix::LEASED, Prefix::READY, Prefix::PARKED] {
            let values = self.layout().whole(prefix);
            if !self.store.scan(Index::Order, values.range(), 1, Bodies::Without)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The earliest time at which one of the `waiting` ready messages became so. `first` is their least
    /// key. No index has that time, so this reads heads in the order of their enqueues. None is ready
    /// before its enqueue, so the search ends with the first that was enqueued after the best so far.
    fn ready_since(&self, first: &str, mut waiting: u64) -> Result<Option<Millis>> {
        let mut keys = self.layout().whole(Prefix::MESSAGE);
        keys.0.start = first.to_owned().min(keys.0.end.clone());
        let (mut best, mut read) = (None::<Millis>, 0);
        while read < AGE_HEADS {
            let limit = (read * 9).clamp(1, CHUNK);
            let page = self.store.scan(Index::Key, keys.range(), limit, Bodies::Without)?;
            for document in &page {
                let found = MessageDocument::decode(self.layout(), document);
                let Ok(MessageDocument { head, .. }) = found else { continue };
                if matches!(head.phase, Phase::Ready | Phase::Parked) {
                    best =
                        best.into_iter().chain([head.ready_at.unwrap_or(head.enqueued_at)]).min();
                    waiting = waiting.saturating_sub(1);
                }
                if waiting == 0 || best.is_some_and(|best| best <= head.enqueued_at) {
                    return Ok(best);
                }
            }
            let Some(last) = page.get(limit - 1) else { break };
            keys.start_after(&last.key);
            read += limit;
        }
        Ok(best)
    }

    pub(super) fn dead_letters(&self, page: PageParts) -> Result<Vec<DeadLetter>> {
        self.apply_due_timers()?;
        let layout = self.layout();
        let (mut values, mut letters) = (layout.whole(Prefix::DEAD), Vec::new());
        if let Some(after) = page.after {
            values.start_after(&layout.by_id(Prefix::DEAD, Id::of(after).unwrap_or(Id(u64::MAX))));
        }
        while letters.len() < page.count {
            let limit = CHUNK.min(page.count - letters.len());
            let documents = self.store.scan(Index::Order, values.range(), limit, Bodies::With)?;
            let is_last = documents.len() < limit;
            for document in documents {
                let Some(found) = self.decode_one(&document)? else { continue };
                let MessageHead { phase: Phase::Dead { since, reason }, attempts, .. } =
                    &found.head
                else {
                    self.set_aside(&document)?;
                    continue;
                };
                document.stamp.order.inspect(|order| values.start_after(order));
                let (message, died_at) = (found.message(document.body), since.to_system_time());
                letters.push(DeadLetter::new(message, *attempts, reason.clone(), died_at));
            }
            if is_last {
                break;
            }
        }
        Ok(letters)
    }

    pub(super) fn redrive(&self, id: MessageId) -> Result<bool> {
        let mut retries = self.retries();
        loop {
            let Some(old) = self.messages(Id::of(id))?.pop() else { return Ok(false) };
            let now = self.now();
            let dead = old.head.clone().at(now, self.settings()).filter(MessageHead::is_dead);
            let Some(dead) = dead else { return Ok(false) };
            if self.commit(vec![Edit { old, transition: self.redriven(dead, now) }])? {
                return Ok(true);
            }
            retries.lost(1)?;
        }
    }

    pub(super) fn redrive_all(&self) -> Result<u64> {
        self.apply_due_timers()?;
        let (dead, mut count) = (self.layout().whole(Prefix::DEAD), 0);
        let transition = |head: &MessageHead| self.redriven(head.clone(), self.now());
        let outcome = self.edit_all(Index::Order, dead, &mut count, transition);
        outcome.map(|()| count).map_err(|error| interrupted(error, count > 0))
    }

    fn redriven(&self, mut head: MessageHead, now: Millis) -> Transition {
        head.redrive(now);
        self.transition_at(head, now)
    }
}
