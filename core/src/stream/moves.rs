//! Noting that compaction has written a record again elsewhere.

use super::Contents;
use super::record::StreamRecord;
use crate::log::Position;

impl Contents {
    /// Points the event, named position, declaration or floor that `change` describes at its copy, if
    /// its record is still the one at `from`. Otherwise the copy is garbage, and the answer is false.
    pub(super) fn move_record(
        &mut self,
        change: StreamRecord<'_>,
        from: Position,
        to: Position,
    ) -> bool {
        let stored_at = match change {
            StreamRecord::Event { id, .. } => self.history.index.position_mut(id.seq),
            StreamRecord::Declared { .. } => Some(&mut self.declared_at),
            StreamRecord::Trimmed(_) => Some(&mut self.logged_floor.1),
            StreamRecord::Committed { name, .. } => {
                self.named.get_mut(name).map(|named| &mut named.stored_at)
            }
            StreamRecord::Dropped | StreamRecord::Forgotten { .. } => None,
        };
        stored_at.filter(|at| **at == from).map(|at| *at = to).is_some()
    }
}
