//! What a receive does about timers that are due. It applies all of a few. Of a *crowd*, as when 100,000 delays end at once,
//! it applies only a slice, and chooses those that could put a message before the ones that it would take.

use std::collections::BTreeMap;

use super::call::{Call, scan_each};
use super::layout::{IndexRange, Prefix};
use crate::clock::Millis;
use crate::document::port::{Document, Index};
use crate::error::Result;
use crate::limits::HIGHEST_PRIORITY;

/// So many timers that are due are a crowd.
pub(super) const CROWD: usize = 256;
/// So many of its first are applied in any case, so that a crowd ends though its messages never come first.
const ALWAYS: usize = 2;

/// The part of a crowd to apply.
struct Slice {
    documents: Vec<Document>,
    /// Whether a take would have found expired messages.
    has_expired: bool,
    /// Whether a take would find enough, and no delay is left that could come before that.
    is_enough: bool,
}

impl Call<'_> {
    /// Prepares for a receive of `count` messages. `due` are the first `CROWD` timers that were due at `now`, if the caller
    /// has read them. Returns whether any may be left.
    pub(super) fn catch_up(
        &self,
        mut due: Option<Vec<Document>>,
        count: usize,
        takes_turns: bool,
        now: Millis,
    ) -> Result<bool> {
        let (mut retries, mut applied) = (self.retries(), 0);
        loop {
            let limit = retries.chunk.min(CROWD);
            let due = due.take().map_or_else(
                || self.scan(self.layout().up_to(Prefix::DUE, now).first(Index::Timer, limit)),
                Ok,
            )?;
            let is_crowd = due.len() >= limit;
            let Slice { documents, has_expired, is_enough } = match is_crowd {
                true => self.slice(due, Some(count).filter(|_| !takes_turns), now)?,
                false => Slice { documents: due, has_expired: false, is_enough: true },
            };
            if retries.record(documents.len(), self.apply(&documents, now))? {
                applied += documents.len();
                if (is_enough || applied >= count) && !has_expired {
                    return Ok(is_crowd);
                }
            }
        }
    }

    /// `take` is how many messages will be taken from the front of the ready range, if that is where they come from.
    fn slice(&self, due: Vec<Document>, take: Option<usize>, now: Millis) -> Result<Slice> {
        let (layout, limit) = (self.layout(), due.len());
        let scans = vec![
            layout.whole(Prefix::READY).first(Index::Order, take.unwrap_or(1)),
            layout.whole(Prefix::LEASED).first(Index::Order, limit),
            // Version 0.1.0 gave all delayed messages this one order, which tells no priority.
            IndexRange::only(layout.prefix(Prefix::DELAYED)).first(Index::Order, 1),
            layout.whole(Prefix::SCHEDULE).first(Index::Key, limit),
        ];
        let answers = scan_each(self.store, scans)?;
        let [front, leased, unsorted, schedules] = [0, 1, 2, 3].map(|index| &answers[index]);
        let last = front
            .last()
            .filter(|_| Some(front.len()) == take)
            .map(|it| self.decode_one(it))
            .transpose()?
            .flatten();
        let lags = 0..=last.as_ref().map_or(HIGHEST_PRIORITY, |last| last.rank().lag);
        let scans =
            lags.map(|lag| layout.delayed_up_to(lag, now).first(Index::Order, limit)).collect();
        let ended = scan_each(self.store, scans)?.into_iter().flatten().take(limit);
        let mut chosen: Vec<_> = ended.collect();
        let is_enough = last.is_some() && chosen.len() < limit;

        // Behind the crowd's delays there may be timers that no scan above has reached, or the only ones that give a message.
        let is_blind =
            leased.len() == limit || !unsorted.is_empty() || last.is_none() && chosen.is_empty();
        let is_delayed = |it: &Document| {
            it.stamp
                .order
                .as_ref()
                .is_some_and(|order| layout.rest(Prefix::DELAYED, order).is_some())
        };
        let is_due = |it: &&Document| self.is_due(it, now);
        chosen.extend(
            (0..)
                .zip(due)
                .filter(|(index, it)| is_blind || *index < ALWAYS || !is_delayed(it))
                .map(|it| it.1),
        );
        chosen.extend(front.iter().chain(leased).chain(schedules).filter(is_due).cloned());
        let by_key: BTreeMap<_, _> = chosen.into_iter().map(|it| (it.key.clone(), it)).collect();
        Ok(Slice {
            documents: by_key.into_values().collect(),
            is_enough,
            has_expired: front.iter().any(|it| is_due(&it)),
        })
    }
}
