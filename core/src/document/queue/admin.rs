//! Listing dead letters, and redriving them.

use super::call::{CHUNK, Call, interrupted};
use super::edit::Transition;
use super::layout::{Id, Prefix};
use super::message::{MessageHead, Phase};
use crate::api::{DeadLetter, MessageId, PageParts};
use crate::clock::Millis;
use crate::document::port::{Bodies, Index};
use crate::error::Result;

impl Call<'_> {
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
        self.edit_one(Id::of(id), |head, now| head.is_dead().then(|| self.redriven(head, now)))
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
