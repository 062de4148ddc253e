//! Whatever a record is about, as the cleaner sees it.

use std::collections::HashMap;
use std::sync::Arc;

use super::shared::Shared;
use crate::claims::{self, Claims};
use crate::error::Result;
use crate::log::Record;
use crate::queue::record::is_window;
use crate::queue::{self, DeadRange, Footprint, QueueState, Step};
use crate::stream::{self, StreamState};
use crate::sync::shim::Guard;

/// A queue, a stream or the claims, with what one round has learnt of its dead records.
pub(super) enum Subject {
    Queue(Arc<QueueState>, DeadRange),
    Stream { stream: Arc<StreamState>, logged_floor: u64 },
    Claims(Arc<Claims>),
}

/// Whether a record of this kind can be needed once every record before it has gone.
#[inline]
pub(super) fn may_be_live(kind: u8) -> bool {
    queue::record::may_be_live(kind)
        || stream::record::may_be_live(kind)
        || claims::record::is_claim(kind)
}

/// Whether records of this kind come in bulk, and are copied only when that pays.
pub(super) fn is_bulk(kind: u8) -> bool {
    queue::record::is_message(kind)
        || stream::record::is_event(kind)
        || claims::record::is_claim(kind)
}

impl Subject {
    /// `None` if it has been dropped.
    fn numbered(shared: &Shared, number: u32) -> Result<Option<Self>> {
        if number == claims::record::SUBJECT {
            return Ok(Some(Self::Claims(shared.claims.clone())));
        }
        if let Some(queue) = shared.catalog.numbered(number) {
            return Ok(Some(Self::Queue(queue, DeadRange::default())));
        }
        let Some(stream) = shared.catalog.stream_numbered(number) else { return Ok(None) };
        shared.attempt(|| stream.tidy().map(|()| true))?;
        Ok(Some(Self::Stream { logged_floor: stream.logged_floor(), stream }))
    }

    /// Whether deleting `record` would lose something.
    #[inline]
    pub(super) fn needs(&mut self, record: &Record<'_>, guard: &Guard) -> bool {
        match self {
            Self::Queue(queue, dead) => queue.needs(record, dead, guard),
            Self::Stream { stream, logged_floor } => stream.needs(record, *logged_floor),
            Self::Claims(claims) => claims.needs(record),
        }
    }

    /// Writes a needed record again, or a run of windows. False if that has to be left for later.
    pub(super) fn carry(&self, run: &[Record<'_>], guard: &Guard) -> Step<bool> {
        let [record, ..] = run else { return Ok(true) };
        match self {
            Self::Queue(queue, _) if is_window(record.kind()) => {
                queue.carry_windows(run, guard).map(|()| true)
            }
            Self::Queue(queue, _) => queue.carry(record, guard),
            Self::Stream { stream, .. } => stream.carry(record).map(|()| true),
            Self::Claims(claims) => claims.carry(record).map(|()| true),
        }
    }
}

/// The subjects that one round has met. `None` stands for one that has been dropped.
#[derive(Default)]
pub(super) struct Subjects {
    others: HashMap<u32, Option<Subject>>,
    /// The one last asked, which the next record most likely belongs to as well.
    recent: Option<(u32, Option<Subject>)>,
}

impl Subjects {
    #[inline(always)]
    pub(super) fn get(&mut self, shared: &Shared, number: u32) -> Result<Option<&mut Subject>> {
        if self.recent.as_ref().is_none_or(|recent| recent.0 != number) {
            self.turn_to(shared, number)?;
        }
        Ok(self.recent.as_mut().and_then(|recent| recent.1.as_mut()))
    }

    #[inline(never)]
    fn turn_to(&mut self, shared: &Shared, number: u32) -> Result<()> {
        let known = self.others.remove(&number);
        let subject = known.map_or_else(|| Subject::numbered(shared, number), Ok)?;
        self.others.extend(self.recent.replace((number, subject)));
        Ok(())
    }
}

impl Shared {
    /// The space that all live records take.
    pub(super) fn footprint(&self) -> Footprint {
        let queues = self.catalog.all().into_iter().map(|queue| queue.footprint());
        let streams = self.catalog.streams().into_iter().map(|stream| stream.footprint());
        queues.chain(streams).fold(self.claims.footprint(), |sum, one| Footprint {
            bytes: sum.bytes + one.bytes,
            messages: sum.messages + one.messages,
            plain_messages: sum.plain_messages + one.plain_messages,
        })
    }
}
