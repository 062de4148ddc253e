//! A schedule's ticks. Its document has a timer among those of its queue, so whoever applies those stores the tick.
//!
//! One write inserts the tick's message and moves the schedule on. Of all processes that try, one finds the version that
//! it read, so each tick is stored once.

use super::call::{Call, for_each_document, new_version, put_stamped};
use super::damage::unless_damaged;
use super::enqueue::has_to_join;
use super::heads::{Head, damaged, time};
use super::layout::{IndexRange, Layout, Prefix, TICKS};
use super::message::AT_ONCE;
use super::overdue::CROWD;
use crate::api::Message;
use crate::clock::Millis;
use crate::document::codec::{Reader, Writer};
use crate::document::port::{Change, Document, Stamp};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::{self, BATCH_BYTES};
use crate::schedule::timing::RETRY_MS;
use crate::schedule::{Schedule, record};

/// The most writes that one call makes for one schedule. Under a cap each stores one tick, and otherwise many.
const WRITES: usize = 8;
const WRITES_UNDER_CAP: usize = 64;
const LOSSES: usize = 2;

/// The head of a schedule's document. The body is the schedule.
pub(super) struct Progress {
    pub(super) next_at: Millis,
    /// Why that tick has not been stored.
    pub(super) refusal: Option<String>,
}

impl Progress {
    /// For the document `key`, which is next looked at at `time`.
    pub(super) fn stamp(layout: Layout<'_>, key: &str, time: Millis) -> Stamp {
        let (order, timer) =
            (format!("{TICKS}{:011x}/{key}", time.0), layout.by_time(Prefix::DUE, time));
        let (order, timer) = (time != Millis::NEVER).then_some((order, timer)).unzip();
        Stamp { version: new_version(), order, timer }
    }
}

/// The schedule in a document that was read with its body. Its key is `Q/schedule/NAME/VERSION`.
pub(super) fn decode_schedule(document: &Document) -> Result<(Schedule, Progress)> {
    let (progress, name) = (Progress::decode(document)?, document.key.split('/').nth(2));
    let schedule = name
        .and_then(|name| record::decode(name, &document.body))
        .ok_or_else(|| damaged(&document.key))?;
    Ok((schedule.0, progress))
}

impl Call<'_> {
    /// Stores what is due of the schedule in the document `key`. A tick that keeps losing, as to an open transaction that has
    /// enqueued under the same cap, is put off, since it must not hold up a receive.
    pub(super) fn tick(&self, key: &str, now: Millis) -> Result<()> {
        let mut losses = 0;
        for _ in 0..if self.rules().has_caps() { WRITES_UNDER_CAP } else { WRITES } {
            let found = self.scan(IndexRange::whole_document(key.to_owned()))?.pop();
            let Some(document) = found.filter(|it| self.is_due(it, now)) else { break };
            if losses == LOSSES {
                return self.put_off(&document, now.plus(RETRY_MS));
            }
            match self.store_ticks(&document, now)? {
                Some(next_at) if next_at > now => break,
                Some(_) => {}
                None => losses += 1,
            }
        }
        Ok(())
    }

    /// Stores the ticks that are due, and applies no other timer. Returns the time of the next, or an earlier one.
    pub(super) fn tick_all(&self, now: Millis) -> Result<Millis> {
        let mut next_at = Millis::NEVER;
        for_each_document(self.store, self.layout().whole(Prefix::SCHEDULE), |document| {
            next_at = next_at.min(self.timer_of(document));
            if self.is_due(document, now) { self.tick(&document.key, now) } else { Ok(()) }
        })?;
        Ok(next_at)
    }

    /// One write. Returns when to look at the schedule next, or `None` if it lost a race.
    fn store_ticks(&self, document: &Document, now: Millis) -> Result<Option<Millis>> {
        let Document { key, stamp, .. } = document;
        let update = |progress: Progress, time| {
            put_stamped(
                key.clone(),
                Some(stamp.version),
                Progress::stamp(self.layout(), key, time),
                &progress,
            )
        };
        let Some((schedule, progress)) = unless_damaged(key, decode_schedule(document))? else {
            // It stays damaged, so that it is not listed as sound.
            return self.put_off(document, Millis::NEVER).map(|()| Some(Millis::NEVER));
        };
        let stored = self.owed(&schedule, &progress, now).and_then(|(messages, next_at)| {
            let moved_on = update(Progress { next_at, refusal: None }, next_at);
            Ok(self.store_messages(&messages, moved_on, now)?.then_some(next_at))
        });
        let is_refusal = |error: &Error| {
            use ErrorKind::{Full, Invalid, TooLarge, Unsupported};
            matches!(error.kind(), Full | TooLarge | Invalid | Unsupported)
                && !error.is_outcome_unknown()
        };
        match stored {
            Err(error) if is_refusal(&error) => {
                let (refusal, retry_at) = (
                    Some(limits::cut(&error.to_string(), limits::TEXT_BYTES).to_owned()),
                    now.plus(RETRY_MS),
                );
                Ok(self
                    .write(vec![update(Progress { refusal, ..progress }, retry_at)])?
                    .then_some(retry_at))
            }
            stored => stored,
        }
    }

    /// False if it lost a race.
    fn store_messages(
        &self,
        messages: &[Message<'_>],
        moved_on: Change,
        now: Millis,
    ) -> Result<bool> {
        let parts: Vec<_> = messages.iter().map(Message::parts).collect();
        let Some(first) = parts.first() else { return self.write(vec![moved_on]) };
        if first.tenant.is_some() {
            self.note_tenants(false)?;
        }
        if self.insert_beside(&parts, Some(moved_on), &mut false)?.is_none() {
            return Ok(false);
        }
        self.queue.local.waits.stir();
        // The receive that has stored them looks at the timers no more.
        if has_to_join(first) {
            self.apply_timers(Prefix::DUE, AT_ONCE, now).map(|()| true)
        } else {
            Ok(true)
        }
    }

    /// Moves only its timer. If that loses a race, another call has moved it.
    fn put_off(&self, Document { key, stamp, head, .. }: &Document, time: Millis) -> Result<()> {
        let (expected, stamp) = (stamp.version, Progress::stamp(self.layout(), key, time));
        self.write(vec![Change::Update { key: key.clone(), expected, stamp, head: head.clone() }])
            .map(drop)
    }

    /// The messages of the next ticks that are due, and the tick after them.
    fn owed(
        &self,
        schedule: &Schedule,
        progress: &Progress,
        now: Millis,
    ) -> Result<(Vec<Message<'static>>, Millis)> {
        let (timing, parts) = (schedule.checked(self.store.max_body_bytes())?, schedule.parts());
        // A cap refuses a batch whole, and should take as many ticks as fit.
        let most = if self.rules().has_caps() {
            1
        } else {
            (BATCH_BYTES / 64 / parts.message.parts().payload.len().max(1)).clamp(1, CROWD)
        };
        let (mut messages, mut tick, mut was_refused) =
            (Vec::new(), progress.next_at, progress.refusal.is_some());
        while tick <= now && messages.len() < most {
            let advance = timing.advance(tick, parts.missed, was_refused, Millis(0), now);
            messages.extend(advance.gives_message.then(|| schedule.message_for(tick)));
            (tick, was_refused) = (advance.next_at, false);
        }
        Ok((messages, tick))
    }
}

impl Head for Progress {
    fn format(&self) -> u8 {
        2
    }

    fn write(&self, out: &mut Writer) {
        out.u64(self.next_at.0).option(self.refusal.as_ref(), Writer::bytes);
    }

    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        Some(Self { next_at: time(fields)?, refusal: fields.option(Reader::text)? })
    }
}
