//! Calling a store without the interpreter, and raising its errors.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use leaseq::{Error, ErrorKind, Result};
use pyo3::prelude::*;

use crate::values::Span;

/// How long a wait goes without a look at Ctrl-C.
const SLICE: Duration = Duration::from_millis(100);

thread_local! {
    static IS_PYTHONS_THREAD: Cell<bool> = const { Cell::new(false) };
    /// What a signal's handler has raised during the call that is under way.
    static INTERRUPTION: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub(crate) fn call<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    IS_PYTHONS_THREAD.set(true);
    let outcome = py.detach(call);
    INTERRUPTION.take().map_or_else(|| outcome.map_err(exception), Err)
}

/// Calls `step` with short waits until it has an answer, `timeout` has passed, or a signal's handler raises.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    timeout: Option<Span>,
    mut step: impl FnMut(Duration) -> Result<Option<T>> + Send,
) -> PyResult<Option<T>> {
    let mut left = timeout.map_or(Duration::MAX, |span| span.0);
    loop {
        let (wait, began) = (left.min(SLICE), Instant::now());
        match call(py, || step(wait))? {
            None if wait < left => py.check_signals()?,
            answer => return Ok(answer),
        }
        left = left.saturating_sub(began.elapsed());
    }
}

/// Runs the handlers of signals, for a client that waits for its server.
pub(crate) fn is_interrupted() -> bool {
    if !IS_PYTHONS_THREAD.get() {
        return false;
    }
    let raised = INTERRUPTION.take().or_else(|| Python::try_attach(|py| py.check_signals().err())?);
    let is_interrupted = raised.is_some();
    INTERRUPTION.set(raised);
    is_interrupted
}

/// Each kind has the class of its name.
pub(crate) fn exception(error: Error) -> PyErr {
    let class = if error.is_outcome_unknown() {
        "OutcomeUnknown".into()
    } else {
        format!("{:?}", error.kind())
    };
    Python::attach(|py| {
        let raised = || py.import("leaseq._errors")?.getattr(class)?.call1((error.to_string(),));
        raised().map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub(crate) fn refusal(kind: ErrorKind, text: impl Into<String>) -> PyErr {
    exception(Error::new(kind, text))
}
