//! Figures about the log, for metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Buckets double from 32 µs to about 4 s.
const BUCKETS: usize = 18;
const FIRST_BUCKET_MICROS: u64 = 32;

/// What an engine's log holds, and how it has synced since the engine opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogStats {
    /// The size of the directory's files, which is what `max_disk_bytes` limits.
    pub disk_bytes: u64,
    /// The bytes of deleted segments that payloads held by the program keep on disk. They are part of
    /// `disk_bytes`.
    pub pinned_bytes: u64,
    /// How many segments are mapped.
    pub segments: u64,
    /// How many syncs of a segment there have been.
    pub syncs: u64,
    /// The time that they took together.
    pub sync_time: Duration,
    /// Rising durations, each with the number of syncs that took no longer.
    pub sync_histogram: Vec<(Duration, u64)>,
}

/// These counters order nothing, so they are relaxed and stay out of the loom models.
#[derive(Default)]
pub(crate) struct SyncTimes {
    /// The last takes all that are longer.
    counts: [AtomicU64; BUCKETS + 1],
    total_micros: AtomicU64,
}

/// Counts a sync when it is dropped.
pub(crate) struct Timed<'a>(&'a SyncTimes, Instant);

impl SyncTimes {
    pub(crate) fn start(&self) -> Timed<'_> {
        Timed(self, Instant::now())
    }

    pub(crate) fn stats(&self, disk_bytes: u64, segments: u64) -> LogStats {
        let mut syncs = 0;
        let mut sync_histogram = Vec::with_capacity(BUCKETS + 1);
        for (bucket, count) in self.counts.iter().enumerate() {
            syncs += count.load(Relaxed);
            sync_histogram.push((Duration::from_micros(FIRST_BUCKET_MICROS << bucket), syncs));
        }
        sync_histogram.truncate(BUCKETS);
        let sync_time = Duration::from_micros(self.total_micros.load(Relaxed));
        LogStats { disk_bytes, pinned_bytes: 0, segments, syncs, sync_time, sync_histogram }
    }
}

impl Drop for Timed<'_> {
    fn drop(&mut self) {
        let micros = self.1.elapsed().as_micros() as u64;
        let bucket = micros.div_ceil(FIRST_BUCKET_MICROS).next_power_of_two().ilog2() as usize;
        self.0.counts[bucket.min(BUCKETS)].fetch_add(1, Relaxed);
        self.0.total_micros.fetch_add(micros, Relaxed);
    }
}
