//! A schedule's ticks. Its document has a timer among those of its queue, so whoever applies those stores the tick.
//!
//! One write inserts the tick's message and moves the schedule on. Of all processes that try, one finds the version that
//! it read, so each tick is stored once.

use super::call::{Call, new_version, put_stamped};
use super::damage::unless_damaged;
use super::heads::{Head, damaged, time};
use super::layout::{IndexRange, Layout, Prefix, TICKS};
use super::overdue::CROWD;
use crate::api::Message;
use crate::clock::Millis;
use crate::document::codec::{Reader, Writer};
use crate::document::port::{Change, Document, Stamp};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::{self, BATCH_BYTES};
use crate::schedule::timing::RETRY_MS;
use crate::schedule::{Schedule, record};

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
    /// Stores what is due of the schedule in the document `key`. False if it lost a race.
    pub(super) fn tick(&self, key: String, now: Millis) -> Result<bool> {
        let Some(document) = self.scan(IndexRange::whole_document(key))?.pop() else {
            return Ok(true);
        };
        let Document { key, stamp, .. } = &document;
        let timer = stamp.timer.as_ref().map(|timer| self.layout().time(Prefix::DUE, timer));
        if timer.is_none_or(|time| time > Some(now)) {
            return Ok(true);
        }
        let update = |progress: Progress, time| {
            put_stamped(
                key.clone(),
                Some(stamp.version),
                Progress::stamp(self.layout(), key, time),
                &progress,
            )
        };
        let Some((schedule, progress)) = unless_damaged(key, decode_schedule(&document))? else {
            // It stays damaged, so that it is not listed as sound, and only loses its timer.
            let (expected, stamp) =
                (stamp.version, Progress::stamp(self.layout(), key, Millis::NEVER));
            return self.write(vec![Change::Update {
                key: key.clone(),
                expected,
                stamp,
                head: document.head.clone(),
            }]);
        };
        let stored = self.owed(&schedule, &progress, now).and_then(|(messages, next_at)| {
            let moved_on = update(Progress { next_at, refusal: None }, next_at);
            let parts: Vec<_> = messages.iter().map(Message::parts).collect();
            match parts.first() {
                None => return self.write(vec![moved_on]),
                Some(first) if first.tenant.is_some() => self.note_tenants(false)?,
                Some(_) => {}
            }
            let is_stored = self.insert_beside(&parts, Some(moved_on))?.is_some();
            is_stored.then(|| self.queue.local.waits.stir());
            Ok(is_stored)
        });
        let is_refusal = |error: &Error| {
            use ErrorKind::{Full, Invalid, TooLarge, Unsupported};
            matches!(error.kind(), Full | TooLarge | Invalid | Unsupported)
                && !error.is_outcome_unknown()
        };
        match stored {
            Err(error) if is_refusal(&error) => {
                let refusal = Some(limits::cut(&error.to_string(), limits::TEXT_BYTES).to_owned());
                self.write(vec![update(Progress { refusal, ..progress }, now.plus(RETRY_MS))])
            }
            stored => stored,
        }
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
