//! Building a stream from its records.
//!
//! The cold ones come first, in any order, and some twice. All of them were synced before any record
//! that replay may have to ignore. Those of the log follow in the order in which they happened, except
//! that in format 1 a copy of an event comes after its successors. Any subset of the unsynced ones may be missing.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::history::{Edge, History};
use super::index::{Entry, Index};
use super::named::{Named, Names};
use super::record::{self, EventId, StreamRecord};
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
}

impl Rebuild {
    /// Whether all that an unsynced record depends on has survived. `ahead` counts the events that
    /// come before it in its batch, and have not been applied yet.
    pub(crate) fn supports(&self, change: StreamRecord<'_>, ahead: u64) -> bool {
        match change {
            StreamRecord::Declared { .. } | StreamRecord::Dropped => true,
            _ if self.declared.is_none() => false,
            StreamRecord::Event { id, is_copy: false, .. } => id.seq == self.tip + ahead + 1,
            StreamRecord::Event { id, .. } | StreamRecord::Trimmed(id) => id.seq <= self.tip,
            // A commit that was lost may have been part of a transaction, whose work this would skip.
            StreamRecord::Committed { name, id, version, is_copy } => {
                let known = self.named.get(name).map_or(0, |named| named.version);
                let is_next = version == known + u64::from(!is_copy)
                    || record::is_first_version(version) && !is_copy;
                is_next && id.seq <= self.tip
            }
            StreamRecord::Forgotten { .. } => true,
        }
    }

    /// Takes in a record of the log. It replaces whatever earlier records have said.
    #[inline]
    pub(crate) fn apply(&mut self, change: StreamRecord<'_>, position: Position) {
        match change {
            StreamRecord::Event { id, time, payload, .. } => {
                self.mention(id);
                self.time = self.time.max(time);
                if id.seq > self.floor.0 {
                    let entry = Entry { position, payload_bytes: payload.len() as u32 };
                    self.index.set(id.seq, entry, 0);
                }
            }
            StreamRecord::Declared { name, max_bytes, max_age_ms } => {
                self.declared = Some((record::spec(name, max_bytes, max_age_ms), position));
            }
            StreamRecord::Dropped => *self = Self { time: self.time, ..Self::default() },
            StreamRecord::Trimmed(id) => {
                self.mention(id);
                if id.seq >= self.floor.0 {
                    self.floor = (id.seq, position);
                    drop(self.index.release_through(id.seq));
                }
            }
            StreamRecord::Committed { name, id, version, .. } => {
                self.named.insert(name, Named { id, version, stored_at: position });
            }
            StreamRecord::Forgotten { name } => _ = self.named.remove(name),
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
        self.into_contents().map(|contents| StreamState::with(number, contents, log.clone()))
    }

    pub(super) fn into_contents(mut self) -> Option<Contents> {
        let (spec, declared_at) = self.declared?;
        let tip = Edge { seq: self.tip, bytes: self.index.add_up() };
        let mut history = History {
            index: self.index,
            floor: Edge::default(),
            visible: tip,
            written: tip,
            epochs: self.epochs.into_iter().map(|(epoch, seq)| EventId { seq, epoch }).collect(),
            newest_time: self.time,
            oldest_time: Millis(0),
        };
        history.floor = history.edge(self.floor.0);
        let (logged_floor, named) = (self.floor, self.named);
        let mut contents = Contents { spec, declared_at, history, logged_floor, named };
        if let Some(floor) = contents.floor_by_size() {
            drop(contents.history.raise_floor(floor));
        }
        Some(contents)
    }

    #[inline]
    fn mention(&mut self, EventId { seq, epoch }: EventId) {
        self.tip = self.tip.max(seq);
        let first = self.epochs.entry(epoch).or_insert(seq);
        *first = seq.min(*first);
    }
}
