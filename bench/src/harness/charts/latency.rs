//! Each side's latency by percentile, on logarithmic axes.

use anyhow::Result;
use plotters::prelude::*;

use super::{OURS, PEER, WIDTH, lettering};
use crate::harness::Outcome;
use crate::harness::metric::{PERCENTILES, Unit};
use crate::harness::outcome::Measured;
use crate::harness::plan::Role;
use crate::harness::report;

const OURS_TOO: RGBColor = RGBColor(0xd9, 0x77, 0x1e);

pub(super) fn svg(outcome: &Outcome) -> Result<String> {
    let curves: Vec<_> = outcome.sides.iter().map(|side| (side, points(side))).collect();
    let times = || curves.iter().flat_map(|(_, points)| points).map(|point| point.1);
    let lowest = 10_f64.powf(times().fold(1e-6, f64::min).log10().floor());
    let highest = 10_f64.powf(times().fold(1e-5, f64::max).log10().ceil());

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH, 420)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(outcome.row.about, lettering(17))
        .margin(12)
        .margin_right(36)
        .x_label_area_size(28)
        .y_label_area_size(72)
        .build_cartesian_2d(0..PERCENTILES.len() - 1, (lowest..highest).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(lettering(15))
        .x_label_formatter(&|&index| PERCENTILES[index].0.name.into())
        .y_label_formatter(&|&seconds| report::figure(seconds, Unit::Seconds))
        .draw()?;
    let mut our_colours = [OURS, OURS_TOO].into_iter();
    for (side, points) in curves {
        let is_ours = side.role == Role::Ours;
        let colour = is_ours.then(|| our_colours.next()).flatten().unwrap_or(PEER);
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style).point_size(3))?
            .label(if is_ours { format!("leaseq, {}", side.name) } else { side.name.into() })
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(lettering(15));
    legend.background_style(WHITE).draw()?;
    area.present()?;
    drop(chart);
    drop(area);
    Ok(svg)
}

/// The median over the rounds of each percentile, by its index.
fn points(side: &Measured) -> Vec<(usize, f64)> {
    let medians = PERCENTILES.iter().map(|&(metric, _)| side.series(metric).summary());
    let points = medians.enumerate().filter_map(|(index, it)| Some((index, it?.median)));
    points.filter(|&(_, seconds)| seconds > 0.0).collect()
}
