//! Outcomes as SVG pictures.

mod latency;
mod throughput;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::{IntoFont, RGBColor, TextStyle};

use super::Outcome;
use super::plan::Chart;

const WIDTH: u32 = 760;
const OURS: RGBColor = RGBColor(0x1f, 0x6f, 0xb5);
const PEER: RGBColor = RGBColor(0x9a, 0xa3, 0xad);
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);

/// Writes each chart that one of the rows belongs to.
pub(crate) fn draw(outcomes: &[Outcome], dir: &Path) -> Result<()> {
    let rows = |chart| outcomes.iter().filter(move |outcome| outcome.chart == Some(chart));
    let write = |name, svg: String| {
        let path = dir.join(name);
        fs::write(&path, svg).with_context(|| format!("cannot write {}", path.display()))
    };
    let rates: Vec<_> = rows(Chart::Throughput).collect();
    if !rates.is_empty() {
        write("throughput.svg", throughput::svg(&rates)?)?;
    }
    rows(Chart::Latency).next().map_or(Ok(()), |row| write("latency.svg", latency::svg(row)?))
}

fn lettering(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}
