//! Building a stream from its records.
//!
//! The cold ones come first, in any order, and some twice. All of them were synced before any record
//! that replay may have to ignore. Those of the log follow in the order in which they happened, except
//! that in format 1 a copy of an event comes after its successors. Any subset of the unsynced ones may be missing.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::history::{Edge, History};
use super::index::{Entry, Index};
use super::keys::Keys;
use super::named::{Named, Names};
use super::record::{self, EventId, StoredEvent, StreamRecord};
use super::{Contents, StreamSpec, StreamState};
use crate::clock::Millis;
use crate::log::{Log, Position};

/// What the log has said of one stream so far.
#[derive(Default)]
pub(crate) struct Rebuild {
    declared: Option<(StreamSpec, Position)>,
    index: Index,
    floor: (u64, Position),
    tip: u64,
    /// The lowest sequence seen of each epoch.
    epochs: BTreeMap<u32, u64>,
    named: Names,
    /// The time of the latest event.
    pub(crate) time: Millis,
    wall_time: Millis,
    /// The time of the latest event that has a dedupe key.
    keyed_time: Option<Millis>,
}

impl Rebuild {
    /// Whether all that an unsynced record depends on has survived. `ahead` counts the events that
    /// come before it in its batch, and have not been applied yet.
    pub(crate) fn supports(&self, change: StreamRecord<'_>, ahead: u64) -> bool {
        match change {
            StreamRecord::Declared { .. } | StreamRecord::Dropped => true,
            _ if self.declared.is_none() => false,
            StreamRecord::Event(event) if !event.is_copy => event.id.seq == self.tip + ahead + 1,
            StreamRecord::Event(StoredEvent { id, .. }) | StreamRecord::Trimmed { id, .. } => {
                id.seq <= self.tip
            }
            // A commit that was lost may have been part of a transaction, whose work this would skip.
            StreamRecord::Committed { name, id, version, is_copy } => {
                let known = self.named.get(name).map_or(0, |named| named.version);
                let is_next = version == known + u64::from(!is_copy)
                    || record::is_first_version(version) && !is_copy;
                is_next && id.seq <= self.tip
            }
            StreamRecord::Forgotten { .. } => true,
            StreamRecord::ReliedOn { seq } => seq <= self.tip,
        }
    }

    /// Takes in a record of the log. It replaces whatever earlier records have said, but of an event's copies
    /// any will do.
    #[inline]
    pub(crate) fn apply(&mut self, change: StreamRecord<'_>, position: Position) {
        match change {
            StreamRecord::Event(event) => {
                self.mention(event.id, event.wall_time);
                self.time = self.time.max(event.time);
                if event.dedupe_key().is_some() {
                    self.keyed_time = self.keyed_time.max(Some(event.time));
                }
                if event.id.seq > self.floor.0 {
                    self.index.add(Entry::new(&event, position, 0));
                }
            }
            StreamRecord::Declared { name, max_bytes, max_age_ms, window_ms } => {
                self.declared =
                    Some((record::spec(name, max_bytes, max_age_ms, window_ms), position));
            }
            StreamRecord::Dropped => *self = Self { time: self.time, ..Self::default() },
            StreamRecord::Trimmed { id, wall_time } => {
                self.mention(id, wall_time);
                if id.seq >= self.floor.0 {
                    self.floor = (id.seq, position);
                    drop(self.index.release_through(id.seq));
                }
            }
            StreamRecord::Committed { name, id, version, .. } => {
                self.named.insert(name, Named { id, version, stored_at: position });
            }
            StreamRecord::Forgotten { name } => _ = self.named.remove(name),
            StreamRecord::ReliedOn { .. } => {}
        }
    }

    /// Takes in a cold record. Nothing in a declaration tells its age, nor in two commits between which
    /// their name was forgotten. So of those only one may be cold, unless the log has a later one.
    pub(crate) fn apply_cold(&mut self, change: StreamRecord<'_>, position: Position) {
        let is_outdated = match change {
            StreamRecord::Committed { name, version, .. } => {
                self.named.get(name).is_some_and(|known| record::precedes(version, known.version))
            }
            _ => false,
        };
        if !is_outdated {
            self.apply(change, position);
        }
    }

    /// Gives a stream whose declaration was lost to damage another, if it has events.
    pub(crate) fn declare_lost(&mut self, spec: StreamSpec) -> bool {
        let is_lost = self.declared.is_none() && self.tip > self.floor.0;
        if is_lost {
            self.declared = Some((spec, Position::default()));
        }
        is_lost
    }

    /// `None` if the stream was dropped, or never declared.
    pub(crate) fn finish(self, number: u32, log: &Arc<Log>) -> Option<Arc<StreamState>> {
        let (keyed_time, mut contents) = (self.keyed_time, self.into_contents()?);
        if let Some(keyed_time) = keyed_time {
            contents.recall_keys(keyed_time, log);
        }
        Some(StreamState::with(number, contents, log.clone()))
    }

    pub(super) fn into_contents(mut self) -> Option<Contents> {
        let (spec, declared_at) = self.declared?;
        let tip = Edge { seq: self.tip, bytes: self.index.add_up() };
        // Only its records say where to cut a run that begins before the floor, so retention does that.
        let floor = self.floor.0.min(self.index.first_seq().map_or(u64::MAX, |first| first - 1));
        let history = History {
            index: self.index,
            floor: Edge { seq: floor, bytes: 0 },
            visible: tip,
            written: tip,
            epochs: self.epochs.into_iter().map(|(epoch, seq)| EventId { seq, epoch }).collect(),
            newest_time: self.time,
            newest_wall_time: self.wall_time,
            ..History::default()
        };
        let (logged_floor, named) = (self.floor, self.named);
        Some(Contents { spec, declared_at, history, logged_floor, named, keys: Keys::default() })
    }

    #[inline]
    fn mention(&mut self, EventId { seq, epoch }: EventId, wall_time: Millis) {
        (self.tip, self.wall_time) = (self.tip.max(seq), self.wall_time.max(wall_time));
        let first = self.epochs.entry(epoch).or_insert(seq);
        *first = seq.min(*first);
    }
}
