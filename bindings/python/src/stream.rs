//! A stream.

use leaseq::{NewEvent, Result, StreamPosition};
use leaseq_io::AnyStore;
use pyo3::prelude::*;

use crate::calls::call;
use crate::engine::{Engine, reduce};
use crate::follower::Follower;
use crate::options::{self, Keywords};
use crate::queue::batch;
use crate::records::{self, Record};
use crate::values::{Moment, Payload, Position};

/// A stream keeps events in order, for any number of followers to read.
///
/// A position is text that stands between two events. Where one is taken, so is an event's sequence.
#[pyclass(frozen, get_all, module = "leaseq")]
pub(crate) struct Stream {
    /// The engine that it belongs to.
    pub(crate) engine: Py<Engine>,
    /// What it was declared as.
    pub(crate) name: String,
}

impl Stream {
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        body: impl FnOnce(&AnyStore, &str) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, || body(&self.engine.get().store, &self.name))
    }
}

fn or_oldest(after: Option<Position>) -> StreamPosition {
    after.map_or(StreamPosition::OLDEST, |position| position.0)
}

#[pymethods]
impl Stream {
    /// Stores an event, and returns its position. It may have `headers` and a `dedupe_key`.
    #[pyo3(signature = (payload, **options))]
    fn append(
        &self,
        py: Python<'_>,
        payload: Payload,
        options: Option<&Keywords<'_>>,
    ) -> PyResult<String> {
        let event = options::event(&payload, options)?;
        self.call(py, |store, name| store.append(name, event)).map(|it| it.to_string())
    }

    /// Stores up to 10,000 events, all or none, and returns the position of the last.
    fn append_many(&self, payloads: &Bound<'_, PyAny>) -> PyResult<String> {
        let all =
            batch(payloads)?.iter().map(|it| it.extract()).collect::<PyResult<Vec<Payload>>>()?;
        let events: Vec<_> = all.iter().map(|payload| NewEvent::new(payload.as_ref())).collect();
        self.call(payloads.py(), |store, name| store.append_batch(name, &events))
            .map(|it| it.to_string())
    }

    /// Up to `count` events after a position, or from the oldest. Only an empty list means that there are no more.
    #[pyo3(signature = (after=None, count=100))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        after: Option<Position>,
        count: usize,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let events = self.call(py, |store, name| store.read(name, or_oldest(after), count))?;
        events.iter().map(|event| records::event(py, event)).collect()
    }

    /// Follows the stream from a position, or from the oldest event.
    ///
    /// To resume, give it `position(name)`, and call `commit_position` as you go.
    #[pyo3(signature = (after=None))]
    fn follow(&self, py: Python<'_>, after: Option<Position>) -> PyResult<Follower> {
        let follower = self.call(py, |store, name| store.follow(name, or_oldest(after)))?;
        Ok(Follower::new(self.engine.clone_ref(py), follower))
    }

    /// The position of the newest event.
    fn tip(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, AnyStore::tip).map(|it| it.to_string())
    }

    /// The position just before the first event of this time or later.
    fn position_at(&self, py: Python<'_>, time: Moment) -> PyResult<String> {
        self.call(py, |store, name| store.position_at(name, time.0)).map(|it| it.to_string())
    }

    /// Stores where the follower of this name resumes.
    fn commit_position(&self, py: Python<'_>, name: &str, position: Position) -> PyResult<()> {
        self.call(py, |store, stream| store.commit_position(stream, name, position.0))
    }

    /// What was last committed under this name, or None.
    fn position(&self, py: Python<'_>, name: &str) -> PyResult<Option<String>> {
        Ok(self.call(py, |store, stream| store.position(stream, name))?.map(|it| it.to_string()))
    }

    /// Removes a committed position. False if there was none.
    fn forget_position(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.call(py, |store, stream| store.forget_position(stream, name))
    }

    /// What it holds, and how far its named followers are behind.
    fn stats<'py>(&self, py: Python<'py>) -> Record<'py> {
        records::stream_stats(py, self.call(py, AnyStore::stream_stats)?)
    }

    fn __repr__(&self) -> String {
        format!("<Stream {:?}>", self.name)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Record<'py> {
        reduce(self.engine.bind(py), "stream", &self.name)
    }
}
