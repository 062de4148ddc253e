//! A queue.

use leaseq::internal::check_batch_length;
use leaseq::{ErrorKind, Page, QueueStore, Result, Schedule, When};
use leaseq_io::AnyStore;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::calls::{call, exception, refusal, wait};
use crate::engine::{Engine, reduce};
use crate::message::{Enqueued, Lease, Peeked};
use crate::options::{self, Keywords};
use crate::records::{self, Record};
use crate::values::{Held, Id, Payload, Span, expected};

/// A queue leases each message to one consumer at a time, until it is acknowledged or becomes a dead letter.
#[pyclass(frozen, module = "leaseq")]
pub(crate) struct Queue {
    /// The engine that it belongs to.
    #[pyo3(get)]
    pub(crate) engine: Py<Engine>,
    /// What it was declared as.
    #[pyo3(get)]
    pub(crate) name: String,
}

impl Queue {
    pub(crate) fn call<T: Send>(
        &self,
        py: Python<'_>,
        body: impl FnOnce(&AnyStore, &str) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, || body(&self.engine.get().store, &self.name))
    }
}

fn page(count: usize, after: Option<Id>) -> Page {
    after.into_iter().fold(Page::first(count), |page, id| page.after(id.0))
}

/// The items of an iterable. A single payload is one too, and so is a dict, but its letters or keys were not meant.
pub(crate) fn batch<'py>(items: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    if items.extract::<Payload>().is_ok() || items.is_instance_of::<PyDict>() {
        return Err(expected("a list", items));
    }
    let mut all = Vec::new();
    for item in items.try_iter()? {
        all.push(item?);
        check_batch_length(all.len()).map_err(exception)?;
    }
    Ok(all)
}

#[pymethods]
impl Queue {
    /// Stores a message of bytes or text. `PutOptions` lists the options.
    #[pyo3(signature = (payload, **options))]
    fn put(
        &self,
        py: Python<'_>,
        payload: Payload,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Enqueued> {
        let message = options::message(&payload, options)?;
        self.call(py, |store, name| store.enqueue(name, message)).map(Enqueued)
    }

    /// Stores up to 10,000 messages, all or none. Each is a payload, or a payload and a dict of its own options.
    #[pyo3(signature = (messages, **options))]
    fn put_many<'py>(
        &self,
        messages: &Bound<'py, PyAny>,
        options: Option<&Keywords<'py>>,
    ) -> PyResult<Vec<Enqueued>> {
        let py = messages.py();
        let parts = |item: &Bound<'py, PyAny>| {
            if !item.is_instance_of::<PyTuple>() {
                return Ok((item.extract::<Payload>()?, options.cloned()));
            }
            let (payload, own): (Payload, Bound<'py, PyDict>) = item.extract()?;
            let all = options.map_or_else(|| Ok(PyDict::new(py)), Bound::<PyDict>::copy)?;
            all.update(own.as_mapping()).map(|()| (payload, Some(all)))
        };
        let items = batch(messages)?.iter().map(parts).collect::<PyResult<Vec<_>>>()?;
        let messages =
            items.iter().map(|(payload, options)| options::message(payload, options.as_ref()));
        let messages = messages.collect::<PyResult<Vec<_>>>()?;
        Ok(self
            .call(py, |store, name| store.enqueue_batch(name, &messages))?
            .into_iter()
            .map(Enqueued)
            .collect())
    }

    /// Leases the next message. It waits for ever, or answers None after `timeout`.
    ///
    /// `visibility` takes the place of the queue's, and `consumer` is a name for `peek` to show.
    #[pyo3(signature = (timeout=None, **options))]
    fn get<'py>(
        this: &Bound<'py, Self>,
        timeout: Option<Span>,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Option<Bound<'py, Lease>>> {
        Self::get_many(this, 1, timeout, options).map(|mut leases| leases.pop())
    }

    /// Leases up to `count` messages. It waits as `get` does, and only for the first.
    #[pyo3(signature = (count, timeout=None, **options))]
    fn get_many<'py>(
        this: &Bound<'py, Self>,
        count: usize,
        timeout: Option<Span>,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<Vec<Bound<'py, Lease>>> {
        let (Self { engine, name }, request) = (this.get(), options::receive(count, options)?);
        let leases = wait(this.py(), timeout, |wait| {
            Ok(Some(engine.get().store.receive(name, request.clone().wait(wait))?)
                .filter(|it| !it.is_empty()))
        })?;
        leases.iter().flatten().map(|lease| Lease::of(this, lease)).collect()
    }

    /// Acknowledges leases or receipts in one step, and returns how many were still held.
    #[pyo3(signature = (*leases))]
    fn ack(&self, py: Python<'_>, leases: Vec<Held>) -> PyResult<usize> {
        let receipts: Vec<_> = leases.iter().map(|held| held.0).collect();
        self.call(py, |store, name| store.ack_batch(name, &receipts))
    }

    /// Calls `handler` with a `Job` for each message, on `concurrency` threads, and returns a `Summary`.
    ///
    /// A return acknowledges the message, and an exception is a failed attempt that is retried with a backoff. Raise
    /// `Reject`, `Retry` or `Defer` to say more. Leases are kept up meanwhile. `WorkOptions` lists the options.
    ///
    /// It stops when `stop` is set, on SIGTERM and on Ctrl-C, and first lets running jobs finish.
    #[pyo3(signature = (handler, *, stop=None, **options))]
    fn work<'py>(
        this: &Bound<'py, Self>,
        handler: &Bound<'py, PyAny>,
        stop: Option<&Bound<'py, PyAny>>,
        options: Option<&Keywords<'py>>,
    ) -> Record<'py> {
        this.py().import("leaseq._work")?.call_method("work", (this, handler, stop), options)
    }

    /// Puts `payload` at each tick of a cron text, or at an interval. It replaces the schedule of that name.
    ///
    /// `missed` says what becomes of ticks while nobody has the store open: "one", "all" or "skip".
    #[pyo3(signature = (name, payload, *, cron=None, every=None, zone=None, missed=None, **options))]
    #[allow(clippy::too_many_arguments)]
    fn schedule(
        &self,
        py: Python<'_>,
        name: &str,
        payload: Payload,
        cron: Option<String>,
        every: Option<Span>,
        zone: Option<String>,
        missed: Option<&str>,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<()> {
        let when = match (cron, every) {
            (Some(text), None) => When::Cron(text),
            (None, Some(interval)) => When::Every(interval.0),
            _ => return Err(refusal(ErrorKind::Invalid, "a schedule takes either cron or every")),
        };
        let schedule = Schedule::new(name, when, &self.name, options::message(&payload, options)?);
        let schedule = zone.into_iter().fold(schedule, Schedule::zone);
        self.call(py, |store, _| {
            store.schedule(
                missed.map(str::parse).transpose()?.into_iter().fold(schedule, Schedule::missed),
            )
        })
    }

    /// Counts the messages by state.
    fn stats<'py>(&self, py: Python<'py>) -> Record<'py> {
        records::queue_stats(py, self.call(py, AnyStore::stats)?)
    }

    /// Its settings, as `Engine.declare` takes them.
    fn settings<'py>(&self, py: Python<'py>) -> Record<'py> {
        let unknown =
            || refusal(ErrorKind::Unsupported, "this store does not tell a queue's settings");
        records::settings(py, self.call(py, AnyStore::spec)?.ok_or_else(unknown)?.settings())
    }

    /// Changes the settings that are given, and keeps the rest. None removes a limit.
    #[pyo3(signature = (**settings))]
    fn alter(&self, py: Python<'_>, settings: Option<&Keywords<'_>>) -> PyResult<()> {
        let settings = options::settings(settings)?;
        self.call(py, |store, name| store.alter(name, &settings))
    }

    /// Lists ready, delayed and leased messages in the order of their ids, and leases none.
    #[pyo3(signature = (count=100, *, after=None))]
    fn peek<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        after: Option<Id>,
    ) -> PyResult<Vec<Bound<'py, Peeked>>> {
        self.call(py, |store, name| store.peek(name, page(count, after)))?
            .iter()
            .map(|it| Peeked::of(py, it))
            .collect()
    }

    /// Lists dead letters in the order of their ids.
    #[pyo3(signature = (count=100, *, after=None))]
    fn dead_letters<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        after: Option<Id>,
    ) -> PyResult<Vec<Bound<'py, Peeked>>> {
        let letters = self.call(py, |store, name| store.dead_letters(name, page(count, after)))?;
        letters.iter().map(|it| Peeked::of_dead(py, it)).collect()
    }

    /// One message in whatever state, or None if it is gone.
    fn find<'py>(&self, py: Python<'py>, id: Id) -> PyResult<Option<Bound<'py, Peeked>>> {
        self.call(py, |store, name| store.find(name, id.0))?
            .map(|it| Peeked::of(py, &it))
            .transpose()
    }

    /// Removes a message in whatever state. False if it is gone.
    fn cancel(&self, py: Python<'_>, id: Id) -> PyResult<bool> {
        self.call(py, |store, name| store.cancel(name, id.0))
    }

    /// Returns a dead letter to the queue, with its attempts reset. False if the id names none.
    fn redrive(&self, py: Python<'_>, id: Id) -> PyResult<bool> {
        self.call(py, |store, name| store.redrive(name, id.0))
    }

    /// Redrives every dead letter, and returns how many.
    fn redrive_all(&self, py: Python<'_>) -> PyResult<u64> {
        self.call(py, AnyStore::redrive_all)
    }

    /// Removes every message, and returns how many.
    fn purge(&self, py: Python<'_>) -> PyResult<u64> {
        self.call(py, AnyStore::purge)
    }

    /// Stops deliveries until `resume`.
    fn pause(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, AnyStore::pause)
    }

    /// Ends a pause.
    fn resume(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, AnyStore::resume)
    }

    fn __repr__(&self) -> String {
        format!("<Queue {:?}>", self.name)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Record<'py> {
        reduce(self.engine.bind(py), "queue", &self.name)
    }
}
