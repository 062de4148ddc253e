//! `--joblog`: a line of JSON for each attempt.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leaseq::worker::Job;
use leaseq_io::operator::json::{unix_ms, with_bytes};
use parking_lot::Mutex;
use serde_json::json;

use super::handler::{Ended, Fate};
use crate::cli::escape;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::units::millis;

/// A line has no longer payload.
const PAYLOAD_BYTES: usize = 4096;

pub(super) struct JobLog {
    path: PathBuf,
    file: Mutex<File>,
}

impl JobLog {
    /// It appends, so that a run which resumes another goes on in its log. The log has payloads, so like the store it
    /// is for its owner only.
    pub(super) fn open(path: &Path) -> Outcome<Self> {
        let open = || {
            let mut file = File::options().append(true).create(true).mode(0o600).open(path)?;
            let mut last = [b'\n'];
            if let Some(offset) = file.metadata()?.len().checked_sub(1) {
                File::open(path)?.read_exact_at(&mut last, offset)?;
            }
            // A full disk or a power cut may have left half a line.
            file.write_all(if last == *b"\n" { b"" } else { b"\n" }).map(|()| file)
        };
        let file = open()
            .map_err(|error| Failure::io(format_args!("open the job log {path:?}"), error))?;
        Ok(Self { path: path.to_owned(), file: file.into() })
    }

    /// Fails with a sentence for the user.
    pub(super) fn add(
        &self,
        job: &Job,
        ended: &Ended,
        started_at: SystemTime,
        time: Duration,
    ) -> Result<(), String> {
        let outcome = match ended.fate {
            Fate::Succeeded => "succeeded",
            Fate::Retried => "retried",
            Fate::Exhausted | Fate::Dead => "dead",
            Fate::Released => "released",
        };
        let line = json!({
            "queue": job.queue(),
            "id": job.id().to_string(),
            "attempt": job.attempt(),
            "started_at": unix_ms(started_at),
            "duration_ms": millis(time),
            "outcome": outcome,
            "exit_code": ended.status.and_then(|status| status.code()),
            "signal": ended.status.and_then(|status| status.signal()),
            "error": Some(&ended.error).filter(|error| !error.is_empty()),
            "payload_bytes": job.payload().len(),
            "payload": null,
        });
        let is_short = job.payload().len() <= PAYLOAD_BYTES;
        let line =
            escape::json(&if is_short { with_bytes(line, "payload", job.payload()) } else { line })
                + "\n";
        let written = self.file.lock().write_all(line.as_bytes());
        written.map_err(|error| format!("cannot write to the job log {:?}: {error}", self.path))
    }
}
