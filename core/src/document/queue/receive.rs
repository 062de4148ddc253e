//! A receive: a plain take where that will do, and otherwise rounds of turns.

use std::sync::atomic::Ordering::SeqCst;

use super::call::{CHUNK, Call};
use super::layout::{Prefix, TenantLabel};
use super::message::MessageDocument;
use super::overdue::CROWD;
use super::turns::{End, Front, Round, Wanted};
use crate::api::{Lease, ReceiveParts};
use crate::clock::Millis;
use crate::document::port::Document;
use crate::document::takes::{Most, Taken, Timers};
use crate::error::{Error, Result};

pub(super) enum Received {
    /// At least one.
    Leases(Vec<Lease>),
    /// A message may become deliverable at `until`. If it `is_sure`, none does before, unless the store tells of a change.
    Nothing { until: Millis, is_sure: bool },
}

/// What one look at a queue has led to.
enum Look {
    Done(Received),
    /// Timers are due. These are the first, if they have been read.
    Due(Option<Vec<Document>>),
    /// The other way to receive is the right one.
    Switch,
}

impl Received {
    const UNSURE: Self = Self::Nothing { until: Millis::NEVER, is_sure: false };

    fn of(leases: Vec<Lease>) -> Self {
        if leases.is_empty() { Self::UNSURE } else { Self::Leases(leases) }
    }
}

impl Call<'_> {
    /// Leases what is deliverable now.
    pub(super) fn lease(&self, request: ReceiveParts<'_>) -> Result<Received> {
        if self.rules().is_paused {
            return Ok(Received::Nothing { until: self.tick_all(self.now())?, is_sure: true });
        }
        self.prune(request.count)?;
        let (mut takes_turns, mut retries) =
            (self.queue.local.takes_turns.load(SeqCst), self.retries());
        // Once timers have been applied, those that fall due later are left to the next receive, or this might never take.
        let (mut minds_timers, mut are_timers_left) = (true, false);
        loop {
            let now = self.now();
            let look = match takes_turns {
                true => self.look_in_turns(request, minds_timers, now)?,
                false => self.look_plainly(request, minds_timers, now)?,
            };
            match look {
                Look::Done(Received::Nothing { until, .. })
                    if are_timers_left && (until <= now || !takes_turns) =>
                {
                    (minds_timers, are_timers_left) = (true, false);
                }
                Look::Done(received) => return Ok(received),
                Look::Due(due) => {
                    are_timers_left = self.catch_up(due, request.count, takes_turns, now)?;
                    minds_timers = false;
                }
                Look::Switch => {
                    takes_turns.then(|| retries.lost(1)).transpose()?;
                    takes_turns = !takes_turns;
                }
            }
        }
    }

    /// One call of the store, which takes unless a tenant is in the line or a timer is due.
    fn look_plainly(
        &self,
        request: ReceiveParts<'_>,
        minds_timers: bool,
        now: Millis,
    ) -> Result<Look> {
        let (layout, unnamed, has_limits) =
            (self.layout(), TenantLabel::default(), self.rules().has_limits);
        let (ready, all) = (layout.ready_of(&unnamed), layout.whole(Prefix::DUE));
        let most = Most {
            documents: if has_limits { 0 } else { request.count },
            bytes: request.max_bytes,
        };
        let (line, token) = (layout.prefix(Prefix::LINE), self.new_token(request));
        let due_end =
            if minds_timers { layout.up_to(Prefix::DUE, now).0.end } else { all.0.start.clone() };
        let timers = Timers { due: &line..&due_end, later: &due_end..&all.0.end, limit: CROWD };
        let stamp = MessageDocument::lease_stamp(layout, &unnamed, token);
        let is_in_line =
            |it: &Document| it.stamp.timer.as_ref().is_some_and(|timer| timer.starts_with(&line));
        Ok(match self.store.take_unless_due(ready.range(), most, &stamp, timers)? {
            Taken::Documents(_) if has_limits => Look::Switch,
            Taken::Documents(taken) => {
                Look::Done(Received::of(self.grant_taken(taken, request, now)?))
            }
            Taken::Empty(timer) => {
                let until =
                    timer.map_or(Millis::NEVER, |it| layout.time(Prefix::DUE, &it).unwrap_or(now));
                Look::Done(Received::Nothing { until, is_sure: true })
            }
            Taken::Due(due) if due.first().is_some_and(is_in_line) => Look::Switch,
            Taken::Due(due) => Look::Due(Some(due)),
        })
    }

    fn look_in_turns(
        &self,
        request: ReceiveParts<'_>,
        minds_timers: bool,
        now: Millis,
    ) -> Result<Look> {
        let (local, has_limits) = (&self.queue.local, self.rules().has_limits);
        // Under a limit no take will do, so the wait comes before the read that it would outdate.
        let mut passage = has_limits.then(|| local.receives.pass());
        let front = self.front(request.count.min(CHUNK))?;
        local.takes_turns.store(!front.is_empty(), SeqCst);
        if minds_timers && front.first_timer <= now {
            return Ok(Look::Due(None));
        }
        match front.lone_tenant().filter(|_| !has_limits) {
            Some(lone) if lone.is_named() => {
                let leases = self.take_from(&lone, request, now)?;
                if !leases.is_empty() {
                    return Ok(Look::Done(Received::Leases(leases)));
                }
            }
            Some(_) => {
                local.takes_turns.store(false, SeqCst);
                return Ok(Look::Switch);
            }
            None => {}
        }
        let front = passage.is_some().then_some(front);
        passage.get_or_insert_with(|| local.receives.pass());
        let (leased, nothing) = self.rounds(front, request)?;
        drop(passage);
        if leased.is_empty() {
            return Ok(Look::Done(nothing));
        }
        let leases = self.with_bodies(leased).and_then(|it| self.grant(it, request));
        leases.map(|leases| Look::Done(Received::of(leases))).map_err(Error::with_unknown_outcome)
    }

    /// Leases until `request` is met or nothing is left. Returns the messages, and what to answer if there is none.
    fn rounds(
        &self,
        mut front: Option<Front>,
        request: ReceiveParts<'_>,
    ) -> Result<(Vec<MessageDocument>, Received)> {
        let (mut all, mut retries) = (Vec::new(), self.retries());
        let mut rest = request;
        // Rounds that lease nothing clear the line of tenants that have nothing to give, and read more of it each time.
        let mut reach = 1;
        loop {
            let count = rest.count.min(retries.chunk);
            let mut round = || {
                let front = front
                    .take()
                    .map_or_else(|| self.front(count.max(reach).min(retries.chunk)), Ok)?;
                let unnamed = self.count_within_bytes(&self.layout().whole(Prefix::READY), rest)?;
                let wanted = Wanted {
                    count,
                    bytes: rest.max_bytes.unwrap_or(usize::MAX).max(1),
                    unnamed,
                    token: self.new_token(request),
                };
                let first_timer = front.first_timer;
                match self.round(front, wanted, self.now())? {
                    Some(round) => {
                        retries.record(count, Ok(true)).map(|_| Some((round, first_timer)))
                    }
                    None => retries.lost(count).map(|()| None),
                }
            };
            let (Round { leased, has_moved, end }, first_timer) = match round() {
                Ok(Some(round)) => round,
                Ok(None) => continue,
                // The leases so far must reach the caller. The next call meets the error, if it lasts.
                Err(_) if !all.is_empty() => return Ok((all, Received::UNSURE)),
                Err(error) => return Err(error),
            };
            let sizes = leased
                .iter()
                .map(|it| Some(it.head.notes.payload_bytes? as usize + it.head.attributes.len()));
            let bytes = sizes.sum::<Option<usize>>().unwrap_or(usize::MAX);
            (rest.count, rest.max_bytes) =
                (rest.count - leased.len(), rest.max_bytes.map(|left| left.saturating_sub(bytes)));
            let is_met = !leased.is_empty() && (rest.count == 0 || rest.max_bytes == Some(0));
            reach = if leased.is_empty() { CHUNK.min(reach * 8) } else { 1 };
            all.extend(leased);
            let (until, is_sure) = match end {
                End::Open if !is_met && has_moved => continue,
                End::Open => (Millis::NEVER, false),
                End::Paced(until) => (until, true),
                End::Spent(until) => (until, false),
            };
            return Ok((all, Received::Nothing { until: until.min(first_timer), is_sure }));
        }
    }
}
