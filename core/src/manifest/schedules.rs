//! The fields of a manifest's schedule. `queues.schema.json` lists the same.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::fields::NotNull;
use super::json;
use crate::api::Message;
use crate::error::{Error, Result};
use crate::limits::{HIGHEST_PRIORITY, cut};
use crate::schedule::{Missed, Schedule, When};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    name: NotNull<String>,
    queue: NotNull<String>,
    payload: String,
    cron: NotNull<String>,
    every_ms: NotNull<Number>,
    zone: NotNull<String>,
    missed: NotNull<String>,
    priority: NotNull<Number>,
    delay_ms: NotNull<Number>,
    ttl_ms: NotNull<Number>,
    tenant: NotNull<String>,
    group: NotNull<String>,
    dedupe_key: NotNull<String>,
    replace: bool,
    max_delay_ms: NotNull<Number>,
    headers: BTreeMap<String, String>,
}

/// Its queue must be one of the manifest's `queues`, so that a manifest which is accepted can be applied whole.
pub(super) fn read(entry: &RawValue, queues: &HashSet<&str>) -> Result<Schedule> {
    let entry: Entry = json::object(entry)?;
    let name = entry.name.0.ok_or_else(|| Error::invalid("missing field `name`"))?;
    let queue = entry.queue.0.ok_or_else(|| Error::invalid("missing field `queue`"))?;
    if !queues.contains(&*queue) {
        let queue = cut(&queue, json::NAME_BYTES);
        return Err(Error::invalid(format!(
            "its queue {queue:?} is not among the \"queues\"; list it there"
        )));
    }
    let when = match (entry.cron.0, entry.every_ms.span("every_ms", 1)?) {
        (Some(text), None) => When::Cron(text),
        (None, Some(period)) => When::Every(period),
        _ => return Err(Error::invalid(r#"give it either "cron" or "every_ms""#)),
    };
    let missed = entry.missed.0.as_deref().map_or(Ok(Missed::default()), str::parse)?;
    let priority = entry.priority.count("priority", 0..=HIGHEST_PRIORITY.into())?.unwrap_or(0);
    let mut message = Message::owned(entry.payload).priority(priority as u8).replace(entry.replace);
    message = entry.delay_ms.span("delay_ms", 0)?.into_iter().fold(message, Message::delay);
    message = entry.ttl_ms.span("ttl_ms", 1)?.into_iter().fold(message, Message::ttl);
    message =
        entry.max_delay_ms.span("max_delay_ms", 0)?.into_iter().fold(message, Message::max_delay);
    message = entry.tenant.0.into_iter().fold(message, Message::tenant);
    message = entry.group.0.into_iter().fold(message, Message::group);
    message = entry.dedupe_key.0.into_iter().fold(message, Message::dedupe_key);
    message = entry
        .headers
        .into_iter()
        .fold(message, |message, (name, value)| message.header(name, value));
    let schedule = entry
        .zone
        .0
        .into_iter()
        .fold(Schedule::new(name, when, queue, message), Schedule::zone)
        .missed(missed);
    schedule.check().map(|()| schedule)
}
