//! What a side measures.

use std::time::Duration;

use super::statistics::percentile;

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;

/// A kind of figure.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Metric {
    pub(crate) name: &'static str,
    pub(crate) unit: Unit,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    Number,
    /// Of a whole, which is 1.
    Share,
}

pub(crate) const RATE: Metric = Metric { name: "rate", unit: Unit::PerSecond };
pub(crate) const P50: Metric = Metric { name: "p50", unit: Unit::Seconds };
pub(crate) const P99: Metric = Metric { name: "p99", unit: Unit::Seconds };
pub(crate) const P999: Metric = Metric { name: "p99.9", unit: Unit::Seconds };

/// Each with its rank in ten-thousandths.
pub(super) const PERCENTILES: [(Metric, usize); 5] = [
    (P50, 5000),
    (Metric { name: "p90", unit: Unit::Seconds }, 9000),
    (P99, 9900),
    (P999, 9990),
    (Metric { name: "p99.99", unit: Unit::Seconds }, 9999),
];

impl Metric {
    pub(crate) const fn seconds(name: &'static str) -> Self {
        Self { name, unit: Unit::Seconds }
    }
}

impl Unit {
    /// A rate should be high. Everything else is a cost.
    pub(super) fn is_cost(self) -> bool {
        self != Self::PerSecond
    }

    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::PerSecond => "/s",
            Self::Seconds => "s",
            Self::Bytes => "B",
            Self::Number | Self::Share => "",
        }
    }

    /// What to divide `value` by for people, and the symbol that goes with that.
    pub(super) fn scale(self, value: f64) -> (f64, &'static str) {
        match self {
            Self::PerSecond if value >= 1e6 => (1e6, " M/s"),
            Self::PerSecond => (1e3, " k/s"),
            Self::Seconds if value >= 1.0 => (1.0, " s"),
            Self::Seconds if value >= 1e-3 => (1e-3, " ms"),
            Self::Seconds => (1e-6, " µs"),
            Self::Bytes if value >= MIB => (MIB, " MiB"),
            Self::Bytes if value >= KIB => (KIB, " KiB"),
            Self::Bytes => (1.0, " B"),
            Self::Number => (1.0, ""),
            Self::Share => (0.01, "%"),
        }
    }
}

/// What one side measured in one round. A bare number is a rate.
#[derive(Default)]
pub(crate) struct Figures(Vec<(Metric, f64)>);

impl Figures {
    /// Adds a figure. `None` is one that this machine cannot measure.
    pub(crate) fn with(mut self, metric: Metric, value: impl Into<Option<f64>>) -> Self {
        self.0.extend(value.into().map(|value| (metric, value)));
        self
    }

    pub(crate) fn with_time(self, metric: Metric, time: Duration) -> Self {
        self.with(metric, time.as_secs_f64())
    }

    /// Adds each of the [`PERCENTILES`].
    pub(crate) fn with_percentiles(self, mut latencies: Vec<Duration>) -> Self {
        latencies.sort_unstable();
        let at = |rank| percentile(&latencies, rank).map(|time| time.as_secs_f64());
        PERCENTILES.iter().fold(self, |figures, &(metric, rank)| figures.with(metric, at(rank)))
    }

    pub(crate) fn get(&self, metric: Metric) -> Option<f64> {
        self.0.iter().find(|figure| figure.0 == metric).map(|figure| figure.1)
    }
}

impl From<f64> for Figures {
    fn from(rate: f64) -> Self {
        Self::default().with(RATE, rate)
    }
}
