//! The recent past of a queue or a stream, for its charts.

use std::collections::VecDeque;

use serde::Serialize;

/// Ten minutes while someone looks, and fifty otherwise.
const SAMPLES: usize = 300;
const SPARK_SAMPLES: usize = 30;
/// Past this many busy queues or streams, a chart starts when its page is opened. A history takes 12 KiB.
const HISTORIES: usize = 1000;

/// A time in milliseconds since 1970, and the values that [`Row::sample`] gives. The first is the depth.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample(pub(super) u64, pub(super) [f32; 7]);

#[derive(Default)]
pub(crate) struct History(VecDeque<Sample>);

pub(crate) trait Row: Copy {
    fn sample(&self, at: u64) -> Sample;
}

pub(crate) struct Watched<R> {
    pub(crate) row: R,
    /// The number of the walk that saw it last.
    pub(super) walk: u64,
    /// `None` while all its samples would be zero.
    history: Option<Box<History>>,
}

impl History {
    pub(super) fn add(&mut self, sample: Sample) {
        if self.0.len() == SAMPLES {
            self.0.pop_front();
        }
        self.0.push_back(sample);
    }

    pub(crate) fn samples(&self) -> Vec<Sample> {
        self.0.iter().copied().collect()
    }
}

impl Sample {
    fn is_zero(&self) -> bool {
        self.1 == [0.0; 7]
    }
}

impl<R: Row> Watched<R> {
    pub(super) fn new(row: R, walk: u64) -> Self {
        Self { row, walk, history: None }
    }

    pub(super) fn add_sample(&mut self, at: u64, room: &mut usize) {
        let sample = self.row.sample(at);
        if self.history.is_none() && !sample.is_zero() && *room > 0 {
            (self.history, *room) = (Some(Box::default()), *room - 1);
        }
        self.history.iter_mut().for_each(|history| history.add(sample));
        self.history.take_if(|history| history.0.iter().rev().all(Sample::is_zero));
    }

    /// Its history, or else the one sample that it has as of `at`.
    pub(crate) fn samples(&self, at: u64) -> Vec<Sample> {
        self.history.as_ref().map_or_else(|| vec![self.row.sample(at)], |history| history.samples())
    }

    /// Its latest depths.
    pub(crate) fn spark(&self) -> Vec<f32> {
        let samples = self
            .history
            .iter()
            .flat_map(|it| it.0.range(it.0.len().saturating_sub(SPARK_SAMPLES)..));
        samples.map(|sample| sample.1[0]).collect()
    }
}

pub(super) fn room<'a, R: 'a>(all: impl Iterator<Item = &'a Watched<R>>) -> usize {
    HISTORIES.saturating_sub(all.filter(|watched| watched.history.is_some()).count())
}
