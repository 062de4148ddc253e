//! Python's values as arguments.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use leaseq::{Error, ErrorKind, MessageId, Receipt, StreamPosition};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyDateTime, PyDelta, PyInt, PyMemoryView, PyString};

use crate::calls::{exception, refusal};
use crate::message::Lease;
use crate::worker::Job;

/// Bytes, or text as UTF-8.
pub(crate) enum Payload {
    Bytes(PyBackedBytes),
    Text(PyBackedStr),
}

/// A `timedelta`, or seconds.
#[derive(Clone, Copy)]
pub(crate) struct Span(pub(crate) Duration);

/// A `datetime` that has a zone.
pub(crate) struct Moment(pub(crate) SystemTime);

/// The text of an id.
pub(crate) struct Id(pub(crate) MessageId);

/// The text of a position, or a sequence.
pub(crate) struct Position(pub(crate) StreamPosition);

/// A lease, a job or the text of a receipt.
pub(crate) struct Held(pub(crate) Receipt);

pub(crate) fn expected(what: &str, found: &Bound<'_, PyAny>) -> PyErr {
    let found = found.get_type().name().map_or("?".into(), |name| name.to_string());
    PyTypeError::new_err(format!("expected {what}, not {found}"))
}

fn parse<T: FromStr<Err = Error>>(text: &Bound<'_, PyAny>, what: &str) -> PyResult<T> {
    text.cast::<PyString>().map_err(|_| expected(what, text))?.to_str()?.parse().map_err(exception)
}

macro_rules! argument {
    ($($kind:ty = |$value:ident| $body:expr;)*) => {$(
        impl FromPyObject<'_, '_> for $kind {
            type Error = PyErr;

            fn extract($value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
                $body
            }
        }
    )*};
}

argument! {
    Payload = |value| Self::of(&value);
    Span = |value| Self::of(&value);
    Moment = |value| match value.is_instance_of::<PyDateTime>() && !value.call_method0("utcoffset")?.is_none() {
        true => value.extract().map(Self),
        false => Err(PyTypeError::new_err("expected a datetime that has a time zone, such as datetime.now(UTC)")),
    };
    Id = |value| parse(&value, "an id").map(Self);
    Position = |value| match value.is_instance_of::<PyInt>() {
        true => Ok(Self(value.extract::<u64>()?.into())),
        false => parse(&value, "a position or a sequence").map(Self),
    };
    Held = |value| match (value.cast::<Lease>(), value.cast::<Job>()) {
        (Ok(lease), _) => Ok(Self(lease.get().receipt)),
        (_, Ok(job)) => Ok(Self(job.get().running()?.receipt())),
        _ => parse(&value, "a lease or a receipt").map(Self),
    };
}

impl Payload {
    fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyString>() {
            Ok(Self::Text(value.extract()?))
        } else if value.is_instance_of::<PyMemoryView>() {
            Self::of(&value.call_method0("tobytes")?)
        } else {
            value.extract().map(Self::Bytes).map_err(|_| expected("bytes or str", value))
        }
    }
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
        }
    }
}

impl Span {
    fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let seconds: f64 = match value.extract() {
            Ok(seconds) => seconds,
            Err(_) if value.is_instance_of::<PyDelta>() => {
                value.call_method0("total_seconds")?.extract()?
            }
            Err(_) => return Err(expected("a timedelta or seconds", value)),
        };
        if seconds.is_nan() || seconds < 0.0 {
            return Err(refusal(
                ErrorKind::Invalid,
                format!("a duration cannot be {seconds} seconds"),
            ));
        }
        // To the microsecond, or 0.3 would be a nanosecond short of 300 ms.
        Ok(Self(Duration::from_micros((seconds * 1e6).round() as u64)))
    }
}

/// A duration as seconds.
#[pyfunction]
pub(crate) fn seconds(span: Span) -> f64 {
    span.0.as_secs_f64()
}
