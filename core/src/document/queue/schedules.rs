//! The schedules of a store, by name. A body never changes, so setting a schedule makes a new document for it, and the
//! document of its name tells which.

use super::call::{delete, for_each_document, new_version, put, scan_each, write};
use super::damage::unless_damaged;
use super::heads::Head;
use super::layout::{IndexRange, Prefix, SCHEDULES, TICKS};
use super::overdue::CROWD;
use super::queues::Queues;
use super::retries::Retries;
use super::ticks::{Progress, decode_schedule};
use crate::clock::Millis;
use crate::document::codec::{Reader, Writer};
use crate::document::port::{Bodies, Change, Document, Index};
use crate::error::Result;
use crate::limits;
use crate::schedule::{Schedule, Scheduled, record};
use crate::sync::contain::contain;

/// How many schedules are read in one call, with their payloads.
const PAGE: usize = 64;

pub(super) struct Schedules<'a>(pub(super) Queues<'a>);

/// The head of a name's document: the key of its schedule's.
struct Pointer(String);

impl Schedules<'_> {
    pub(super) fn set(&self, schedule: &Schedule) -> Result<()> {
        let (store, queue) = (self.0.store, &schedule.parts().queue);
        let (timing, body) =
            (schedule.checked(store.max_body_bytes())?, record::encode(schedule, Millis(0)));
        limits::at_most("a schedule", body.len(), store.max_body_bytes(), "bytes")?;
        let call = self.0.call(queue).map_err(|error| schedule.named(error))?;
        call.retries().repeat(|| {
            let (name, old) = self.find(schedule.name())?;
            let known = old
                .as_ref()
                .map(|old| unless_damaged(&old.key, decode_schedule(old)))
                .transpose()?
                .flatten();
            if known.as_ref().is_some_and(|known| known.0 == *schedule) {
                return store.confirm_reads().map(|()| true);
            }
            let next_at = schedule.next_when_set(
                &timing,
                known.as_ref().map(|it| (&it.0, it.1.next_at)),
                call.now(),
            )?;
            if name.is_none() {
                let count =
                    store.tally(IndexRange::only(SCHEDULES.into()).range())?.documents as usize + 1;
                limits::at_most("a schedule count", count, limits::SCHEDULES, "schedules")?;
            }
            let key = format!(
                "{}{}/{:016x}",
                call.layout().prefix(Prefix::SCHEDULE),
                schedule.name(),
                new_version()
            );
            let (stamp, head) = (
                Progress::stamp(call.layout(), &key, next_at),
                Progress { next_at, refusal: None }.encode(),
            );
            let named = put(
                [SCHEDULES, schedule.name()].concat(),
                name.map(|it| it.stamp.version),
                Some(SCHEDULES.into()),
                &Pointer(key.clone()),
            );
            let new = Change::Insert(Document { key, stamp, head, body: body.clone().into() });
            call.write(old.iter().map(delete).chain([named, new]).collect())
        })?;
        call.queue.local.waits.stir();
        Ok(())
    }

    pub(super) fn remove(&self, name: &str) -> Result<bool> {
        limits::name("schedule", name)?;
        let mut retries = Retries::new(name);
        loop {
            let (Some(named), old) = self.find(name)? else { return Ok(false) };
            if write(self.0.store, old.iter().chain([&named]).map(delete).collect())? {
                return Ok(true);
            }
            retries.lost(1)?;
        }
    }

    pub(super) fn queue_of(&self, name: &str) -> Result<Option<String>> {
        limits::name("schedule", name)?;
        let named = self.0.store.get(&[[SCHEDULES, name].concat()])?.pop();
        let key = named.map(|named| self.key_behind(&named)).transpose()?.flatten();
        Ok(key.and_then(|key| Some(key.split_once('/')?.0.to_owned())))
    }

    /// One that is damaged is logged and left out.
    pub(super) fn list(&self) -> Result<Vec<Scheduled>> {
        let (mut scans, mut all) = (Vec::new(), Vec::new());
        for_each_document(self.0.store, IndexRange::under(SCHEDULES.into()), |name| {
            pointer(name).map(|key| scans.extend(key.map(IndexRange::whole_document)))
        })?;
        for page in scans.chunks(PAGE) {
            for document in scan_each(self.0.store, page.to_vec())?.iter().flatten() {
                let Some((schedule, progress)) =
                    unless_damaged(&document.key, decode_schedule(document))?
                else {
                    continue;
                };
                let next_at =
                    (progress.next_at != Millis::NEVER).then(|| progress.next_at.to_system_time());
                all.push(Scheduled { schedule, next_at, error: progress.refusal });
            }
        }
        Ok(all)
    }

    /// Stores the ticks that are due, in all queues. A queue that fails holds up no other.
    pub(super) fn tick(&self) -> Result<()> {
        let mut orders = IndexRange::under(TICKS.into());
        if self.0.store.scan(Index::Order, orders.range(), 1, Bodies::Without)?.is_empty() {
            return Ok(());
        }
        let now = self.0.store_now()?;
        orders.0.end = format!("{TICKS}{:011x}~", now.0);
        loop {
            let due = self.0.store.scan(Index::Order, orders.range(), CROWD, Bodies::Without)?;
            for Document { key, .. } in &due {
                let queue = key.split('/').next().unwrap_or_default();
                match self
                    .0
                    .call(queue)
                    .and_then(|call| call.apply_discards().and_then(|()| call.tick(key, now)))
                {
                    Err(error) if error.is_retryable() => return Err(error),
                    Err(error) => {
                        _ = contain(|| tracing::warn!(%error, key, "a schedule cannot tick"))
                    }
                    Ok(()) => {}
                }
            }
            let Some(last) = due.get(CROWD - 1).and_then(|it| it.stamp.order.as_ref()) else {
                return Ok(());
            };
            orders.start_after(last);
        }
    }

    /// The document of a name, and that of its schedule with the body.
    fn find(&self, name: &str) -> Result<(Option<Document>, Option<Document>)> {
        let Some(named) = self.0.store.get(&[[SCHEDULES, name].concat()])?.pop() else {
            return Ok((None, None));
        };
        let scans = self.key_behind(&named)?.into_iter().map(IndexRange::whole_document).collect();
        let found = scan_each(self.0.store, scans)?.into_iter().flatten().next();
        Ok((Some(named), found))
    }

    /// The key of the schedule that the document of a name stands for. If that is damaged, the schedule may still tick.
    fn key_behind(&self, named: &Document) -> Result<Option<String>> {
        if let Some(key) = pointer(named)? {
            return Ok(Some(key));
        }
        let all = self.0.store.scan(
            Index::Order,
            IndexRange::under(TICKS.into()).range(),
            2 * limits::SCHEDULES,
            Bodies::Without,
        )?;
        Ok(all
            .into_iter()
            .map(|it| it.key)
            .find(|key| key.split('/').nth(2) == named.key.strip_prefix(SCHEDULES)))
    }
}

fn pointer(name: &Document) -> Result<Option<String>> {
    Ok(unless_damaged(&name.key, Pointer::decode(name))?.map(|pointer| pointer.0))
}

impl Head for Pointer {
    fn format(&self) -> u8 {
        2
    }

    fn write(&self, out: &mut Writer) {
        out.bytes(&self.0);
    }

    /// A damaged head must not lead to a document of another kind, which would then be deleted.
    fn read(fields: &mut Reader<'_>) -> Option<Self> {
        let key = fields
            .text()
            .filter(|key| key.len() < 1000 && key.bytes().all(|byte| byte.is_ascii_graphic()))?;
        (key.split('/').nth(1) == Some("schedule")).then_some(Self(key))
    }
}
