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
    /// Owns a shared directory until its input ends, for `compare` to attach to.
    #[command(hide = true)]
    Own { dir: PathBuf },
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
    /// Shrinks the counts and sizes of the bounded rows by this factor, for a quick look
    #[arg(long, default_value = "1", value_parser = scale)]
    scale: f64,
    /// Of leaseq's sides, run only those with this in their name
    #[arg(long, value_name = "TEXT")]
    side: Option<String>,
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
    let rows = rows::all().map(|row| PossibleValue::new(row.name).help(row.about));
    let set = PossibleValue::new(rows::BOUNDED).help("every row from pauses on");
    PossibleValuesParser::new(rows.chain([set]))
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.0001..=1.0).contains(scale)).ok_or("use 0.0001 to 1")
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
    let outcome = match Command::parse() {
        Command::Compare(options) => compare(&options),
        Command::Own { dir } => rows::own(&dir).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// A row that fails is reported, and the others still run.
fn compare(options: &Compare) -> Result<ExitCode> {
    interrupt::catch()?;
    let scratch = Scratch::under(options.dir.as_deref())?;
    let warnings = warnings(&scratch, options.scale);
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));

    let schedule = Schedule {
        rounds: options.rounds.get(),
        time: options.time,
        scale: options.scale,
        only_ours: options.ours,
        side: options.side.as_deref().unwrap_or_default(),
    };
    let is_wanted =
        |row| options.rows.is_empty() || options.rows.iter().any(|name| rows::is_named(row, name));
    let (mut out, mut outcomes, mut code) = (io::stdout(), Vec::new(), ExitCode::SUCCESS);
    for row in rows::all().filter(|&row| is_wanted(row)) {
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

fn warnings(scratch: &Scratch, scale: f64) -> Vec<String> {
    let in_memory = scratch.is_in_memory().then(|| {
        let parent = scratch.parent().display();
        format!("{parent} is on tmpfs, where a sync does nothing; use --dir for a real disk")
    });
    let unoptimised = cfg!(debug_assertions).then(|| "this is a debug build; use --release".into());
    let scaled = (scale < 1.0)
        .then(|| format!("the bounded rows run at {scale} of the sizes that their goals are for"));
    in_memory.into_iter().chain(unoptimised).chain(scaled).collect()
}
