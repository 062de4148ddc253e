//! The engine's worker, with a handler that passes each job to Python and waits for its outcome.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, select, unbounded};
use leaseq::internal::ProcessBound;
use leaseq::worker::{Failure, Interruption, Stopper, Summary};
use leaseq::{ErrorKind, Result};
use pyo3::prelude::*;

use crate::calls::{call, exception, refusal, wait};
use crate::message::Message;
use crate::options::{self, Keywords};
use crate::queue::Queue;
use crate::records;
use crate::values::Span;

/// A job, and the way to its outcome.
type Running = (leaseq::worker::Job, Sender<Result<(), Failure>>);

/// A running worker, for `leaseq._work` and `leaseq.aio`.
#[pyclass(frozen, module = "leaseq._native")]
pub(crate) struct Worker {
    queue: Py<Queue>,
    ends: ProcessBound<Ends>,
}

struct Ends {
    stopper: Stopper,
    jobs: Receiver<Running>,
    /// Nothing is sent. It is disconnected once `outcome` is set.
    ended: Receiver<()>,
    outcome: Arc<OnceLock<Result<Summary>>>,
}

/// A message as a worker's handler gets it. The worker settles it, unless a transaction has acknowledged it.
#[pyclass(frozen, extends = Message, module = "leaseq")]
pub(crate) struct Job {
    /// The queue that it is from.
    #[pyo3(get)]
    queue: Py<Queue>,
    /// Which attempt this is, from 1.
    #[pyo3(get)]
    attempt: u32,
    running: ProcessBound<Running>,
}

impl Worker {
    fn ends(&self) -> PyResult<&Ends> {
        self.ends.checked("worker").map_err(exception)
    }
}

#[pymethods]
impl Worker {
    #[new]
    #[pyo3(signature = (queue, **options))]
    fn new(queue: Py<Queue>, options: Option<&Keywords<'_>>) -> PyResult<Self> {
        let Queue { engine, name } = queue.get();
        let worker = options::worker(
            leaseq::worker::Worker::new(engine.get().store.clone(), name),
            options,
        )?;
        let ((offer, jobs), (running, ended)) = (unbounded(), bounded(0));
        let ends = Ends { stopper: worker.stopper(), jobs, ended, outcome: Arc::default() };
        let outcome = ends.outcome.clone();
        let handler = move |job| {
            let (report, answer) = bounded(1);
            let answer = offer.send((job, report)).ok().and_then(|()| answer.recv().ok());
            answer.unwrap_or_else(|| {
                Err(Failure::defer("no thread is left to run the handler", Duration::ZERO))
            })
        };
        let run = move || {
            outcome.get_or_init(|| worker.run(handler));
            drop(running);
        };
        let started = thread::Builder::new().name("leaseq-worker".into()).spawn(run);
        started
            .map_err(|error| refusal(ErrorKind::Io, format!("cannot start a thread: {error}")))?;
        Ok(Self { queue, ends: ProcessBound::new(ends) })
    }

    /// Waits for a job. None once the worker has ended.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, Job>>> {
        let Ends { jobs, ended, .. } = self.ends()?;
        let next =
            call(py, || Ok(select! { recv(jobs) -> job => job.ok(), recv(ended) -> _ => None }))?;
        let job = |running: Running| {
            let (message, attempt) = (Message::of(py, &running.0), running.0.attempt());
            let this = Job {
                queue: self.queue.clone_ref(py),
                attempt,
                running: ProcessBound::new(running),
            };
            Bound::new(py, message.add_subclass(this))
        };
        next.map(job).transpose()
    }

    /// Waits for its end, and raises its error. None after `timeout`.
    #[pyo3(signature = (timeout=None))]
    fn wait<'py>(
        &self,
        py: Python<'py>,
        timeout: Option<Span>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Ends { ended, outcome, .. } = self.ends()?;
        let summary = wait(py, timeout, |wait| {
            ended.recv_timeout(wait).err().and(outcome.get().cloned()).transpose()
        })?;
        summary.map(|it| records::summary(py, it)).transpose()
    }

    /// Takes no more messages, and ends when the running jobs have.
    fn stop(&self) -> PyResult<()> {
        self.ends().map(|it| it.stopper.stop())
    }

    /// As `stop`, with no grace period.
    fn stop_now(&self) -> PyResult<()> {
        self.ends().map(|it| it.stopper.stop_now())
    }

    /// Reports a job's outcome: a success unless there is a `reason`.
    #[staticmethod]
    #[pyo3(signature = (job, reason=None, *, is_final=false, retry=None, defer=None))]
    fn report(
        job: &Job,
        reason: Option<String>,
        is_final: bool,
        retry: Option<Span>,
        defer: Option<Span>,
    ) {
        let outcome = reason.map_or(Ok(()), |reason| {
            Err(match (retry, defer) {
                _ if is_final => Failure::permanent(reason),
                (Some(Span(wait)), _) => Failure::retry_after(reason, wait),
                (_, Some(Span(wait))) => Failure::defer(reason, wait),
                _ => reason.into(),
            })
        });
        job.running.get().map(|(_, report)| report.try_send(outcome));
    }
}

impl Drop for Ends {
    fn drop(&mut self) {
        self.stopper.stop_now();
    }
}

impl Job {
    pub(crate) fn running(&self) -> PyResult<&leaseq::worker::Job> {
        self.running.checked("job").map(|(job, _)| job).map_err(exception)
    }

    pub(crate) fn mark_acked(&self) {
        self.running.get().inspect(|(job, _)| job.mark_acked());
    }
}

#[pymethods]
impl Job {
    /// Whether a failure now would make it a dead letter.
    #[getter]
    fn is_last_attempt(&self) -> PyResult<bool> {
        self.running().map(leaseq::worker::Job::is_last_attempt)
    }

    /// Whether the worker has begun to stop. A long handler then saves its progress, and raises `Defer`.
    #[getter]
    fn is_stopping(&self) -> PyResult<bool> {
        self.running().map(leaseq::worker::Job::is_stopping)
    }

    /// Why the handler should give up: "lease lost", "time limit" or "shutdown". None while it should go on.
    #[getter]
    fn interruption(&self) -> PyResult<Option<&'static str>> {
        Ok(self.running()?.interruption().map(|it| match it {
            Interruption::LeaseLost => "lease lost",
            Interruption::TimeLimit => "time limit",
            _ => "shutdown",
        }))
    }
}
