//! Runs a row's rounds, and keeps their figures.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::metric::Metric;
use super::plan::{Against, Chart, Line, Role, Side};
use super::statistics::Summary;
use super::{Figures, Plan, Round, Row, Scratch, interrupt};

const IN_MEMORY_ROUNDS: usize = 8;
const IN_MEMORY_SHORTENING: u32 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Schedule<'a> {
    pub(crate) rounds: usize,
    pub(crate) time: Duration,
    pub(crate) scale: f64,
    pub(crate) only_ours: bool,
    /// Of our sides, only those run whose name has this in it.
    pub(crate) side: &'a str,
}

impl Schedule<'_> {
    fn runs(self, side: &Side) -> bool {
        if side.role == Role::Ours { side.name.contains(self.side) } else { !self.only_ours }
    }
}

pub(crate) struct Outcome {
    pub(super) row: &'static Row,
    pub(super) findings: Vec<Finding>,
    pub(super) sides: Vec<Measured>,
    pub(super) chart: Option<Chart>,
}

/// All that one side measured, round by round.
pub(super) struct Measured {
    pub(super) name: &'static str,
    pub(super) role: Role,
    rounds: Vec<Figures>,
}

/// One line of the report.
pub(super) struct Finding {
    pub(super) metric: Metric,
    pub(super) ours: Series,
    pub(super) peer: Option<Series>,
    pub(super) goal: Option<f64>,
}

/// One side's figure in each round. Empty if the side did not run or could not measure it.
pub(super) struct Series {
    pub(super) side: &'static str,
    pub(super) values: Vec<f64>,
}

impl Outcome {
    pub(crate) fn of(
        row: &'static Row,
        mut schedule: Schedule<'_>,
        scratch: &Scratch,
    ) -> Result<Self> {
        let shared = scratch.fresh()?;
        let mut plan = (row.plan)(shared.path())?;
        plan.lines.retain(|line| schedule.runs(&plan.sides[line.ours]));
        ensure!(!plan.lines.is_empty(), "no side has {:?} in its name", schedule.side);
        if plan.is_in_memory {
            schedule.rounds = schedule.rounds.saturating_mul(IN_MEMORY_ROUNDS);
            schedule.time /= IN_MEMORY_SHORTENING;
        }
        let sides = take_turns(&mut plan, schedule, scratch)?;
        let finding = |&Line { metric, ours, against, goal }: &Line| {
            let peer = against.map(|against| match against {
                Against::Peer(peer) => sides[peer].series(metric),
                Against::Own(other) => Series { side: other.name, ..sides[ours].series(other) },
            });
            Finding { metric, ours: sides[ours].series(metric), peer, goal }
        };
        let findings = plan.lines.iter().map(finding).collect();
        Ok(Self { row, findings, sides, chart: plan.chart })
    }
}

impl Measured {
    pub(super) fn series(&self, metric: Metric) -> Series {
        let values = self.rounds.iter().filter_map(|round| round.get(metric)).collect();
        Series { side: self.name, values }
    }
}

/// Each round starts with another side.
fn take_turns(plan: &mut Plan, schedule: Schedule<'_>, scratch: &Scratch) -> Result<Vec<Measured>> {
    let sides = plan.sides.len();
    let unmeasured =
        |side: &Side| Measured { name: side.name, role: side.role, rounds: Vec::new() };
    let mut measured: Vec<_> = plan.sides.iter().map(unmeasured).collect();
    for index in (0..schedule.rounds).flat_map(|round| round..round + sides) {
        let side = &mut plan.sides[index % sides];
        if !schedule.runs(side) {
            continue;
        }
        interrupt::check()?;
        let dir = scratch.fresh()?;
        if !plan.is_in_memory {
            scratch.settle()?;
        }
        let round = Round { dir: dir.path(), time: schedule.time, scale: schedule.scale };
        measured[index % sides].rounds.push((side.run)(round).context(side.name)?);
        dir.close()?;
    }
    Ok(measured)
}

impl Finding {
    /// Taken round by round, since the machine's speed drifts.
    pub(super) fn ratio(&self) -> Option<Summary> {
        let pairs = self.ours.values.iter().zip(&self.peer.as_ref()?.values);
        Summary::of(&pairs.map(|(ours, peer)| ours / peer).collect::<Vec<_>>())
    }

    /// By the median. `None` if there is no goal, or nothing was measured.
    pub(super) fn meets_goal(&self) -> Option<bool> {
        let judged = if self.peer.is_some() { self.ratio() } else { self.ours.summary() };
        Some(judged?.median <= self.goal?)
    }
}

impl Series {
    pub(super) fn summary(&self) -> Option<Summary> {
        Summary::of(&self.values)
    }
}

#[cfg(test)]
mod tests {
    use super::super::metric::RATE;
    use super::*;

    #[test]
    fn a_ratio_pairs_figures_of_the_same_round() {
        let series = |values: [f64; 3]| Series { side: "", values: values.to_vec() };
        let (ours, peer) = (series([2.0, 40.0, 9.0]), series([1.0, 20.0, 1.0]));
        let finding = Finding { metric: RATE, ours, peer: Some(peer), goal: None };
        assert_eq!(finding.ratio(), Some(Summary { low: 2.0, median: 2.0, high: 9.0 }));
    }

    #[test]
    fn a_goal_is_for_the_ratio_if_there_is_one() {
        let meets = |ours: &[f64], peer: Option<&[f64]>| {
            let series = |values: &[f64]| Series { side: "", values: values.to_vec() };
            let (ours, peer) = (series(ours), peer.map(series));
            Finding { metric: RATE, ours, peer, goal: Some(3.0) }.meets_goal()
        };
        assert_eq!([meets(&[3.0], None), meets(&[6.0], None)], [Some(true), Some(false)]);
        assert_eq!(meets(&[6.0], Some(&[2.0])), Some(true));
        assert_eq!(meets(&[2.0], Some(&[0.5])), Some(false));
        assert_eq!([meets(&[], None), meets(&[1.0], Some(&[]))], [None; 2]);
    }
}
