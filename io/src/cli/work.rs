//! `leaseq work`.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::{Args, value_parser};
use leaseq::worker::{self, Backoff, Job, Stopper, Summary, Worker};
use leaseq::{QueueSet, QueueStore, internal};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::forward_target::check_is_no_backlog;
use super::output::{self, Output};
use super::store_args::StoreArgs;
use super::units::{parse_duration, parse_queues};
use crate::supervisor::{Supervisor, Verdict};

/// Run a program for each message
///
/// The payload is the program's standard input, and no shell is involved. Exit 0 acknowledges the
/// message, and anything else is a failed attempt. The lease is extended while the program runs.
/// The program finds LEASEQ_QUEUE, LEASEQ_MESSAGE_ID, LEASEQ_ATTEMPT and LEASEQ_TENANT in its
/// environment, and none of this command's passwords. Whatever it leaves running is ended
/// with it.
///
/// SIGTERM, SIGINT or SIGHUP lets running programs finish. A second SIGTERM or SIGINT ends them,
/// and gives their messages back.
#[derive(Debug, Args)]
pub(super) struct Work {
    /// The queue's name, or several with weights, as in mail:3,images
    queue: String,
    /// How many programs run at once
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=10_000))]
    jobs: u16,
    /// Exit once the queue has no ready, delayed or leased message
    #[arg(long)]
    until_empty: bool,
    /// The wait before a retry [default: doubling from 1s to 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    retry_after: Option<Duration>,
    /// An exit code that makes a dead letter at once; may be repeated
    #[arg(long, value_name = "CODE", value_parser = value_parser!(i32).range(1..=255))]
    dead_on: Vec<i32>,
    /// End a program that runs this long, as a failed attempt
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    time_limit: Option<Duration>,
    /// How long running programs get after a signal
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "30s")]
    grace: Duration,
    /// How soon the messages of a killed worker come back [default: the queue's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    visibility: Option<Duration>,
    /// A name for `leaseq peek` to show
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Give programs a variable that is withheld as a secret, such as LEASEQ_PASSWORD; may be repeated
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<OsString>,
    /// Give programs a descriptor that this command has inherited; may be repeated
    #[arg(long, value_name = "N", value_parser = value_parser!(RawFd).range(3..))]
    pass_fd: Vec<RawFd>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

/// What the jobs of one command share.
struct JobRunner {
    work: Work,
    supervisor: Supervisor,
    /// Why no job can succeed. The worker then stops, since every message would end as a dead letter.
    fault: OnceLock<String>,
}

impl Work {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let supervisor = Supervisor::start(self.jobs.into(), &self.pass_env, &self.pass_fd)
            .map_err(|error| Failure::io("prepare to run jobs", error))?;
        if supervisor.jobs < self.jobs.into() {
            let jobs = supervisor.jobs;
            tracing::warn!("the hard limit on open files has room for only {jobs} jobs at once");
        }
        let runner = Arc::new(JobRunner { work: self, supervisor, fault: OnceLock::new() });
        args.with_any(|store| {
            // The worker waits out a store that is away, so only a refusal counts here.
            let set = parse_queues(&runner.work.queue)?;
            set.queues()
                .try_for_each(|(queue, _)| check_is_no_backlog(&**store, queue))
                .or_else(|error| if error.is_retryable() { Ok(()) } else { Err(error) })?;
            let worker = runner.work.worker(store, set).concurrency(runner.supervisor.jobs);
            let (shared, stopper) = (runner.clone(), worker.stopper());
            let summary = runner.supervisor.supervise(worker.stopper(), || {
                worker.run(move |job| shared.handle(&job, &stopper))
            });
            match runner.fault.get() {
                Some(fault) => Err(Failure::Failed(fault.clone())),
                None => print(summary?, output),
            }
        })
    }

    fn worker(&self, store: &Arc<dyn QueueStore>, set: QueueSet) -> Worker {
        let mut worker = internal::with_obedient_handlers(Worker::for_set(store.clone(), set))
            .time_limit(self.time_limit.unwrap_or(Duration::MAX))
            .grace(self.grace)
            .until_empty(self.until_empty);
        worker = self.visibility.into_iter().fold(worker, Worker::visibility);
        worker = self.retry_after.map(Backoff::fixed).into_iter().fold(worker, Worker::backoff);
        self.consumer.iter().fold(worker, Worker::consumer)
    }
}

impl JobRunner {
    fn handle(&self, job: &Job, stopper: &Stopper) -> Result<(), worker::Failure> {
        let Work { program: words, dead_on, .. } = &self.work;
        let variables = vec![
            ("LEASEQ_QUEUE".into(), job.queue().into()),
            // No variable can hold a NUL.
            ("LEASEQ_TENANT".into(), job.tenant().unwrap_or_default().replace('\0', "\u{fffd}")),
            ("LEASEQ_MESSAGE_ID".into(), job.id().to_string()),
            ("LEASEQ_ATTEMPT".into(), job.attempt().to_string()),
        ];
        let name = words[0].display();
        let is_permanent =
            |status: ExitStatus| status.code().is_some_and(|it| dead_on.contains(&it));
        let cause = match self.supervisor.attempt(job, words, variables) {
            Verdict::Exited(status) if status.success() => return Ok(()),
            Verdict::Exited(status) | Verdict::ExitedInShutdown(status) if is_permanent(status) => {
                return Err(worker::Failure::permanent(format!("{name} ended with {status}")));
            }
            Verdict::Exited(status) => return Err(format!("{name} ended with {status}").into()),
            Verdict::Failed(fault) => return Err(format!("{name} {fault}").into()),
            Verdict::ExitedInShutdown(status) => {
                // The thread that acts on signals may be behind, and the message would be taken again.
                stopper.stop();
                format!("{name} ended with {status} while the worker was stopping")
            }
            Verdict::Excused(cause) => cause,
            Verdict::Blocked(cause) => {
                stopper.stop();
                self.fault.get_or_init(|| cause).clone()
            }
        };
        internal::excuse(job);
        Err(cause.into())
    }
}

/// The programs share standard output, so the summary goes to standard error, except with `--json`.
fn print(summary: Summary, output: &mut Output) -> Outcome {
    let Summary { succeeded, retried, dead_lettered: dead, released, lost, .. } = summary;
    if output.is_json() {
        return output.json(&json!({
            "succeeded": succeeded,
            "retried": retried,
            "dead": dead,
            "released": released,
            "lost": lost,
        }));
    }
    output::note(format_args!(
        "{succeeded} succeeded, {retried} retried, {dead} dead, {released} released, {lost} lost"
    ));
    Ok(())
}
