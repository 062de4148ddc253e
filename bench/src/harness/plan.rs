//! How a row describes itself.

use std::path::Path;

use anyhow::Result;

use super::metric::{Metric, RATE};
use super::{Figures, Round};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// Takes a directory for whatever the rounds share.
    pub(crate) plan: fn(&Path) -> Result<Plan>,
}

/// The sides of a row, and the lines to print about them.
#[derive(Default)]
pub(crate) struct Plan {
    pub(super) sides: Vec<Side>,
    pub(super) lines: Vec<Line>,
    pub(super) is_in_memory: bool,
    pub(super) chart: Option<Chart>,
}

/// A picture in which a row can appear.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Chart {
    Throughput,
    Latency,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Ours,
    Peer,
    Floor,
}

/// Runs one side for one round.
type MeasureFn = Box<dyn FnMut(Round<'_>) -> Result<Figures>>;

pub(super) struct Side {
    pub(super) name: &'static str,
    pub(super) role: Role,
    pub(super) run: MeasureFn,
}

/// One figure of one of our sides, alone or over another. Sides are given by their index.
pub(super) struct Line {
    pub(super) metric: Metric,
    pub(super) ours: usize,
    pub(super) against: Option<Against>,
    /// The most that the ratio should be, or the figure if it stands alone.
    pub(super) goal: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum Against {
    /// The same figure of this side.
    Peer(usize),
    /// This figure of the same side.
    Own(Metric),
}

/// Runs one round of a side.
pub(crate) trait Measure<F>: FnMut(Round<'_>) -> Result<F> + 'static {}

impl<F, M: FnMut(Round<'_>) -> Result<F> + 'static> Measure<F> for M {}

impl Plan {
    /// Adds a side that is under test.
    pub(crate) fn ours<F: Into<Figures>>(self, name: &'static str, run: impl Measure<F>) -> Self {
        self.side(name, Role::Ours, run)
    }

    /// Adds a side to compare with: another library, or leaseq under a plainer load.
    pub(crate) fn peer<F: Into<Figures>>(self, name: &'static str, run: impl Measure<F>) -> Self {
        self.side(name, Role::Peer, run)
    }

    /// Adds a peer, and the line that compares our latest side's rate with its rate.
    pub(crate) fn against<F: Into<Figures>>(
        self,
        name: &'static str,
        run: impl Measure<F>,
    ) -> Self {
        self.peer(name, run).ratio(RATE)
    }

    /// As [`Self::against`], for a side that does only the least that the machine must.
    pub(crate) fn floor<F: Into<Figures>>(self, name: &'static str, run: impl Measure<F>) -> Self {
        self.side(name, Role::Floor, run).ratio(RATE)
    }

    pub(crate) fn shown_in(self, chart: Chart) -> Self {
        Self { chart: Some(chart), ..self }
    }

    /// Adds a line: the figure of our latest side over that of the latest peer or floor.
    pub(crate) fn ratio(self, metric: Metric) -> Self {
        let peer = self.latest(false);
        self.line(metric, Some(Against::Peer(peer)))
    }

    /// Adds a line: one figure of our latest side over another of its own, such as a control or a limit.
    pub(crate) fn over(self, metric: Metric, other: Metric) -> Self {
        self.line(metric, Some(Against::Own(other)))
    }

    /// Adds a line: the figure of our latest side alone.
    pub(crate) fn figure(self, metric: Metric) -> Self {
        self.line(metric, None)
    }

    /// Gives the latest line a goal: for its ratio, or for its figure if it has no ratio.
    pub(crate) fn at_most(mut self, goal: f64) -> Self {
        self.lines.last_mut().expect("a goal comes after its line").goal = Some(goal);
        self
    }

    fn line(mut self, metric: Metric, against: Option<Against>) -> Self {
        self.lines.push(Line { metric, ours: self.latest(true), against, goal: None });
        self
    }

    fn side<F: Into<Figures>>(
        mut self,
        name: &'static str,
        role: Role,
        mut run: impl Measure<F>,
    ) -> Self {
        let run: MeasureFn = Box::new(move |round| run(round).map(Into::into));
        self.sides.push(Side { name, role, run });
        self
    }

    fn latest(&self, is_ours: bool) -> usize {
        let found = self.sides.iter().rposition(|side| (side.role == Role::Ours) == is_ours);
        found.expect("a line comes after its sides")
    }

    /// A plan with no segments or flushes to cross, which gains more from many short rounds.
    pub(crate) fn in_memory() -> Self {
        Self { is_in_memory: true, ..Self::default() }
    }
}
