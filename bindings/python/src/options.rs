//! Keyword arguments, as the engine's options. One that is left out keeps the engine's default.

use std::time::Duration;

use leaseq::worker::{Backoff, Worker};
use leaseq::{
    Durability, EngineOptions, ErrorKind, Message, NewEvent, Rate, Receive, Setting, StreamSpec,
};
use leaseq_io::ClientOptions;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};

use crate::calls::refusal;
use crate::values::{Moment, Payload, Span};

pub(crate) type Keywords<'py> = Bound<'py, PyDict>;
type Value<'py> = Bound<'py, PyAny>;

/// Folds the keywords into `start`. `apply` answers `None` for a name that it does not know.
fn fold<'py, T>(
    keywords: Option<&Keywords<'py>>,
    start: T,
    apply: impl Fn(T, &str, &Value<'py>) -> PyResult<Option<T>>,
) -> PyResult<T> {
    keywords.into_iter().flatten().try_fold(start, |so_far, (name, value)| {
        let (py, name) = (value.py(), name.extract::<String>()?);
        match apply(so_far, &name, &value) {
            Ok(Some(next)) => Ok(next),
            Ok(None) => {
                Err(PyTypeError::new_err(format!("got an unexpected keyword argument '{name}'")))
            }
            Err(error) if error.is_instance_of::<PyOverflowError>(py) => {
                Err(refusal(ErrorKind::Invalid, format!("{name} of {value} is out of range")))
            }
            Err(error) => error.add_note(py, format!("in the argument '{name}'")).and(Err(error)),
        }
    })
}

/// The arms of an `apply` for which `None` means the default.
macro_rules! unless_none {
    ($it:ident, $name:ident, $value:ident, { $($known:literal => $next:expr,)* }) => {
        Ok(Some(match $name {
            $($known if !$value.is_none() => $next,)*
            $($known)|* => $it,
            _ => return Ok(None),
        }))
    };
}

fn span(value: &Value<'_>) -> PyResult<Duration> {
    value.extract::<Span>().map(|span| span.0)
}

fn optional_span(value: &Value<'_>) -> PyResult<Option<Duration>> {
    Ok(value.extract::<Option<Span>>()?.map(|span| span.0))
}

fn rate(value: &Value<'_>) -> PyResult<Option<Rate>> {
    Ok(value.extract::<Option<(u32, Span)>>()?.map(|(count, period)| Rate::new(count, period.0)))
}

fn headers(value: &Value<'_>) -> PyResult<Vec<(String, Payload)>> {
    value.cast::<PyMapping>()?.items()?.extract()
}

pub(crate) fn message<'a>(
    payload: &'a Payload,
    keywords: Option<&Keywords<'_>>,
) -> PyResult<Message<'a>> {
    fold(keywords, Message::new(payload), |it, name, value| {
        unless_none!(it, name, value, {
            "priority" => it.priority(value.extract()?),
            "delay" => it.delay(span(value)?),
            "deliver_at" => it.deliver_at(value.extract::<Moment>()?.0),
            "ttl" => it.ttl(span(value)?),
            "group" => it.group(value.extract::<String>()?),
            "tenant" => it.tenant(value.extract::<String>()?),
            "dedupe_key" => it.dedupe_key(value.extract::<String>()?),
            "replace" => it.replace(value.extract()?),
            "max_delay" => it.max_delay(span(value)?),
            "headers" => headers(value)?.into_iter().fold(it, |it, (name, value)| it.header(name, value)),
        })
    })
}

pub(crate) fn event<'a>(
    payload: &'a Payload,
    keywords: Option<&Keywords<'_>>,
) -> PyResult<NewEvent<&'a [u8]>> {
    fold(keywords, NewEvent::new(payload.as_ref()), |it, name, value| {
        unless_none!(it, name, value, {
            "dedupe_key" => it.dedupe_key(value.extract()?),
            "headers" => headers(value)?.iter().fold(it, |it, (name, value)| it.header(name, value)),
        })
    })
}

pub(crate) fn receive(count: usize, keywords: Option<&Keywords<'_>>) -> PyResult<Receive> {
    fold(keywords, Receive::up_to(count), |it, name, value| {
        unless_none!(it, name, value, {
            "visibility" => it.visibility(span(value)?),
            "consumer" => it.consumer(value.extract::<&str>()?),
        })
    })
}

/// Here `None` removes a limit.
pub(crate) fn settings(keywords: Option<&Keywords<'_>>) -> PyResult<Vec<Setting>> {
    fold(keywords, Vec::new(), |mut all, name, value| {
        all.push(match name {
            "description" => Setting::Description(value.extract()?),
            "owner" => Setting::Owner(value.extract()?),
            "max_attempts" => Setting::MaxAttempts(value.extract()?),
            "visibility" => Setting::Visibility(span(value)?),
            "dedupe_window" => Setting::DedupeWindow(span(value)?),
            "ttl" => Setting::Ttl(optional_span(value)?),
            "max_messages" => Setting::MaxMessages(value.extract()?),
            "max_bytes" => Setting::MaxBytes(value.extract()?),
            "discard_expired" => Setting::DiscardExpired(value.extract()?),
            "discard_dead_after" => Setting::DiscardDeadAfter(optional_span(value)?),
            "discard_oldest_when_full" => Setting::DiscardOldestWhenFull(value.extract()?),
            "max_leased" => Setting::MaxLeased(value.extract()?),
            "max_leased_per_tenant" => Setting::MaxLeasedPerTenant(value.extract()?),
            "rate_limit" => Setting::RateLimit(rate(value)?),
            "rate_limit_per_tenant" => Setting::RateLimitPerTenant(rate(value)?),
            "dead_letter_to" => Setting::DeadLetterTo(value.extract()?),
            _ => return Ok(None),
        });
        Ok(Some(all))
    })
}

pub(crate) fn stream(stream: &str, keywords: Option<&Keywords<'_>>) -> PyResult<StreamSpec> {
    fold(keywords, StreamSpec::new(stream), |it, name, value| {
        unless_none!(it, name, value, {
            "max_bytes" => it.max_bytes(value.extract()?),
            "max_age" => it.max_age(span(value)?),
            "dedupe_window" => it.dedupe_window(span(value)?),
        })
    })
}

pub(crate) fn engine(keywords: Option<&Keywords<'_>>) -> PyResult<EngineOptions> {
    fold(keywords, EngineOptions::default(), |it, name, value| {
        unless_none!(it, name, value, {
            "durability" => it.durability(match value.extract()? {
                "disk" => Durability::Disk,
                "process" => Durability::Process,
                other => {
                    let text = format!("durability is \"disk\" or \"process\", not {other:?}");
                    return Err(refusal(ErrorKind::Invalid, text));
                }
            }),
            "max_disk_bytes" => it.max_disk_bytes(value.extract()?),
            "segment_bytes" => it.segment_bytes(value.extract()?),
            "max_payload_bytes" => it.max_payload_bytes(value.extract()?),
        })
    })
}

pub(crate) fn client(keywords: Option<&Keywords<'_>>) -> PyResult<ClientOptions> {
    fold(keywords, ClientOptions::default(), |it, name, value| {
        unless_none!(it, name, value, {
            "user" => it.user(value.extract::<String>()?),
            "password" => it.password(value.extract::<Payload>()?.as_ref()),
            "tls_ca" => it.tls_ca(value.extract::<std::path::PathBuf>()?),
            "tls_identity" => {
                let (certificate, key): (std::path::PathBuf, std::path::PathBuf) = value.extract()?;
                it.tls_identity(certificate, key)
            },
        })
    })
}

pub(crate) fn worker(worker: Worker, keywords: Option<&Keywords<'_>>) -> PyResult<Worker> {
    fold(keywords, worker, |it, name, value| {
        unless_none!(it, name, value, {
            "concurrency" => it.concurrency(value.extract()?),
            "until_empty" => it.until_empty(value.extract()?),
            "visibility" => it.visibility(span(value)?),
            "time_limit" => it.time_limit(span(value)?),
            "grace" => it.grace(span(value)?),
            "max_attempts" => it.max_attempts(value.extract()?),
            "consumer" => it.consumer(value.extract::<String>()?),
            "backoff" => it.backoff(match value.is_instance_of::<PyTuple>() {
                true => value.extract().map(|(Span(first), Span(cap))| Backoff::exponential(first, cap))?,
                false => Backoff::fixed(span(value)?),
            }),
        })
    })
}
