//! A schedule as the payload of its message, whose dedupe key is its name. `docs/format.md` has the layout.

use std::time::Duration;

use super::spec::{Missed, Schedule, ScheduleParts, When};
use crate::clock::{Millis, span_ms};
use crate::document::codec::{Reader, Writer};
use crate::document::message_codec::{read_message, write_message};

const CRON: u8 = 1;
const EVERY: u8 = 2;

pub(crate) fn encode(schedule: &Schedule, next_at: Millis) -> Vec<u8> {
    let (ScheduleParts { queue, message, when, zone, missed, .. }, mut out) =
        (&schedule.0, Writer::default());
    match when {
        When::Cron(text) => out.u8(CRON).bytes(text),
        When::Every(period) => out.u8(EVERY).u64(span_ms(*period)),
    };
    out.option(zone.as_ref(), Writer::bytes).u8(*missed as u8).u64(next_at.0).bytes(queue);
    write_message(&mut out, message);
    out.0
}

pub(crate) fn decode(name: &str, payload: &[u8]) -> Option<(Schedule, Millis)> {
    let fields = &mut Reader(payload);
    let when = match fields.u8()? {
        CRON => When::Cron(fields.text()?),
        EVERY => When::Every(Duration::from_millis(fields.u64()?)),
        _ => return None,
    };
    let (zone, missed) =
        (fields.option(Reader::text)?, *Missed::EACH.get(usize::from(fields.u8()?))?);
    let (next_at, queue) = (Millis(fields.u64()?).min(Millis::NEVER), fields.text()?);
    let message = read_message(fields)?.into_owned();
    let parts = ScheduleParts { name: name.to_owned(), queue, message, when, zone, missed };
    fields.0.is_empty().then_some((Schedule(parts), next_at))
}
