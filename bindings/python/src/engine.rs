//! Opening a store, and what concerns all of it.

use std::path::PathBuf;

use leaseq::{QueueSpec, QueueStore, Result};
use leaseq_io::{AnyStore, SharedEngine, StoreUrl};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::calls::call;
use crate::options::{self, Keywords};
use crate::queue::Queue;
use crate::records::{self, Record};
use crate::stream::Stream;
use crate::transaction::Transaction;
use crate::values::Span;

/// An open store, from `leaseq.open`. Any thread may use it, and so may a forked child.
#[pyclass(frozen, weakref, module = "leaseq")]
pub(crate) struct Engine {
    pub(crate) store: AnyStore,
    /// The location and the options with which another process opens the same.
    origin: Option<(Py<PyAny>, Py<PyDict>)>,
}

/// Shares a directory.
#[pyfunction]
pub(crate) fn open_directory(
    path: &Bound<'_, PyAny>,
    options: Bound<'_, PyDict>,
) -> PyResult<Engine> {
    let (directory, shared) = (
        path.extract::<PathBuf>()?,
        SharedEngine::options().engine(options::engine(Some(&options))?),
    );
    let store = call(path.py(), || shared.open(directory))?.into();
    Ok(Engine { store, origin: Some((path.clone().unbind(), options.unbind())) })
}

/// Opens the store that a URL names.
#[pyfunction]
pub(crate) fn open_url(url: &Bound<'_, PyAny>, options: Bound<'_, PyDict>) -> PyResult<Engine> {
    let (text, client) = (url.extract::<&str>()?, options::client(Some(&options))?);
    let (store, is_private) = call(url.py(), || {
        let url = text.parse::<StoreUrl>()?;
        Ok((url.open_any(client)?, url.scheme() == "memory"))
    })?;
    Ok(Engine { store, origin: (!is_private).then(|| (url.clone().unbind(), options.unbind())) })
}

/// Opens an empty engine that has no files, and keeps nothing once it is closed. It is for tests.
#[pyfunction]
pub(crate) fn in_memory(py: Python<'_>) -> PyResult<Engine> {
    Ok(Engine { store: call(py, leaseq::Engine::in_memory)?.into(), origin: None })
}

impl Engine {
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        body: impl FnOnce(&AnyStore) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, || body(&self.store))
    }
}

#[pymethods]
impl Engine {
    /// Creates a queue, or replaces all the settings of one that exists. `QueueSettings` lists them.
    #[pyo3(signature = (name, **settings))]
    fn declare(
        this: &Bound<'_, Self>,
        name: String,
        settings: Option<&Keywords<'_>>,
    ) -> PyResult<Queue> {
        let spec =
            options::settings(settings)?.into_iter().fold(QueueSpec::new(&name), QueueSpec::with);
        this.get().call(this.py(), |store| store.declare(spec))?;
        Ok(Queue { engine: this.clone().unbind(), name })
    }

    /// A queue that has been declared.
    fn queue(this: &Bound<'_, Self>, name: String) -> PyResult<Queue> {
        this.get().call(this.py(), |store| store.spec(&name))?;
        Ok(Queue { engine: this.clone().unbind(), name })
    }

    /// The names of the queues, sorted.
    fn queues(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.call(py, AnyStore::queue_names)
    }

    /// Removes a queue, and returns how many messages went with it.
    fn drop_queue(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        self.call(py, |store| store.drop_queue(name))
    }

    /// Creates a stream, or replaces its retention: `max_bytes`, `max_age` and `dedupe_window`.
    #[pyo3(signature = (name, **settings))]
    fn declare_stream(
        this: &Bound<'_, Self>,
        name: String,
        settings: Option<&Keywords<'_>>,
    ) -> PyResult<Stream> {
        let spec = options::stream(&name, settings)?;
        this.get().call(this.py(), |store| store.declare_stream(spec))?;
        Ok(Stream { engine: this.clone().unbind(), name })
    }

    /// A stream that has been declared.
    fn stream(this: &Bound<'_, Self>, name: String) -> PyResult<Stream> {
        this.get().call(this.py(), |store| store.stream_spec(&name).map(drop))?;
        Ok(Stream { engine: this.clone().unbind(), name })
    }

    /// The names of the streams, sorted.
    fn streams(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.call(py, AnyStore::streams)
    }

    /// Removes a stream, and returns how many events went with it.
    fn drop_stream(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        self.call(py, |store| store.drop_stream(name))
    }

    /// Starts a transaction. As a context manager it commits at the end, unless the block raises.
    fn transaction(this: &Bound<'_, Self>) -> Transaction {
        Transaction::new(this)
    }

    /// What `Queue.schedule` has set up, on every queue.
    fn schedules<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.call(py, AnyStore::schedules)?
            .into_iter()
            .map(|it| records::scheduled(py, it))
            .collect()
    }

    /// Removes a schedule. False if there was none.
    fn unschedule(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.call(py, |store| store.unschedule(name))
    }

    /// Whether a transaction has made this claim.
    fn is_claimed(&self, py: Python<'_>, consumer: &str, source: &str, id: &str) -> PyResult<bool> {
        self.call(py, |store| store.is_claimed(consumer, source, id))
    }

    /// Forgets the claims that are older than `age`, and returns how many.
    fn prune_claims(&self, py: Python<'_>, age: Span) -> PyResult<u64> {
        self.call(py, |store| store.prune_claims(age.0))
    }

    /// Returns once all that has been confirmed would survive power loss.
    fn sync(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, AnyStore::sync)
    }

    /// Whether this process runs the engine, and is not attached to another that does.
    #[getter]
    fn is_owner(&self, py: Python<'_>) -> PyResult<bool> {
        self.call(py, |store| Ok(store.engine().is_some()))
    }

    /// Closes it for all threads, and hands a directory on to another process. Later calls raise `Closed`.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, AnyStore::close)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(_exception.py())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Record<'py> {
        let origin = self
            .origin
            .as_ref()
            .ok_or_else(|| PyTypeError::new_err("no other process can open a store in memory"))?;
        Ok((py.import("leaseq._open")?.getattr("open_with")?, (&origin.0, &origin.1))
            .into_pyobject(py)?
            .into_any())
    }
}

/// How `pickle` rebuilds a queue or a stream: by this method of its engine.
pub(crate) fn reduce<'py>(engine: &Bound<'py, Engine>, method: &str, name: &str) -> Record<'py> {
    Ok((engine.getattr(method)?, (name,)).into_pyobject(engine.py())?.into_any())
}
