//! A stream's follower.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use leaseq::internal::Mutex;
use leaseq::{Error, ErrorKind, Result, StreamEvent, Update};
use leaseq_io::AnyFollower;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::calls::wait;
use crate::engine::Engine;
use crate::records;
use crate::values::Span;

/// Gets each event of a stream once, in order. Iterating over it waits for new ones until it is closed.
#[pyclass(frozen, module = "leaseq")]
pub(crate) struct Follower {
    /// The exit of the interpreter closes the engines that are still referred to.
    _engine: Py<Engine>,
    /// Never waited for: its holder may need the interpreter to end its call.
    follower: Mutex<Option<AnyFollower>>,
    is_closed: AtomicBool,
}

impl Follower {
    pub(crate) fn new(engine: Py<Engine>, follower: AnyFollower) -> Self {
        Self {
            _engine: engine,
            follower: Mutex::new(Some(follower)),
            is_closed: AtomicBool::new(false),
        }
    }

    fn next_event(&self, wait: Duration) -> Result<Option<StreamEvent>> {
        let in_use = || Error::new(ErrorKind::Invalid, "another thread is using the follower");
        let mut follower = self.follower.try_lock().ok_or_else(in_use)?;
        follower.take_if(|_| self.is_closed.load(SeqCst));
        let closed = || Error::new(ErrorKind::Closed, "the follower has been closed");
        let (follower, began) = (follower.as_mut().ok_or_else(closed)?, Instant::now());
        loop {
            match follower.receive_timeout(wait.saturating_sub(began.elapsed()))? {
                Some(Update::Event(event)) => return Ok(Some(event)),
                // Deltas that never cease must not keep the wait from ending.
                Some(Update::Delta(_)) if began.elapsed() > wait => return Ok(None),
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }
}

#[pymethods]
impl Follower {
    /// The next event. It waits for ever, or answers None after `timeout`.
    #[pyo3(signature = (timeout=None))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        timeout: Option<Span>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        wait(py, timeout, |wait| self.next_event(wait))?
            .map(|event| records::event(py, &event))
            .transpose()
    }

    /// Ends it, from any thread.
    fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.follower.try_lock().map(|mut follower| follower.take());
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.get(py, None) {
            Err(error)
                if self.is_closed.load(SeqCst)
                    && error.is_instance_of::<pyo3::exceptions::PyException>(py) =>
            {
                Ok(None)
            }
            next => next,
        }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close();
    }
}
