//! The time by which deadlines are set and met.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;

use super::calibration::{Boot, Calibration, Offset};
use super::manual::ManualClock;
use super::source::Source;
use super::time::{Millis, Moment, NANOS_PER_MILLI};
use crate::sync::notify::Notify;

/// A wall clock that would take the timeline past this is wrong, and would leave no room for deadlines.
const LATEST_START: Millis = Millis(Millis::NEVER.0 - 20 * 366 * 86_400_000);
/// An `Instant` stands still during a suspend, so whoever sleeps on one looks again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// It never goes back, and moves only as time passes, whatever is done to the wall clock.
pub(crate) struct Timeline {
    source: Source,
    start_ns: u64,
    start_uptime_ns: u64,
    /// The last `Source::tick` seen. It is stored after `rough_ns` has been raised to a time within it.
    tick: AtomicU64,
    rough_ns: AtomicU64,
    calibration: ArcSwap<Calibration>,
    /// Whether `calibration` has any offset, so that most engines never load it.
    has_stepped: AtomicBool,
    /// The sum of the steps that [`take_step_ms`](Self::take_step_ms) has not yet returned.
    unreported_ms: AtomicI64,
    /// The instant of `start_ns`, if [`instant`](Self::instant) follows a manual clock.
    origin: Option<Instant>,
}

impl Timeline {
    /// One that nobody stores.
    pub(crate) fn start(manual: Option<ManualClock>, not_before: Millis) -> Self {
        Self::resume(manual, not_before, Some(Calibration::default()))
    }

    /// Goes on from a run that reached `reached`. Within one boot the uptime says how much time has
    /// passed since. After a reboot only the wall clock can, and where it is in doubt the least time
    /// counts, so that no deadline ends early. With the calibration lost, that is none.
    pub(crate) fn resume(
        manual: Option<ManualClock>,
        reached: Millis,
        stored: Option<Calibration>,
    ) -> Self {
        let (source, mut calibration) = (Source(manual), stored.unwrap_or_default());
        let (boot, uptime_ns) = (source.boot(), source.uptime_ns());
        let by_uptime = calibration.boot.filter(|stored| Some(stored.id) == boot);
        let by_uptime = by_uptime.map(|stored| stored.origin_ns.wrapping_add(uptime_ns));
        let latest_ms = calibration.latest_offset_ms();
        calibration.earlier_offset_ms.take_if(|earlier_ms| *earlier_ms <= latest_ms);
        let offsets_ms = calibration.earlier_offset_ms.into_iter().chain(stored.map(|_| latest_ms));
        let by_wall = offsets_ms.map(|offset_ms| {
            source
                .wall()
                .0
                .saturating_add_signed(offset_ms.saturating_mul(-(NANOS_PER_MILLI as i64)))
        });
        let is_plausible = |&ns: &u64| (reached..LATEST_START).contains(&Moment(ns).millis());
        let start_ns =
            by_uptime.into_iter().chain(by_wall).find(is_plausible).unwrap_or_else(|| {
                calibration.earlier_offset_ms.get_or_insert(latest_ms);
                // A new offset will hold from the start on, so that comes after all that has the old one.
                reached.plus(1).0 * NANOS_PER_MILLI
            });
        let origin_ns = start_ns.wrapping_sub(uptime_ns);
        calibration.boot = boot.map(|id| Boot { id, origin_ns });
        let this = Self {
            source,
            start_ns,
            start_uptime_ns: uptime_ns,
            tick: AtomicU64::new(0),
            rough_ns: AtomicU64::new(0),
            has_stepped: AtomicBool::new(!calibration.offsets().is_empty()),
            calibration: ArcSwap::from_pointee(calibration),
            unreported_ms: AtomicI64::new(0),
            origin: None,
        };
        this.look_for_a_step();
        this
    }

    /// Has a manual clock, if there is one, say when upkeep is due too. No thread could sleep by that.
    pub(crate) fn timing_upkeep(self) -> Self {
        Self { origin: self.source.0.is_some().then(Instant::now), ..self }
    }

    /// The time by which upkeep is due.
    pub(crate) fn instant(&self) -> Instant {
        let manual = |origin| origin + Duration::from_nanos(self.read().0 - self.start_ns);
        self.origin.map_or_else(Instant::now, manual)
    }

    #[inline]
    pub(crate) fn now(&self) -> Moment {
        // For its look at the wall clock: a step must be noted before anything is timed after it.
        self.roughly_now();
        self.read()
    }

    /// Up to a scheduler tick behind, and several times cheaper.
    #[inline]
    pub(crate) fn roughly_now(&self) -> Moment {
        match self.source.tick() {
            Some(tick) if tick == self.tick.load(SeqCst) => Moment(self.rough_ns.load(SeqCst)),
            tick => self.begin_tick(tick),
        }
    }

    /// See [`Calibration::wall_time`].
    #[inline]
    pub(crate) fn wall_time(&self, time: Millis) -> Millis {
        if self.has_stepped.load(SeqCst) { self.calibration.load().wall_time(time) } else { time }
    }

    /// The wall clock itself.
    pub(crate) fn wall_now(&self) -> Millis {
        self.source.wall().millis()
    }

    /// What [`resume`](Self::resume) needs, as of now.
    pub(crate) fn calibration(&self) -> Calibration {
        self.roughly_now();
        **self.calibration.load()
    }

    /// How far the wall clock has stepped since the last call, or since the last run.
    pub(crate) fn take_step_ms(&self) -> i64 {
        self.unreported_ms.swap(0, SeqCst)
    }

    /// When to wake and look whether it is `time`. `None` on a manual clock, which notifies its
    /// watchers instead.
    pub(crate) fn instant_of(&self, time: Millis) -> Option<Instant> {
        let left_ns = time.0.saturating_mul(NANOS_PER_MILLI).saturating_sub(self.read().0);
        let wake_at = || Instant::now() + Duration::from_nanos(left_ns).min(LONGEST_SLEEP);
        self.source.0.is_none().then(wake_at)
    }

    /// Has a manual clock call `notify` whenever it advances.
    pub(crate) fn watch(&self, notify: &Arc<Notify>) {
        self.source.0.iter().for_each(|clock| clock.watch(notify));
    }

    #[inline]
    fn read(&self) -> Moment {
        Moment(self.start_ns.saturating_add(self.source.uptime_ns() - self.start_uptime_ns))
    }

    #[cold]
    fn begin_tick(&self, tick: Option<u64>) -> Moment {
        let now = self.look_for_a_step();
        if let Some(tick) = tick {
            self.rough_ns.fetch_max(now.0, SeqCst);
            self.tick.store(tick, SeqCst);
        }
        now
    }

    /// Compares the wall clock with the timeline, and returns the time.
    fn look_for_a_step(&self) -> Moment {
        loop {
            let known = self.calibration.load();
            // This thread may be preempted between two readings, so the wall's lies between two others.
            let (before, wall, after) = (self.read(), self.source.wall(), self.read());
            let offset_ms = |at: Moment| {
                ((i128::from(wall.0) - i128::from(at.0)) / i128::from(NANOS_PER_MILLI)) as i64
            };
            let (least, most) = (offset_ms(after), offset_ms(before));
            let old = known.latest_offset_ms();
            if old.abs_diff(old.clamp(least.min(most), most)) < self.source.tolerance_ms() {
                return after;
            }
            let mut new = **known;
            new.push(Offset { since: before.millis(), ms: least });
            self.has_stepped.store(true, SeqCst);
            if Arc::ptr_eq(&self.calibration.compare_and_swap(&known, Arc::new(new)), &known) {
                self.unreported_ms.fetch_add(least.saturating_sub(old), SeqCst);
                return after;
            }
        }
    }
}
