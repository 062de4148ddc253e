//! Resending one sink's backlog in order.

use std::ops::ControlFlow::{self, Break, Continue};
use std::slice;
use std::sync::atomic::Ordering::SeqCst;

use super::backlog::may_be_owed;
use super::discards::Discards;
use super::failure::SinkErrorKind;
use super::link::Link;
use super::owed::Owed;
use super::record::BacklogRecord;
use super::report::Cause;
use crate::api::{Durability, Message, MessageId, StoredMessage};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::SpaceClass;
use crate::sync::contain::contain;

/// The most entries between two looks at the whole. In `Disk` mode they share one sync, so that the
/// processor outruns callers who pay one for each entry.
const ROUND: usize = 64;
/// How often a paused backlog is looked at, since nothing announces the end of a pause.
const PAUSE_POLL_MS: u64 = 1000;

pub(super) struct Processor {
    /// Goes before everything in the backlog.
    owed: Option<Owed>,
    /// Entries that are done with, and have yet to be removed.
    done: Vec<MessageId>,
    discards: Discards,
}

/// When there is more to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Now,
    At(Millis),
    WhenKept,
}

impl Processor {
    /// Goes on from where the last run stopped.
    pub(super) fn load(link: &Link) -> Result<Self> {
        let owed = Owed::load(link)?;
        link.is_owed.store(owed.is_some(), SeqCst);
        Ok(Self { owed, done: Vec::new(), discards: Discards::load(link)? })
    }

    /// Reports what has been discarded, and resends a round of entries if they are due. `is_stopping`
    /// cuts the round short.
    pub(super) fn step(&mut self, link: &Link, is_stopping: impl Fn() -> bool) -> Result<Next> {
        let is_paused = self.remove_done(link).and_then(|()| self.sweep(link));
        // Even after a failure, which may mean that the backlog has been dropped.
        let newest = link.reconcile(self.owed_pair());
        let is_paused = is_paused?;
        let Some(newest) = newest? else {
            // An entry may have expired since the sweep.
            return self.sweep(link).map(|_| Next::WhenKept);
        };
        let (now, retry_at) = (link.engine.time().now(), link.status.lock().retry_at());
        if is_paused {
            return Ok(Next::At(now.after(PAUSE_POLL_MS)));
        }
        if let Some(retry_at) = retry_at.filter(|&retry_at| now.millis() < retry_at) {
            return Ok(Next::At(retry_at));
        }
        let round = self.round(link, newest, is_stopping);
        self.remove_done(link).and(round).map(|()| Next::Now)
    }

    /// Resends entries up to `newest`. A peek skips entry A while its enqueue is unfinished. Its caller
    /// may then finish A and keep B, and resending B would overtake A. Such a B lies past `newest`.
    fn round(
        &mut self,
        link: &Link,
        newest: MessageId,
        is_stopping: impl Fn() -> bool,
    ) -> Result<()> {
        let (mut flow, mut last) = (self.send_owed(link, false)?, None);
        for _ in 0..ROUND {
            if flow.is_break() || is_stopping() {
                break;
            }
            let Some(stored) = link.backlog.next(last)?.filter(|next| next.id() <= newest) else {
                break;
            };
            last = Some(stored.id());
            flow = self.resend(link, &stored)?;
            if link.engine.durability() == Durability::Process {
                self.remove_done(link)?;
            }
        }
        Ok(())
    }

    fn resend(&mut self, link: &Link, stored: &StoredMessage) -> Result<ControlFlow<()>> {
        let entry = link.backlog.entry(stored)?;
        let flow = match &entry {
            BacklogRecord::Pair(_) => return self.resend_pair(link, stored, &entry),
            BacklogRecord::Single(message) => match as_of_now(link, stored, message) {
                Some(message) => resend_first(link, slice::from_ref(&message)),
                None => {
                    link.report(Cause::Expired, entry.messages());
                    Continue(false)
                }
            },
            _ => resend_first(link, entry.messages()),
        };
        Ok(flow.map_break(drop).map_continue(|_| self.done.push(stored.id())))
    }

    fn resend_pair(
        &mut self,
        link: &Link,
        stored: &StoredMessage,
        entry: &BacklogRecord<'_>,
    ) -> Result<ControlFlow<()>> {
        // Remove the earlier entries before writing the note. A restart sends what is owed first, and
        // would then send those entries again, after it and so out of order.
        self.remove_done(link)?;
        let is_copied =
            self.owed.insert(Owed::new(stored.id(), entry)).note(link, SpaceClass::Grow);
        if !is_copied {
            self.move_owed(link)?;
        }
        self.send_owed(link, is_copied && !may_be_owed(stored, entry))
    }

    /// Sends what is left of the owed pair, if there is one. `is_unsent` says that the pair is still in
    /// the backlog, and that no earlier call can have left its original at the sink.
    fn send_owed(&mut self, link: &Link, is_unsent: bool) -> Result<ControlFlow<()>> {
        let Some(owed) = &mut self.owed else { return Ok(Continue(())) };
        match resend_first(link, &owed.messages) {
            // The sink still lacks it, so the pair may go on to expire.
            Break(SinkErrorKind::Unavailable) if is_unsent => self.forget_owed(link).map(Break),
            Break(_) => self.move_owed(link).map(Break),
            Continue(true) if owed.messages.len() > 1 => {
                owed.drop_original();
                self.move_owed(link)?;
                self.send_owed(link, false)
            }
            Continue(_) => {
                self.remove_owed_pair(link)?;
                self.forget_owed(link).map(Continue)
            }
        }
    }

    /// Leaves the owed pair to the state queue alone. If even the disk's reserve has no room for its
    /// note, it stays in the backlog.
    fn move_owed(&mut self, link: &Link) -> Result<()> {
        let is_noted = self.owed.as_mut().is_some_and(|owed| owed.note(link, SpaceClass::Settle));
        if is_noted { self.remove_owed_pair(link) } else { Ok(()) }
    }

    fn remove_owed_pair(&mut self, link: &Link) -> Result<()> {
        if let Some(owed) = self.owed.as_mut().filter(|owed| owed.is_in_backlog) {
            owed.is_in_backlog = false;
            self.done.push(owed.pair);
            link.is_owed.store(true, SeqCst);
        }
        self.remove_done(link)
    }

    fn forget_owed(&mut self, link: &Link) -> Result<()> {
        self.owed.iter().try_for_each(|owed| owed.remove_notes(link))?;
        self.owed = None;
        link.is_owed.store(false, SeqCst);
        Ok(())
    }

    fn owed_pair(&self) -> Option<MessageId> {
        self.owed.as_ref().map(|owed| owed.pair)
    }

    fn remove_done(&mut self, link: &Link) -> Result<()> {
        link.backlog.entries.ack_ids(&self.done)?;
        self.discards.count_sent(self.done.len());
        self.done.clear();
        Ok(())
    }

    /// Reports what has left unsent. Returns whether the queue is paused.
    fn sweep(&mut self, link: &Link) -> Result<bool> {
        if self.owed.as_ref().map_or(Ok(false), |owed| owed.is_discarded(link))? {
            link.report(Cause::Discarded(1), &[]);
            self.remove_owed_pair(link).and_then(|()| self.forget_owed(link))?;
        }
        self.discards.sweep(link, self.owed_pair())
    }
}

/// A kept message as it is to be sent now, or `None` if it has expired. Its time to live runs from
/// the send and through its delay, so both have lost the time that it has waited.
fn as_of_now<'a>(
    link: &Link,
    stored: &StoredMessage,
    message: &Message<'a>,
) -> Option<Message<'a>> {
    let parts = message.parts();
    let Some((ttl, expiry)) = parts.ttl.zip(stored.first_expiry()) else {
        return Some(message.clone());
    };
    let left = expiry.since(link.engine.time().now().millis()).min(ttl);
    let delay = parts.delay.saturating_sub(ttl - left);
    let message = (!left.is_zero()).then(|| message.clone().ttl(left))?;
    Some(if parts.deliver_at.is_some() { message } else { message.delay(delay) })
}

/// Resends the first of an entry's messages. Says whether the sink has it, or else how it failed, if it
/// must be tried again.
fn resend_first(link: &Link, messages: &[Message<'_>]) -> ControlFlow<SinkErrorKind, bool> {
    let is_there = match link.call(&messages[0]) {
        Ok(()) => {
            link.counters.resent.add(1);
            true
        }
        Err(error) if error.is_permanent() => {
            let is_there = error.kind() == SinkErrorKind::AlreadyExists;
            link.report(Cause::Permanent(error), if is_there { &messages[..1] } else { messages });
            is_there
        }
        Err(error) => {
            link.fail(link.status.lock(), &error);
            return Break(error.kind());
        }
    };
    if link.status.lock().recover() {
        contain(|| {
            tracing::info!(sink = link.name(), "the sink is back");
        });
    }
    Continue(is_there)
}
