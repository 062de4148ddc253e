//! What a walk keeps of a queue and of a stream.

use std::time::{Duration, Instant};

use leaseq::internal::span_ms;
use leaseq::{QueueSettings, QueueStats, StreamStats};
use serde::Serialize;

use super::history::{Row, Sample};
use super::trouble::{self, Progress, Trouble};
use crate::served::ServedQueue;

/// A rate is taken over this long at least, so that two walks in quick succession make no spike.
const RATE_SPAN: Duration = Duration::from_secs(1);

/// Of one queue, or added up over many. Rates are a second's.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Counts {
    pub(crate) ready: u64,
    pub(crate) delayed: u64,
    pub(crate) leased: u64,
    pub(crate) dead: u64,
    pub(crate) age_ms: u64,
    pub(crate) in_rate: f64,
    pub(crate) out_rate: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct QueueRow {
    pub(crate) counts: Counts,
    pub(crate) trouble: Option<Trouble>,
    enqueued: Meter,
    acked: Meter,
    progress: Progress,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct StreamRow {
    events: u64,
    bytes: u64,
    tip: u64,
    live_followers: u64,
    named_followers: usize,
    /// This and the next are those of the follower that is furthest behind.
    pub(crate) lag: u64,
    pub(crate) missed: u64,
    pub(crate) in_rate: f64,
    #[serde(skip)]
    appended: Meter,
}

/// Turns a total into a rate.
#[derive(Clone, Copy)]
struct Meter {
    total: u64,
    at: Instant,
    rate: f64,
}

impl Meter {
    fn next(old: Option<Self>, total: u64, at: Instant) -> Self {
        match old {
            Some(old) if at - old.at < RATE_SPAN => old,
            Some(old) => Self {
                total,
                at,
                rate: total.saturating_sub(old.total) as f64 / (at - old.at).as_secs_f64(),
            },
            None => Self { total, at, rate: 0.0 },
        }
    }
}

impl Counts {
    pub(crate) fn add(&mut self, other: &Self) {
        (self.ready, self.delayed) = (self.ready + other.ready, self.delayed + other.delayed);
        (self.leased, self.dead) = (self.leased + other.leased, self.dead + other.dead);
        (self.in_rate, self.out_rate) =
            (self.in_rate + other.in_rate, self.out_rate + other.out_rate);
        self.age_ms = self.age_ms.max(other.age_ms);
    }

    pub(crate) fn sample(&self, at: u64) -> Sample {
        let [ready, delayed, leased, dead, age_ms] =
            [self.ready, self.delayed, self.leased, self.dead, self.age_ms].map(|it| it as f32);
        Sample(
            at,
            [ready, delayed, leased, dead, self.in_rate as f32, self.out_rate as f32, age_ms],
        )
    }
}

impl QueueRow {
    /// Fresh counts, with the rates of the last walk.
    pub(crate) fn now(
        stats: &QueueStats,
        queue: &ServedQueue,
        settings: &QueueSettings,
        walked: Option<&Self>,
    ) -> Self {
        let (row, old) = (
            Self::next(stats, queue, Some(settings), walked),
            walked.map(|it| it.counts).unwrap_or_default(),
        );
        Self {
            counts: Counts { in_rate: old.in_rate, out_rate: old.out_rate, ..row.counts },
            ..row
        }
    }

    pub(super) fn next(
        stats: &QueueStats,
        queue: &ServedQueue,
        settings: Option<&QueueSettings>,
        old: Option<&Self>,
    ) -> Self {
        let now = Instant::now();
        let enqueued = Meter::next(old.map(|it| it.enqueued), stats.enqueued, now);
        let acked = Meter::next(old.map(|it| it.acked), stats.acked, now);
        let progress = match queue {
            ServedQueue::Engine(_) => Progress::next(old.map(|it| it.progress), stats, now),
            ServedQueue::Store(_) => Progress::by_front(old.map(|it| it.progress), stats, now),
        };
        let QueueStats { ready, delayed, leased, dead, .. } = *stats;
        let age_ms = stats.oldest_ready_age.map_or(0, span_ms);
        Self {
            counts: Counts {
                ready,
                delayed,
                leased,
                dead,
                age_ms,
                in_rate: enqueued.rate,
                out_rate: acked.rate,
            },
            trouble: settings.and_then(|settings| trouble::find(stats, settings, progress, now)),
            enqueued,
            acked,
            progress,
        }
    }
}

impl Row for QueueRow {
    fn sample(&self, at: u64) -> Sample {
        self.counts.sample(at)
    }
}

impl StreamRow {
    pub(crate) fn new(stats: &StreamStats, in_rate: f64) -> Self {
        Self { in_rate, ..Self::next(stats, None) }
    }

    pub(super) fn next(stats: &StreamStats, old: Option<&Self>) -> Self {
        let appended = Meter::next(old.map(|it| it.appended), stats.tip, Instant::now());
        Self {
            events: stats.tip + 1 - stats.first,
            bytes: stats.bytes,
            tip: stats.tip,
            live_followers: stats.live_followers,
            named_followers: stats.positions.len(),
            lag: stats.positions.iter().map(|it| it.lag).max().unwrap_or(0),
            missed: stats.positions.iter().map(|it| it.missed).max().unwrap_or(0),
            in_rate: appended.rate,
            appended,
        }
    }
}

impl Row for StreamRow {
    fn sample(&self, at: u64) -> Sample {
        Sample(at, [self.lag as f32, self.events as f32, self.in_rate as f32, 0.0, 0.0, 0.0, 0.0])
    }
}
