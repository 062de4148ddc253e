//! Bars of leaseq's rate beside its peers'. Each row has a scale of its own, which starts at zero.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{INK, OURS, PEER, WIDTH, lettering};
use crate::harness::Outcome;
use crate::harness::metric::RATE;
use crate::harness::plan::Role;
use crate::harness::report;
use crate::harness::statistics::Summary;

const LINE: i32 = 20;
const BARS_START: i32 = 200;
const LONGEST_BAR: f64 = 470.0;

struct Bar {
    side: &'static str,
    role: Role,
    rate: Summary,
}

pub(super) fn svg(outcomes: &[&Outcome]) -> Result<String> {
    let rows: Vec<_> = outcomes.iter().map(|outcome| (outcome.row.about, bars(outcome))).collect();
    let lines: usize = rows.iter().map(|(_, bars)| bars.len() + 2).sum();
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH, (lines as u32 + 1) * LINE as u32))
        .into_drawing_area();
    area.fill(&WHITE)?;
    let anchored = |size, side| lettering(size).pos(Pos::new(side, VPos::Center));
    let mut y = LINE;
    for (about, bars) in &rows {
        area.draw_text(about, &anchored(17, HPos::Left), (12, y))?;
        let highest = bars.iter().map(|bar| bar.rate.high).fold(0.0, f64::max);
        let x = |rate: f64| BARS_START + (rate / highest * LONGEST_BAR).ceil() as i32;
        for Bar { side, role, rate } in bars {
            y += LINE;
            let colour = if *role == Role::Ours { OURS } else { PEER };
            let corners = [(BARS_START, y - 7), (x(rate.median), y + 7)];
            area.draw(&Rectangle::new(corners, colour.filled()))?;
            area.draw(&PathElement::new([(x(rate.low), y), (x(rate.high), y)], INK))?;
            area.draw_text(side, &anchored(15, HPos::Right), (BARS_START - 8, y))?;
            let figure = report::figure(rate.median, RATE.unit);
            area.draw_text(&figure, &anchored(15, HPos::Left), (x(rate.high) + 8, y))?;
        }
        y += 2 * LINE;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}

fn bars(outcome: &Outcome) -> Vec<Bar> {
    let sides = outcome.sides.iter().filter(|side| side.role != Role::Floor);
    let bars = sides.filter_map(|side| {
        Some(Bar { side: side.name, role: side.role, rate: side.series(RATE).summary()? })
    });
    bars.collect()
}
