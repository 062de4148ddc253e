//! `leaseq work`.

mod handler;
mod invocation;
mod joblog;
mod progress;

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::{Args, value_parser};
use leaseq::worker::{Backoff, Summary, Worker};
use leaseq::{QueueSet, internal};
use leaseq_io::AnyStore;
use serde_json::json;

use super::failure::{Failure, Outcome, even_if_unread};
use super::forward_target::check_is_no_backlog;
use super::output::{self, Output};
use super::store_args::StoreArgs;
use super::units::{counted, parse_duration, parse_queues};
use crate::supervisor::{Sharing, Supervisor};
use handler::Handler;
use invocation::Template;
use joblog::JobLog;
use progress::Progress;

/// Run a program for each message
///
/// The payload is the program's standard input, or with -I an argument, and no shell is involved. Exit 0 acknowledges the
/// message, and anything else is a failed attempt. The lease is extended while the program runs.
/// The program finds LEASEQ_QUEUE, LEASEQ_MESSAGE_ID, LEASEQ_ATTEMPT, LEASEQ_TENANT and
/// LEASEQ_HEADER_* in its environment, and none of this command's passwords. Whatever it leaves running is ended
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
    /// Put the payload in place of each argument that is exactly TEXT, as in -I {} -- sha256sum -- {}
    #[arg(short = 'I', value_name = "TEXT")]
    placeholder: Option<OsString>,
    /// Append a line of JSON to this file for each attempt
    #[arg(long, value_name = "FILE")]
    joblog: Option<PathBuf>,
    /// Exit once the queue has no ready, delayed or leased message, with 1 if any became a dead letter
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

impl Work {
    pub(super) fn run(self, args: &StoreArgs, output: &mut Output) -> Outcome {
        let template = Template::new(self.program.clone(), self.placeholder.clone())?;
        let supervisor = Supervisor::start(self.jobs.into(), &self.pass_env, &self.pass_fd)
            .map_err(|error| Failure::io("prepare to run jobs", error))?;
        if supervisor.jobs < self.jobs.into() {
            let jobs = supervisor.jobs;
            tracing::warn!("the hard limit on open files has room for only {jobs} jobs at once");
        }
        let joblog = self.joblog.as_deref().map(JobLog::open).transpose()?;
        args.with_any(|store| {
            // The worker waits out a store that is away, so only a refusal counts here.
            let set = parse_queues(&self.queue)?;
            set.queues()
                .try_for_each(|(queue, _)| check_is_no_backlog(store, queue))
                .or_else(|error| if error.is_retryable() { Ok(()) } else { Err(error) })?;
            let progress = self.until_empty.then(|| Progress::show(store, &set)).flatten();
            let sharing = match (&progress, supervisor.jobs) {
                (Some(_), _) => Sharing::Progress,
                (None, 1) => Sharing::Alone,
                (None, _) => Sharing::OtherJobs,
            };
            let worker = self.worker(store, set).concurrency(supervisor.jobs);
            let (dead_on, stopper, fault) =
                (self.dead_on.clone(), worker.stopper(), OnceLock::new());
            let handler = Arc::new(Handler {
                supervisor,
                template,
                sharing,
                dead_on,
                joblog,
                progress,
                stopper,
                fault,
            });
            let shared = handler.clone();
            let summary = (handler.supervisor)
                .supervise(worker.stopper(), || worker.run(move |job| shared.handle(&job)));
            handler.progress.iter().for_each(Progress::finish);
            match handler.fault.get() {
                Some(fault) => Err(Failure::Failed(fault.clone())),
                None => self.report(summary?, output),
            }
        })
    }

    fn report(&self, summary: Summary, output: &mut Output) -> Outcome {
        even_if_unread(print(summary, output).and_then(|()| output.flush()))?;
        if !self.until_empty || summary.dead_lettered == 0 {
            return Ok(());
        }
        let jobs = counted(summary.dead_lettered, "job");
        Err(Failure::Failed(format!(
            "{jobs} failed for good; `leaseq dead` says why, and `leaseq redrive` tries again"
        )))
    }

    fn worker(&self, store: &AnyStore, set: QueueSet) -> Worker {
        let mut worker = internal::with_obedient_handlers(Worker::for_set(store.clone(), set))
            .time_limit(self.time_limit.unwrap_or(Duration::MAX))
            .grace(self.grace)
            .until_empty(self.until_empty);
        worker = self.visibility.into_iter().fold(worker, Worker::visibility);
        worker = self.retry_after.map(Backoff::fixed).into_iter().fold(worker, Worker::backoff);
        self.consumer.iter().fold(worker, Worker::consumer)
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
