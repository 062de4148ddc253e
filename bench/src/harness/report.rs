//! Outcomes as text, as Markdown and as JSON.

use serde_json::{Value, json};

use super::metric::{RATE, Unit};
use super::outcome::{Finding, Series};
use super::statistics::Summary;
use super::{Outcome, Schedule};

const HEADINGS: [&str; 5] = ["side", "figure", "against", "its figure", "ratio"];

type Cells = [String; HEADINGS.len()];

/// One row, in aligned columns. If it has goals they are the last column.
pub(crate) fn text(outcome: &Outcome) -> String {
    let has_goals = outcome.findings.iter().any(|finding| finding.goal.is_some());
    let line = |cells: Cells, goal: String| [&cells[..], &[goal]].concat();
    let mut table =
        vec![line(HEADINGS.map(String::from), if has_goals { "goal" } else { "" }.into())];
    table.extend(outcome.findings.iter().map(|finding| line(cells(finding), goal(finding))));
    let width = |column: usize| table.iter().map(|line| line[column].chars().count()).max();
    let mut text = format!("{}: {}\n", outcome.row.name, outcome.row.about);
    for line in &table {
        for (column, cell) in line.iter().enumerate() {
            text += &format!("  {cell:0$}", width(column).unwrap_or(0));
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

pub(crate) fn markdown(outcomes: &[Outcome]) -> String {
    let rule = "---|".repeat(HEADINGS.len());
    let mut text = format!("| row | {} |\n|---|{rule}\n", HEADINGS.join(" | "));
    for Outcome { row, findings, .. } in outcomes {
        for (index, finding) in findings.iter().enumerate() {
            let title = if index == 0 { format!("`{}`", row.name) } else { String::new() };
            text += &format!("| {title} | {} |\n", cells(finding).join(" | "));
        }
    }
    text
}

fn cells(finding: &Finding) -> Cells {
    let Finding { metric, ours, peer, .. } = finding;
    let figure = |series: &Series| match series.summary() {
        Some(summary) => spread(summary, metric.unit.scale(summary.median)),
        None => "not measured".into(),
    };
    [
        if *metric == RATE { ours.side.into() } else { format!("{}: {}", ours.side, metric.name) },
        figure(ours),
        peer.as_ref().map_or("", |peer| peer.side).into(),
        peer.as_ref().map(figure).unwrap_or_default(),
        finding.ratio().map(|ratio| spread(ratio, (1.0, "×"))).unwrap_or_default(),
    ]
}

fn goal(finding: &Finding) -> String {
    let Some(goal) = finding.goal else { return String::new() };
    let (scale, symbol) =
        if finding.peer.is_some() { (1.0, "×") } else { finding.metric.unit.scale(goal) };
    let verdict =
        finding.meets_goal().map_or("", |is_met| if is_met { ": met" } else { ": MISSED" });
    format!("≤ {}{symbol}{verdict}", (goal / scale) as f32)
}

/// One value for people, with its unit.
pub(super) fn figure(value: f64, unit: Unit) -> String {
    let (scale, symbol) = unit.scale(value);
    three_digits(value / scale) + symbol
}

fn spread(summary: Summary, (scale, symbol): (f64, &str)) -> String {
    let [low, median, high] =
        [summary.low, summary.median, summary.high].map(|value| three_digits(value / scale));
    if low == high { median + symbol } else { format!("{median}{symbol} ({low}–{high})") }
}

fn three_digits(value: f64) -> String {
    let decimals =
        [100.0, 10.0, 1.0, 0.1].iter().filter(|&&step| value != 0.0 && value < step).count();
    format!("{value:.decimals$}")
}

pub(crate) fn json(outcomes: &[Outcome], schedule: Schedule<'_>, warnings: &[String]) -> Value {
    let row = |Outcome { row, findings, .. }: &Outcome| {
        let lines: Vec<_> = findings.iter().map(json_line).collect();
        json!({ "name": row.name, "about": row.about, "lines": lines })
    };
    json!({
        "rounds": schedule.rounds,
        "round_seconds": schedule.time.as_secs_f64(),
        "scale": schedule.scale,
        "warnings": warnings,
        "rows": outcomes.iter().map(row).collect::<Vec<_>>(),
    })
}

fn json_line(finding: &Finding) -> Value {
    let summary =
        |Summary { low, median, high }| json!({ "low": low, "median": median, "high": high });
    let series = |series: &Series| {
        let figure = series.summary().map(summary);
        json!({ "side": series.side, "figure": figure, "rounds": series.values })
    };
    json!({
        "metric": finding.metric.name,
        "unit": finding.metric.unit.symbol(),
        "lower_is_better": finding.metric.unit.is_cost(),
        "ours": series(&finding.ours),
        "peer": finding.peer.as_ref().map(series),
        "ratio": finding.ratio().map(summary),
        "goal": finding.goal.map(|most| json!({ "at_most": most, "met": finding.meets_goal() })),
    })
}
