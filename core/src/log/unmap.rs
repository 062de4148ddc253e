//! Unmapping the segments of a closed log.
//!
//! A program may keep a handle long after the close. The next engine on the directory deletes those segments, and a
//! deleted file keeps its blocks for as long as anybody has it mapped.

use std::sync::{Arc, Weak};

use super::facade::Log;
use crate::sync::shim::{collect, retire};

/// Follows the close. Calls that began before it may still be reading, and then the next upkeep of any engine in this
/// process does the work.
pub(crate) fn unmap_closed(log: &Arc<Log>) {
    retire(UnmapOnDrop(Arc::downgrade(log)));
    collect(usize::MAX);
}

struct UnmapOnDrop(Weak<Log>);

impl Drop for UnmapOnDrop {
    fn drop(&mut self) {
        let segments = self.0.upgrade().map(|log| log.segments.remove_all());
        // One that cannot be freed yet is retired.
        segments.into_iter().flatten().for_each(|segment| drop(segment.free_if_unread()));
    }
}
