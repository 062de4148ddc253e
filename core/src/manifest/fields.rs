//! The fields of a manifest and their bounds. `queues.schema.json` lists the same.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Number;
use serde_json::value::RawValue;

use super::{QueueManifest, json, schedules};
use crate::api::{QueueSpec, Rate};
use crate::error::{Error, ErrorKind, Result, within};
use crate::limits::{self, SPAN_MS};
use crate::schedule::Schedule;

/// The greatest whole number that every JSON tool reads exactly.
const MAX_EXACT: u64 = (1 << 53) - 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Root<'a> {
    #[serde(default, rename = "$schema")]
    _schema: String,
    #[serde(rename = "version")]
    _version: Number,
    #[serde(borrow)]
    queues: Vec<&'a RawValue>,
    #[serde(default, borrow)]
    schedules: Vec<&'a RawValue>,
}

/// The version alone. It is checked before `Root`, because a later version may have other fields.
#[derive(Deserialize)]
struct Versioned {
    version: Number,
}

/// An entry's name alone, for an error about its other fields.
#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    name: NotNull<String>,
    description: String,
    owner: String,
    max_attempts: NotNull<Attempts>,
    visibility_ms: NotNull<Number>,
    dedupe_window_ms: NotNull<Number>,
    ttl_ms: NotNull<Number>,
    max_messages: NotNull<Number>,
    max_bytes: NotNull<Number>,
    discard_expired: bool,
    discard_dead_after_ms: NotNull<Number>,
    discard_oldest_when_full: bool,
    max_leased: NotNull<Number>,
    max_leased_per_tenant: NotNull<Number>,
    rate_limit: NotNull<Box<RawValue>>,
    rate_limit_per_tenant: NotNull<Box<RawValue>>,
    dead_letter_to: NotNull<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RateEntry {
    count: Number,
    period_ms: Number,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"use a whole number or "unlimited""#)]
enum Attempts {
    Count(Number),
    Word(String),
}

/// A field that may be left out. Unlike an `Option`, it refuses `null`.
pub(super) struct NotNull<T>(pub(super) Option<T>);

impl<T> Default for NotNull<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NotNull<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self(Some(value)))
    }
}

pub(super) fn read(manifest: &RawValue) -> Result<QueueManifest> {
    if let Ok(Versioned { version }) = json::object(manifest)
        && version.as_f64() != Some(1.0)
    {
        return Err(Error::invalid(format!(r#""version" is {version}; this leaseq reads only 1"#)));
    }
    let Root { queues, schedules, .. } = json::object(manifest)?;
    limits::at_most("a queue count", queues.len(), limits::QUEUES, "queues")?;
    limits::at_most("a schedule count", schedules.len(), limits::SCHEDULES, "schedules")?;
    let queues = read_list(
        "queue",
        queues,
        |entry| json::object::<Entry>(entry)?.into_spec(),
        QueueSpec::name,
    )?;
    check_routes(&queues)?;
    let names: HashSet<_> = queues.iter().map(QueueSpec::name).collect();
    let schedules =
        read_list("schedule", schedules, |entry| schedules::read(entry, &names), Schedule::name)?;
    Ok(QueueManifest { queues, schedules })
}

fn check_routes(queues: &[QueueSpec]) -> Result<()> {
    let targets: HashMap<_, _> =
        queues.iter().map(|it| (it.name(), &it.0.dead_letter_to)).collect();
    queues.iter().enumerate().try_for_each(|(index, spec)| {
        let checked = spec.0.check_route(|queue| (*targets.get(queue)?).clone());
        checked.map_err(|error| within(format_args!("queues[{index}] ({:?})", spec.name()), error))
    })
}

/// Reads entries of one `kind`, whose names must differ. An error names the entry.
fn read_list<T>(
    kind: &str,
    entries: Vec<&RawValue>,
    read: impl Fn(&RawValue) -> Result<T>,
    name: impl Fn(&T) -> &str,
) -> Result<Vec<T>> {
    let mut index_of = HashMap::new();
    let mut read_entry = |index, entry| {
        let item = read(entry)?;
        let Some(first) = index_of.insert(name(&item).to_owned(), index) else { return Ok(item) };
        Err(Error::invalid(format!("{kind}s[{first}] has the same name; list each {kind} once")))
    };
    let items = entries.into_iter().enumerate().map(|(index, entry)| {
        read_entry(index, entry).map_err(|error| match json::object(entry) {
            Ok(Named { name }) => {
                let name = limits::cut(&name, json::NAME_BYTES);
                within(format_args!("{kind}s[{index}] ({name:?})"), error)
            }
            Err(_) => within(format_args!("{kind}s[{index}]"), error),
        })
    });
    items.collect()
}

impl NotNull<Number> {
    pub(super) fn count(self, field: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        self.0.map(|number| whole(field, &number, range)).transpose()
    }

    pub(super) fn span(self, field: &str, least_ms: u64) -> Result<Option<Duration>> {
        self.count(field, least_ms..=SPAN_MS).map(|ms| ms.map(Duration::from_millis))
    }
}

impl NotNull<Box<RawValue>> {
    fn rate(self, field: &str) -> Result<Option<Rate>> {
        let read = |entry: Box<RawValue>| {
            let RateEntry { count, period_ms } = json::object(&entry)?;
            let period = Duration::from_millis(whole("period_ms", &period_ms, 1..=SPAN_MS)?);
            Ok(Rate { count: whole("count", &count, 1..=u32::MAX.into())? as u32, period })
        };
        self.0.map(read).transpose().map_err(|error| within(format_args!("{field:?}"), error))
    }
}

impl Entry {
    fn into_spec(self) -> Result<QueueSpec> {
        let name = self.name.0.ok_or_else(|| Error::invalid("missing field `name`"))?;
        let mut spec = QueueSpec::new(name)
            .description(self.description)
            .owner(self.owner)
            .discard_expired(self.discard_expired)
            .discard_oldest_when_full(self.discard_oldest_when_full);
        let set = &mut spec.0;
        set.max_attempts = match self.max_attempts.0 {
            None => set.max_attempts,
            Some(Attempts::Count(n)) => {
                Some(whole("max_attempts", &n, 1..=u32::MAX.into())? as u32)
            }
            Some(Attempts::Word(word)) if word == "unlimited" => None,
            Some(_) => {
                return Err(Error::invalid(r#""max_attempts": use a whole number or "unlimited""#));
            }
        };
        set.visibility = self.visibility_ms.span("visibility_ms", 1)?.unwrap_or(set.visibility);
        set.dedupe_window = self.dedupe_window_ms.span("dedupe_window_ms", 0)?.unwrap_or_default();
        set.ttl = self.ttl_ms.span("ttl_ms", 1)?;
        set.max_messages = self.max_messages.count("max_messages", 1..=MAX_EXACT)?;
        set.max_bytes = self.max_bytes.count("max_bytes", 1..=MAX_EXACT)?;
        set.discard_dead_after = self.discard_dead_after_ms.span("discard_dead_after_ms", 0)?;
        let leases = |number: NotNull<Number>, field| {
            number.count(field, 1..=u32::MAX.into()).map(|most| most.map(|most| most as u32))
        };
        set.max_leased = leases(self.max_leased, "max_leased")?;
        set.max_leased_per_tenant = leases(self.max_leased_per_tenant, "max_leased_per_tenant")?;
        set.rate_limit = self.rate_limit.rate("rate_limit")?;
        set.rate_limit_per_tenant = self.rate_limit_per_tenant.rate("rate_limit_per_tenant")?;
        set.dead_letter_to = self.dead_letter_to.0;
        spec.check().map(|()| spec)
    }
}

/// As in JSON Schema, `3.0` and `3e4` are whole numbers. An `f64` holds every number up to `MAX_EXACT`,
/// and rounds a greater one to a value that is still out of `range`.
fn whole(field: &str, number: &Number, range: RangeInclusive<u64>) -> Result<u64> {
    let exact = number.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
    let kind = match exact.map(|it| it as u64) {
        Some(value) if range.contains(&value) => return Ok(value),
        Some(value) if value > *range.end() => ErrorKind::TooLarge,
        _ => ErrorKind::Invalid,
    };
    let (least, most) = range.into_inner();
    let text = format!("{field:?} is {number}; use a whole number from {least} to {most}");
    Err(Error::new(kind, text))
}
