//! Measures leaseq beside its peers. The method is in `docs/benchmarks.md`.

mod harness;
mod load;
mod peers;
mod probes;
mod rows;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, Parser};

use harness::{Outcome, Schedule, Scratch, charts, interrupt, report};

/// Measures leaseq beside its peers.
#[derive(Parser)]
enum Command {
    /// Runs leaseq and its peers in turn, and prints medians, spreads and ratios.
    Compare(Compare),
}

#[derive(Args)]
struct Compare {
    /// The rows to run [default: all]
    #[arg(value_name = "ROW", value_parser = row_names())]
    rows: Vec<String>,
    /// How many times each side runs; rows that touch no disk run 8 times as many, each shorter
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// The length of a round, such as 500ms or 2s
    #[arg(long, default_value = "2s", value_parser = round_time)]
    time: Duration,
    /// An existing directory on the disk to measure [default: the one that holds this program]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run only leaseq's side, as for a profile
    #[arg(long)]
    ours: bool,
    /// Print JSON, with the figure of every round
    #[arg(long)]
    json: bool,
    /// Print a Markdown table
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// An existing directory in which to draw throughput.svg and latency.svg
    #[arg(long, value_name = "DIR", value_parser = directory)]
    charts: Option<PathBuf>,
}

fn row_names() -> PossibleValuesParser {
    PossibleValuesParser::new(rows::all().map(|row| PossibleValue::new(row.name).help(row.about)))
}

fn round_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = match text.strip_suffix("ms") {
        Some(number) => number.parse().ok().map(|ms: f64| ms / 1e3),
        None => text.strip_suffix('s').and_then(|number| number.parse().ok()),
    };
    let seconds = seconds.filter(|seconds| (0.001..=600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("use 1ms to 600s, written like 500ms or 2s")
}

/// Checked at once, rather than after minutes of measuring.
fn directory(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("no such directory")
}

fn main() -> ExitCode {
    let Command::Compare(options) = Command::parse();
    compare(&options).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// A row that fails is reported, and the others still run.
fn compare(options: &Compare) -> Result<ExitCode> {
    interrupt::catch()?;
    let scratch = Scratch::under(options.dir.as_deref())?;
    let warnings = warnings(&scratch);
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));

    let schedule =
        Schedule { rounds: options.rounds.get(), time: options.time, only_ours: options.ours };
    let is_wanted = |name| options.rows.is_empty() || options.rows.iter().any(|row| row == name);
    let (mut out, mut outcomes, mut code) = (io::stdout(), Vec::new(), ExitCode::SUCCESS);
    for row in rows::all().filter(|row| is_wanted(row.name)) {
        match Outcome::of(row, schedule, &scratch) {
            Ok(outcome) => {
                // Beside another format, the table for people serves as progress.
                match options.json || options.markdown {
                    true => eprintln!("{}", report::text(&outcome)),
                    false => writeln!(out, "{}", report::text(&outcome))?,
                }
                outcomes.push(outcome);
            }
            Err(error) => {
                interrupt::check()?;
                eprintln!("error: row {}: {error:#}", row.name);
                code = ExitCode::FAILURE;
            }
        }
    }
    if options.json {
        writeln!(out, "{:#}", report::json(&outcomes, schedule, &warnings))?;
    } else if options.markdown {
        write!(out, "{}", report::markdown(&outcomes))?;
    }
    if let Some(dir) = &options.charts {
        charts::draw(&outcomes, dir)?;
    }
    Ok(code)
}

fn warnings(scratch: &Scratch) -> Vec<String> {
    let in_memory = scratch.is_in_memory().then(|| {
        let parent = scratch.parent().display();
        format!("{parent} is on tmpfs, where a sync does nothing; use --dir for a real disk")
    });
    let unoptimised = cfg!(debug_assertions).then(|| "this is a debug build; use --release".into());
    in_memory.into_iter().chain(unoptimised).collect()
}
