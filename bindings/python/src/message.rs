//! Messages as Python gets them.

use std::time::{Duration, SystemTime};

use leaseq::internal::state_of;
use leaseq::{DeadLetter, MessageId, MessageState, Nack, QueueStore, Receipt, StoredMessage};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::queue::Queue;
use crate::records::{self, Record};
use crate::values::Span;

/// What a put has stored.
#[pyclass(frozen, eq, module = "leaseq")]
#[derive(PartialEq)]
pub(crate) struct Enqueued(pub(crate) leaseq::Enqueued);

/// What every stored message has.
#[pyclass(frozen, subclass, module = "leaseq")]
pub(crate) struct Message {
    id: MessageId,
    /// The bytes that were put. Text comes back as UTF-8.
    #[pyo3(get)]
    payload: Py<PyBytes>,
    /// From 0 to 255. The highest is delivered first.
    #[pyo3(get)]
    priority: u8,
    /// When it was put.
    #[pyo3(get)]
    enqueued_at: SystemTime,
    /// The messages of one group are delivered one at a time, in order.
    #[pyo3(get)]
    group: Option<String>,
    /// Tenants take turns.
    #[pyo3(get)]
    tenant: Option<String>,
    /// The key that keeps repeats out.
    #[pyo3(get)]
    dedupe_key: Option<String>,
    headers: Vec<(String, Vec<u8>)>,
}

/// A message that is hidden from other consumers until it is settled, or its visibility ends.
///
/// Each method answers False, and changes nothing, if the lease has been lost.
#[pyclass(frozen, extends = Message, module = "leaseq")]
pub(crate) struct Lease {
    /// The queue that it is from.
    #[pyo3(get)]
    queue: Py<Queue>,
    pub(crate) receipt: Receipt,
    /// Which attempt this is, from 1.
    #[pyo3(get)]
    attempt: u32,
}

/// A message as a listing shows it.
#[pyclass(frozen, extends = Message, get_all, module = "leaseq")]
pub(crate) struct Peeked {
    /// "ready", "delayed", "leased" or "dead".
    state: &'static str,
    /// How many attempts it has spent.
    attempts: u32,
    /// When its delay or its lease ends.
    until: Option<SystemTime>,
    /// Who has leased it, if they gave a name.
    consumer: Option<String>,
    /// When it became a dead letter.
    died_at: Option<SystemTime>,
    /// Why it is a dead letter.
    reason: Option<String>,
    /// The error of its last failed attempt.
    last_error: Option<String>,
}

#[pymethods]
impl Enqueued {
    /// The message's id. For a duplicate it is that of the message which has its key.
    #[getter]
    fn id(&self) -> String {
        self.0.id().to_string()
    }

    /// Whether nothing was stored, since the queue knows the dedupe key.
    #[getter]
    fn is_duplicate(&self) -> bool {
        self.0.is_duplicate()
    }

    fn __repr__(&self) -> String {
        format!(
            "<Enqueued {}{}>",
            self.0.id(),
            if self.is_duplicate() { ", a duplicate" } else { "" }
        )
    }
}

impl Message {
    pub(crate) fn of(py: Python<'_>, it: &StoredMessage) -> PyClassInitializer<Self> {
        let [group, tenant, dedupe_key] =
            [it.group(), it.tenant(), it.dedupe_key()].map(|text| text.map(Into::into));
        let (payload, priority) = (PyBytes::new(py, it.payload()).unbind(), it.priority());
        let headers = it.headers().map(|(name, value)| (name.into(), value.into())).collect();
        Self {
            id: it.id(),
            payload,
            priority,
            enqueued_at: it.enqueued_at(),
            group,
            tenant,
            dedupe_key,
            headers,
        }
        .into()
    }
}

#[pymethods]
impl Message {
    /// Names it for `find`, `cancel` and `redrive`.
    #[getter]
    fn id(&self) -> String {
        self.id.to_string()
    }

    /// Its headers, whose values are bytes.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> Record<'py> {
        records::headers(py, self.headers.iter().map(|(name, value)| (&**name, &**value)))
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let (class, it) = (this.get_type().name()?, this.get());
        Ok(format!("<{class} {}, {} bytes>", it.id, it.payload.as_bytes(this.py()).len()))
    }
}

impl Lease {
    pub(crate) fn of<'py>(
        queue: &Bound<'py, Queue>,
        it: &leaseq::Lease,
    ) -> PyResult<Bound<'py, Self>> {
        let this =
            Self { queue: queue.clone().unbind(), receipt: it.receipt(), attempt: it.attempt() };
        Bound::new(queue.py(), Message::of(queue.py(), it).add_subclass(this))
    }
}

#[pymethods]
impl Lease {
    /// Text with which any process can acknowledge it, through `Queue.ack`.
    #[getter]
    fn receipt(&self) -> String {
        self.receipt.to_string()
    }

    /// Removes the message for good.
    fn ack(&self, py: Python<'_>) -> PyResult<bool> {
        self.queue.get().call(py, |store, name| store.ack(name, self.receipt))
    }

    /// Reports a failed attempt, to be tried again after `delay`. After the last, the message is a dead letter.
    #[pyo3(signature = (error=None, *, delay=None))]
    fn nack(&self, py: Python<'_>, error: Option<String>, delay: Option<Span>) -> PyResult<bool> {
        let delay = delay.map_or(Duration::ZERO, |span| span.0);
        let nack = error.map_or(Nack::After(delay), |error| Nack::Retry(delay, error));
        self.queue.get().call(py, |store, name| store.nack(name, self.receipt, nack))
    }

    /// Makes the message a dead letter now.
    fn reject(&self, py: Python<'_>, reason: String) -> PyResult<bool> {
        self.queue
            .get()
            .call(py, |store, name| store.nack(name, self.receipt, Nack::DeadLetter(reason)))
    }

    /// Gives the message back with its attempt unspent.
    #[pyo3(signature = (*, delay=None))]
    fn release(&self, py: Python<'_>, delay: Option<Span>) -> PyResult<bool> {
        self.queue.get().call(py, |store, name| match delay {
            Some(Span(delay)) => store.release_after(name, self.receipt, delay),
            None => store.release(name, self.receipt),
        })
    }

    /// Keeps the message hidden for this long from now.
    fn extend(&self, py: Python<'_>, visibility: Span) -> PyResult<bool> {
        self.queue.get().call(py, |store, name| store.extend(name, self.receipt, visibility.0))
    }
}

impl Peeked {
    pub(crate) fn of<'py>(py: Python<'py>, it: &leaseq::Peeked) -> PyResult<Bound<'py, Self>> {
        Self::new(py, it, it.state(), it.attempts(), it.last_error())
    }

    pub(crate) fn of_dead<'py>(py: Python<'py>, it: &DeadLetter) -> PyResult<Bound<'py, Self>> {
        let state = leaseq::internal::dead(it.died_at(), it.reason().into());
        Self::new(py, it, &state, it.attempts(), it.last_error())
    }

    fn new<'py>(
        py: Python<'py>,
        message: &StoredMessage,
        state: &MessageState,
        attempts: u32,
        last_error: Option<&str>,
    ) -> PyResult<Bound<'py, Self>> {
        let (is_dead, (state, time, note)) =
            (matches!(state, MessageState::Dead { .. }), state_of(state));
        let (known, unknown) = ((time, note.map(Into::into)), (None, None));
        let ((until, consumer), (died_at, reason)) =
            if is_dead { (unknown, known) } else { (known, unknown) };
        let this = Self {
            state,
            attempts,
            until,
            consumer,
            died_at,
            reason,
            last_error: last_error.map(Into::into),
        };
        Bound::new(py, Message::of(py, message).add_subclass(this))
    }
}
