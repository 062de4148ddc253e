//! What `leaseq work` does with each job.

use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::{Instant, SystemTime};

use leaseq::internal;
use leaseq::worker::{Failure, Job, Stopper};

use super::invocation::Template;
use super::joblog::JobLog;
use super::progress::Progress;
use crate::supervisor::{Sharing, Supervisor, Verdict};

pub(super) struct Handler {
    pub(super) supervisor: Supervisor,
    pub(super) template: Template,
    pub(super) sharing: Sharing,
    pub(super) dead_on: Vec<i32>,
    pub(super) joblog: Option<JobLog>,
    pub(super) progress: Option<Progress>,
    pub(super) stopper: Stopper,
    /// Why no job can succeed. The worker then stops, since every message would end as a dead letter.
    pub(super) fault: OnceLock<String>,
}

/// What an attempt means for its message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Succeeded,
    Retried,
    /// It has failed its last attempt, unless the queue's limit has been raised meanwhile.
    Exhausted,
    Dead,
    Released,
}

/// An attempt that has ended.
pub(super) struct Ended {
    pub(super) fate: Fate,
    /// `None` unless the program has ended by itself.
    pub(super) status: Option<ExitStatus>,
    /// Empty for a success.
    pub(super) error: String,
}

impl Handler {
    pub(super) fn handle(&self, job: &Job) -> Result<(), Failure> {
        let (started_at, began) = (SystemTime::now(), Instant::now());
        let ended = self.attempt(job);
        if let Some(Err(cause)) =
            self.joblog.as_ref().map(|it| it.add(job, &ended, started_at, began.elapsed()))
        {
            self.stop_for(cause);
        }
        self.progress.iter().for_each(|progress| progress.count(ended.fate));
        match ended.fate {
            Fate::Succeeded => Ok(()),
            Fate::Retried | Fate::Exhausted => Err(ended.error.into()),
            Fate::Dead => Err(Failure::permanent(ended.error)),
            Fate::Released => {
                internal::excuse(job);
                Err(ended.error.into())
            }
        }
    }

    fn attempt(&self, job: &Job) -> Ended {
        let invocation = match self.template.invocation(job, self.sharing) {
            Ok(invocation) => invocation,
            Err(error) => return Ended { fate: Fate::Dead, status: None, error },
        };
        let is_own_size = invocation.has_payload || job.headers().next().is_some();
        let ((verdict, last_words), name) =
            (self.supervisor.attempt(job, invocation), self.template.program().display());
        let failed = if job.is_last_attempt() { Fate::Exhausted } else { Fate::Retried };
        let is_permanent =
            |status: ExitStatus| status.code().is_some_and(|it| self.dead_on.contains(&it));
        let (fate, status, error) = match verdict {
            Verdict::Exited(status) if status.success() => {
                return Ended { fate: Fate::Succeeded, status: Some(status), error: String::new() };
            }
            Verdict::Exited(status) | Verdict::ExitedInShutdown(status) if is_permanent(status) => {
                (Fate::Dead, Some(status), format!("{name} ended with {status}"))
            }
            Verdict::Exited(status) => {
                (failed, Some(status), format!("{name} ended with {status}"))
            }
            Verdict::Failed(fault) => (failed, None, format!("{name} {fault}")),
            Verdict::ExitedInShutdown(status) => {
                // The thread that acts on signals may be behind, and the message would be taken again.
                self.stopper.stop();
                (
                    Fate::Released,
                    Some(status),
                    format!("{name} ended with {status} while the worker was stopping"),
                )
            }
            Verdict::Excused(cause) => (Fate::Released, None, cause),
            Verdict::TooLong if is_own_size => {
                let bytes = job.payload().len();
                (
                    Fate::Dead,
                    None,
                    format!(
                        "cannot run {name}: its arguments and headers are too long for the system (the payload has {bytes} bytes)"
                    ),
                )
            }
            Verdict::TooLong => (
                Fate::Released,
                None,
                self.stop_for(format!("cannot run {name}: its arguments are too long")),
            ),
            Verdict::Blocked(cause) => (Fate::Released, None, self.stop_for(cause)),
        };
        let is_blamed = fate != Fate::Released && !last_words.is_empty();
        Ended {
            fate,
            status,
            error: if is_blamed { format!("{error}: {last_words}") } else { error },
        }
    }

    /// Returns the first such cause.
    fn stop_for(&self, cause: String) -> String {
        self.stopper.stop();
        self.fault.get_or_init(|| cause).clone()
    }
}
