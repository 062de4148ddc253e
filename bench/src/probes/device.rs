//! What Linux counts for a block device. Other programs' writes are in these counts too.

use std::fs;
use std::path::{Path, PathBuf};

/// A column of the device's `stat` file.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    SectorsWritten = 6,
    CacheFlushes = 15,
}

/// The kernel counts in these, whatever the device's own size.
pub(crate) const SECTOR_BYTES: f64 = 512.0;

/// Runs `work`, and returns its result with the rise of the counter for the device under `dir`.
/// There is none if no block device is there, or if it does not keep that count.
pub(crate) fn rise<T>(dir: &Path, counter: Counter, work: impl FnOnce() -> T) -> (T, Option<f64>) {
    let file = stat_file(dir);
    let read = || -> Option<u64> {
        let text = fs::read_to_string(file.as_ref()?).ok()?;
        text.split_whitespace().nth(counter as usize)?.parse().ok()
    };
    let (before, result, after) = (read(), work(), read());
    let rise = before.zip(after).filter(|(before, after)| after > before);
    (result, rise.map(|(before, after)| (after - before) as f64))
}

fn stat_file(dir: &Path) -> Option<PathBuf> {
    let device = rustix::fs::stat(dir).ok()?.st_dev;
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let device = PathBuf::from(format!("/sys/dev/block/{major}:{minor}"));
    // Flushes are counted for the whole disk only.
    Some(device.join(if device.join("partition").exists() { "../stat" } else { "stat" }))
}
