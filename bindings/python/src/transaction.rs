//! Collecting a transaction, and committing it.

use leaseq::ErrorKind;
use leaseq::internal::Mutex;
use leaseq_io::AnyTransaction;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::calls::{call, refusal};
use crate::engine::Engine;
use crate::message::Lease;
use crate::options::{self, Keywords};
use crate::queue::Queue;
use crate::records::{self, Record};
use crate::stream::Stream;
use crate::values::{Held, Payload, Position, expected};
use crate::worker::Job;

/// Acks, puts, appends, positions and claims on one engine, which happen together or not at all.
///
/// Nothing happens before the commit. Acknowledging a message and putting its result makes a step that happens once.
#[pyclass(frozen, module = "leaseq")]
pub(crate) struct Transaction {
    engine: Py<Engine>,
    /// `None` once it has ended. No Python runs under the lock.
    steps: Mutex<Option<Steps>>,
}

struct Steps {
    changes: AnyTransaction<'static>,
    /// Their worker must hear that they are acknowledged.
    jobs: Vec<Py<Job>>,
}

impl Transaction {
    pub(crate) fn new(engine: &Bound<'_, Engine>) -> Self {
        let steps = Steps { changes: engine.get().store.transaction(), jobs: Vec::new() };
        Self { engine: engine.clone().unbind(), steps: Mutex::new(Some(steps)) }
    }

    /// `engine` is that of the step's queue or stream.
    fn add(&self, engine: &Py<Engine>, step: impl FnOnce(&mut Steps)) -> PyResult<()> {
        if !engine.is(&self.engine) {
            return Err(refusal(
                ErrorKind::Invalid,
                "that belongs to another engine than the transaction",
            ));
        }
        let added = self.steps.lock().as_mut().map(step);
        added.ok_or_else(ended)
    }
}

fn ended() -> PyErr {
    refusal(ErrorKind::Closed, "the transaction has ended")
}

#[pymethods]
impl Transaction {
    /// Acknowledges a lease or a worker's job. If it has been lost, the commit raises `StaleReceipt`.
    fn ack(&self, lease: &Bound<'_, PyAny>) -> PyResult<()> {
        let job = lease.cast::<Job>().ok().map(|job| job.clone().unbind());
        if job.is_none() && !lease.is_instance_of::<Lease>() {
            return Err(expected("a lease or a job", lease));
        }
        let (queue, Held(receipt)) =
            (lease.getattr("queue")?.cast_into::<Queue>()?, lease.extract()?);
        self.add(&queue.get().engine, |steps| {
            steps.changes.ack(&queue.get().name, receipt);
            steps.jobs.extend(job);
        })
    }

    /// Puts a message, with the options of `Queue.put`.
    #[pyo3(signature = (queue, payload, **options))]
    fn put(&self, queue: &Queue, payload: Payload, options: Option<&Keywords<'_>>) -> PyResult<()> {
        let message = options::message(&payload, options)?.into_owned();
        self.add(&queue.engine, |steps| _ = steps.changes.enqueue(&queue.name, message))
    }

    /// Appends an event, with the options of `Stream.append`.
    #[pyo3(signature = (stream, payload, **options))]
    fn append(
        &self,
        stream: &Stream,
        payload: Payload,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<()> {
        let event = options::event(&payload, options)?;
        self.add(&stream.engine, |steps| _ = steps.changes.append(&stream.name, event))
    }

    /// Moves a named follower on. Unless that lies past its stored position, the commit raises `StalePosition`.
    fn commit_position(&self, stream: &Stream, name: &str, position: Position) -> PyResult<()> {
        self.add(&stream.engine, |steps| {
            _ = steps.changes.commit_position(&stream.name, name, position.0)
        })
    }

    /// Claims a piece of work. If that has been done before, the commit raises `AlreadyClaimed`.
    fn claim(&self, consumer: &str, source: &str, id: &str) -> PyResult<()> {
        self.add(&self.engine, |steps| _ = steps.changes.claim(consumer, source, id))
    }

    /// Applies everything, and returns what was stored.
    fn commit<'py>(&self, py: Python<'py>) -> Record<'py> {
        let steps = self.steps.lock().take();
        let Steps { changes, jobs } = steps.ok_or_else(ended)?;
        let mark = |_: &_| jobs.iter().for_each(|job| job.get().mark_acked());
        records::committed(py, call(py, || changes.commit().inspect(mark))?)
    }

    /// Forgets everything.
    fn rollback(&self) {
        let _steps = self.steps.lock().take();
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*exception))]
    fn __exit__(&self, exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        if exception.get_item(0)?.is_none() && self.steps.lock().is_some() {
            return self.commit(exception.py()).map(drop);
        }
        self.rollback();
        Ok(())
    }
}
