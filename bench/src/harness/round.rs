//! One turn of one side, and the loop that times it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::interrupt;

/// The clock is read about this often, so that reading it is no part of a figure.
const STRIDE_TIME: Duration = Duration::from_micros(100);

#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    /// Empty, and removed after the round.
    pub(crate) dir: &'a Path,
    pub(crate) time: Duration,
    /// Above 0, and at most 1. See [`Self::scaled`].
    pub(crate) scale: f64,
}

impl Round<'_> {
    /// A quarter of the round, for a side that has no work due by the second.
    pub(crate) fn short(self) -> Self {
        Self { time: self.time / 4, ..self }
    }

    /// A count or a size at the run's scale, and at least 1.
    pub(crate) fn scaled(self, full: u64) -> u64 {
        ((full as f64 * self.scale).round() as u64).max(1)
    }

    /// Warms up for a tenth of the round, then repeats `step` for the round and gives operations a
    /// second. `step` takes its number, from 0, and returns how many operations it completed.
    pub(crate) fn rate(self, mut step: impl FnMut(u64) -> Result<u64>) -> Result<f64> {
        let mut steps = 0;
        repeat(self.time / 10, &mut steps, &mut step)?;
        let start = Instant::now();
        let done = repeat(self.time, &mut steps, &mut step)?;
        Ok(done as f64 / start.elapsed().as_secs_f64())
    }

    /// Repeats `step` for the round with no warm-up, and returns the operations completed.
    pub(crate) fn count(self, mut step: impl FnMut(u64) -> Result<u64>) -> Result<u64> {
        repeat(self.time, &mut 0, &mut step)
    }
}

fn repeat(
    time: Duration,
    steps: &mut u64,
    step: &mut impl FnMut(u64) -> Result<u64>,
) -> Result<u64> {
    let start = Instant::now();
    let (mut done, mut stride, mut elapsed) = (0, 1, Duration::ZERO);
    while elapsed < time {
        for number in *steps..*steps + stride {
            done += step(number)?;
        }
        *steps += stride;
        let before = std::mem::replace(&mut elapsed, start.elapsed());
        stride = if elapsed - before < STRIDE_TIME { stride * 2 } else { stride.div_ceil(2) };
        interrupt::check()?;
    }
    Ok(done)
}
