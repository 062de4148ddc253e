//! Why a queue needs attention.

use std::time::{Duration, Instant};

use leaseq::internal::pending;
use leaseq::{QueueSettings, QueueStats};
use serde::Serialize;

/// A message that has been ready for this long has waited, and what has not happened for this long has stopped.
const LONG: Duration = Duration::from_secs(30);
/// By how much two readings of one message's age may disagree.
const JITTER: Duration = Duration::from_secs(2);

/// From the least severe to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trouble {
    Dead,
    PausedEmpty,
    HeldBack,
    Behind,
    Paused,
    NoAcks,
    NoConsumer,
    Failing,
    Full,
}

/// How many leases have ended with an ack, how many without, and when each count last grew.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    acks: (u64, Option<Instant>),
    failures: (u64, Option<Instant>),
    /// For a store: about when its oldest ready message became so, as of the last time that this moved on.
    front: Option<Instant>,
}

impl Trouble {
    pub(crate) fn severity(self) -> u64 {
        self as u64 + 1
    }

    /// Whether no work gets through.
    pub(crate) fn is_stuck(self) -> bool {
        self >= Self::Paused
    }
}

impl Progress {
    pub(super) fn next(old: Option<Self>, stats: &QueueStats, now: Instant) -> Self {
        let step = |old: Option<(u64, _)>, count| match old {
            Some((before, at)) if count <= before => (count, at),
            _ => (count, (count > 0).then_some(now)),
        };
        let failures = stats.delivered.saturating_sub(stats.acked + stats.leased);
        Self {
            acks: step(old.map(|it| it.acks), stats.acked),
            failures: step(old.map(|it| it.failures), failures),
            front: None,
        }
    }

    /// A store's acks may pass through other processes. So its work counts as getting through while its oldest ready
    /// message keeps changing.
    pub(super) fn by_front(old: Option<Self>, stats: &QueueStats, now: Instant) -> Self {
        let front = stats.oldest_ready_age.and_then(|age| now.checked_sub(age));
        let has_stayed =
            |old: &Self| old.front.zip(front).is_some_and(|(old, new)| new < old + JITTER);
        old.filter(has_stayed).unwrap_or(Self { acks: (0, Some(now)), failures: (0, None), front })
    }
}

pub(super) fn has_waited(stats: &QueueStats) -> bool {
    stats.oldest_ready_age.is_some_and(|age| age >= LONG)
}

pub(super) fn find(
    stats: &QueueStats,
    settings: &QueueSettings,
    progress: Progress,
    now: Instant,
) -> Option<Trouble> {
    let is_recent = |(_, at): (u64, Option<Instant>)| at.is_some_and(|at| now - at < LONG);
    let (is_acking, is_failing) = (is_recent(progress.acks), is_recent(progress.failures));
    let is_at_cap = settings.max_messages.is_some_and(|most| pending(stats) + stats.dead >= most)
        || settings.max_bytes.is_some_and(|most| stats.bytes >= most);
    Some(match has_waited(stats) {
        _ if stats.is_paused && pending(stats) > 0 => Trouble::Paused,
        _ if is_at_cap && !settings.discard_oldest_when_full => Trouble::Full,
        _ if stats.is_paused => Trouble::PausedEmpty,
        _ if is_failing && !is_acking && stats.ready + stats.delayed > 0 => Trouble::Failing,
        true if stats.leased > 0 && !is_acking => Trouble::NoAcks,
        true if stats.held_back > 0 => Trouble::HeldBack,
        true if !is_acking => Trouble::NoConsumer,
        true => Trouble::Behind,
        false if stats.dead > 0 => Trouble::Dead,
        false => return None,
    })
}

#[cfg(test)]
mod tests {
    use leaseq::QueueSpec;

    use super::*;

    #[test]
    fn each_cause_is_told_from_two_looks_a_minute_apart() {
        let waiting = |change: fn(&mut QueueStats)| {
            let mut stats = QueueStats::default();
            (stats.ready, stats.delivered, stats.acked, stats.oldest_ready_age) =
                (5, 10, 9, Some(LONG));
            change(&mut stats);
            stats
        };
        let (spec, first) = (QueueSpec::new("jobs").max_messages(100), Instant::now());
        let (before, now) = (Progress::next(None, &waiting(|_| {}), first), first + 2 * LONG);
        for (stats, trouble) in [
            (waiting(|_| {}), Some(Trouble::NoConsumer)),
            (waiting(|it| it.oldest_ready_age = None), None),
            (waiting(|it| (it.oldest_ready_age, it.dead) = (None, 1)), Some(Trouble::Dead)),
            (waiting(|it| it.is_paused = true), Some(Trouble::Paused)),
            (waiting(|it| (it.is_paused, it.ready) = (true, 0)), Some(Trouble::PausedEmpty)),
            (waiting(|it| it.dead = 95), Some(Trouble::Full)),
            (waiting(|it| it.delivered = 20), Some(Trouble::Failing)),
            (waiting(|it| (it.delivered, it.leased) = (12, 2)), Some(Trouble::NoAcks)),
            (waiting(|it| (it.delivered, it.acked) = (30, 20)), Some(Trouble::Behind)),
            (
                waiting(|it| (it.delivered, it.acked, it.held_back) = (30, 29, 5)),
                Some(Trouble::HeldBack),
            ),
        ] {
            let progress = Progress::next(Some(before), &stats, now);
            assert_eq!(find(&stats, spec.settings(), progress, now), trouble, "{stats:?}");
        }

        let before = Progress::by_front(None, &waiting(|_| {}), first);
        let stayed = waiting(|it| it.oldest_ready_age = Some(3 * LONG));
        for (stats, trouble) in [(stayed, Trouble::NoConsumer), (waiting(|_| {}), Trouble::Behind)]
        {
            let progress = Progress::by_front(Some(before), &stats, now);
            assert_eq!(find(&stats, spec.settings(), progress, now), Some(trouble));
        }
    }
}
