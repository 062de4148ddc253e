//! The peers of the latency row that `bench/outside` builds, in a program of their own.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::daemon::say_missing;
use crate::harness::{Figures, Round};

const PROGRAM: &str = "leaseq-bench-outside";

/// No figures if the program is not installed, which is said once.
pub(crate) fn latencies(round: Round<'_>, peer: &str) -> Result<Figures> {
    let mut command = Command::new(PROGRAM);
    command.arg(peer).arg(round.time.as_micros().to_string()).stderr(Stdio::inherit());
    let output = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            say_missing(PROGRAM);
            return Ok(Figures::default());
        }
        output => output.with_context(|| format!("cannot start {PROGRAM}"))?,
    };
    ensure!(output.status.success(), "{PROGRAM} has ended with {}", output.status);
    let nanos = output.stdout.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    Ok(Figures::default().with_percentiles(nanos.map(Duration::from_nanos).collect()))
}
