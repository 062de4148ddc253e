//! Making a pass when a segment has ended, and once a second tidying the subjects that are due.

use std::time::{Duration, Instant};

use super::duty::{Duty, Next, report};
use crate::engine::shared::Shared;
use crate::log::Position;
use crate::reclaim::{Cut, Pass, Reach, Urgency};
use crate::sync::notify::Notify;
use crate::sync::shim::{collect, pin};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// A cut syncs the live segments, so under fast writers several segments share one. It is followed by a rest of
/// this many times its own length, or of the next at most. A longer one would take more memory for the pool.
const REST_SHARE: u32 = 10;
const CUT_INTERVAL: Duration = Duration::from_millis(100);
const ROUND_STEPS: u32 = 64;
/// How many blocks of rings, or other unlinked things, a step frees.
///
/// All engines share that garbage, so in tests its amount would change a simulation's steps.
const FREED_IN_STEP: usize = if cfg!(test) { usize::MAX } else { 16 };

pub(super) struct Reclaim {
    round: Option<RoundStage>,
    round_at: Instant,
    /// Whether the last round was still under way when this one became due.
    is_late: bool,
    pass: Option<(PassStage, Urgency)>,
    /// A pass goes first, but after each cut the round gets [`ROUND_STEPS`], of which this many are left.
    round_steps: u32,
    /// The active segment when the last pass began.
    active: u64,
    /// The tail and the last cut, at the last round.
    activity: (Position, Option<Cut>),
    /// Whether several segments have ended between the last two rounds, so that a roll will soon bring another pass.
    has_rolled: bool,
    /// Whether the log has changed between them.
    is_active: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RoundStage {
    Sweep,
    Tidy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PassStage {
    Collect,
    Look,
    Cut,
    /// The same, after one that has left more to do.
    CutAgain,
}

impl Reclaim {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            round: None,
            round_at: shared.log.time.instant() + TIDY_INTERVAL,
            is_late: false,
            pass: None,
            round_steps: 0,
            active: u64::MAX,
            activity: activity(shared),
            has_rolled: false,
            is_active: false,
        }
    }

    fn want_pass(&mut self, shared: &Shared, urgency: Urgency) {
        let (stage, wanted) = self.pass.unwrap_or((PassStage::Collect, urgency));
        (self.pass, self.active) =
            (Some((stage, wanted.max(urgency))), shared.log.segments.active_number());
    }

    fn round_stage(&self) -> Option<RoundStage> {
        self.round.filter(|_| self.round_steps > 0 || self.pass.is_none())
    }

    fn step_round(&mut self, shared: &Shared, stage: RoundStage) {
        let (log, reclaimer) = (&*shared.log, &shared.reclaimer);
        if stage == RoundStage::Sweep {
            let before = std::mem::replace(&mut self.activity, activity(shared));
            self.has_rolled = before.0.segment() + 2 < self.activity.0.segment();
            self.is_active = before != self.activity;
            log.trash.empty();
            log.release_deleted();
            report(log.unshare().and(log.allocator().shrink_pool(before.0 != self.activity.0)));
            report(reclaimer.begin_tidying(Reach::Ended));
            self.round = Some(RoundStage::Tidy);
        } else if !report(reclaimer.tidy()) {
            (self.round, self.is_late) = (None, false);
            self.want_pass(shared, Urgency::Tidying);
            if self.is_active {
                // The reserve follows the log, even if no segment fills again. Only now is the census
                // right, since tidying counts out what a purge has left.
                log.status().prepare_wanted.notify();
            }
        }
    }

    /// Returns the next stage.
    fn step_pass(
        &self,
        shared: &Shared,
        stage: PassStage,
        urgency: Urgency,
        rest: &mut dyn FnMut(),
    ) -> Option<PassStage> {
        let reclaimer = &shared.reclaimer;
        match stage {
            PassStage::Collect if collect(FREED_IN_STEP) => Some(stage),
            PassStage::Collect => {
                reclaimer.begin_looking();
                Some(PassStage::Look)
            }
            PassStage::Look => Some(if report(reclaimer.look()) { stage } else { PassStage::Cut }),
            PassStage::Cut | PassStage::CutAgain => {
                let will_roll = urgency == Urgency::Routine || self.has_rolled;
                let is_resting = stage == PassStage::Cut && will_roll && can_rest(shared);
                let pass = Pass { urgency, reach: Reach::Ended, is_resting };
                report(reclaimer.reclaim(pass, rest)).then_some(PassStage::CutAgain)
            }
        }
    }
}

impl Duty for Reclaim {
    fn name(&self) -> &'static str {
        "leaseq-reclaim"
    }

    fn wakeup<'a>(&self, shared: &'a Shared) -> &'a Notify {
        &shared.reclaimer.wanted
    }

    fn next(&mut self, shared: &Shared, now: Instant) -> Next {
        if now >= self.round_at {
            self.round_at = now + TIDY_INTERVAL;
            self.is_late = self.round.replace(RoundStage::Sweep).is_some();
            if self.is_late {
                self.want_pass(shared, Urgency::Tidying);
            }
        }
        if self.pass.is_none()
            && self.wakeup(shared).take()
            && self.active != shared.log.segments.active_number()
        {
            self.want_pass(shared, Urgency::Routine);
        }
        match (self.round_stage(), self.pass) {
            (Some(RoundStage::Sweep), _)
            | (None, Some((PassStage::Cut | PassStage::CutAgain, _))) => Next::Disk,
            (None, None) => Next::Idle(Some(self.round_at)),
            _ => Next::Quick,
        }
    }

    fn step(&mut self, shared: &Shared, rest: &mut dyn FnMut()) {
        if let Some(stage) = self.round_stage() {
            self.round_steps = self.round_steps.saturating_sub(1);
            self.step_round(shared, stage);
        } else if let Some((stage, urgency)) = self.pass {
            let has_cut = matches!(stage, PassStage::Cut | PassStage::CutAgain);
            self.round_steps = if has_cut { ROUND_STEPS } else { 0 };
            self.pass = self.step_pass(shared, stage, urgency, rest).map(|next| (next, urgency));
        }
    }

    fn is_behind(&self, shared: &Shared) -> bool {
        let log = &*shared.log;
        self.is_late
            || self.pass.is_some() && log.segments.active_number() > self.active + 1
            || log.space.is_short(&log.segments)
    }

    fn is_blocked(&self, shared: &Shared) -> bool {
        shared.reclaimer.is_busy()
    }
}

fn activity(shared: &Shared) -> (Position, Option<Cut>) {
    (shared.log.segments.tail(&pin()), shared.reclaimer.last_cut())
}

/// Whether dead segments may gather for a later cut. That is cheapest just after a segment has begun, so a rest
/// ends with a roll. A directory with a limit may need their room at once.
///
/// Each cut disturbs the callers, so while little has gathered, or the pool has files to spare, a rest goes on
/// until a flush would soon write the dead segments.
fn can_rest(shared: &Shared) -> bool {
    let (log, segment_bytes) =
        (&*shared.log, u64::from(shared.log.config.segment_bytes).max(4 << 20));
    let Some(Cut { began_at, time, active }) = shared.reclaimer.last_cut() else { return false };
    let gathered_bytes = log.segments.bytes_from(Position::start_of(active));
    let has_time =
        gathered_bytes <= 2 * segment_bytes || log.space.deleted.pool.bytes() >= 2 * segment_bytes;
    let longest = shared.settings.flush_interval.min(TIDY_INTERVAL) * 3 / 4;
    let rest =
        (REST_SHARE * time).min(CUT_INTERVAL).max(if has_time { longest } else { Duration::ZERO });
    log.config.max_disk_bytes.is_none() && log.time.instant() < began_at + rest
}
