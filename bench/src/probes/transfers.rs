//! What Linux counts of this process's disk traffic. Unlike a device's counts, these have no other
//! program's in them. They stay at zero on tmpfs.

use std::fs;

/// In bytes.
#[derive(Clone, Copy)]
pub(crate) struct Transfers {
    pub(crate) read: f64,
    /// Pages that went from clean to dirty.
    pub(crate) dirtied: f64,
    /// Dirty pages that were deleted before they were written.
    cancelled: f64,
}

impl Transfers {
    /// Runs `work`, and returns its result with the traffic meanwhile, if the system counts that.
    pub(crate) fn during<T>(work: impl FnOnce() -> T) -> (T, Option<Self>) {
        let (before, result, after) = (Self::so_far(), work(), Self::so_far());
        let rise = before.zip(after).map(|(before, after)| Self {
            read: after.read - before.read,
            dirtied: after.dirtied - before.dirtied,
            cancelled: after.cancelled - before.cancelled,
        });
        (result, rise)
    }

    /// What the disk has been given, or will be.
    pub(crate) fn written(self) -> f64 {
        self.dirtied - self.cancelled
    }

    fn so_far() -> Option<Self> {
        let text = fs::read_to_string("/proc/self/io").ok()?;
        let count = |name| text.lines().find_map(|line| line.strip_prefix(name))?.parse().ok();
        Some(Self {
            read: count("read_bytes: ")?,
            dirtied: count("write_bytes: ")?,
            cancelled: count("cancelled_write_bytes: ")?,
        })
    }
}
