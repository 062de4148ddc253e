//! Decoding `Q.SCHEDULE`, and encoding the rows of `Q.SCHEDULES`.

use leaseq::internal::span_ms;
use leaseq::{Message, Missed, Schedule, ScheduleParts, Scheduled, When};

use super::args::Args;
use super::messages::with_option;
use super::refusal::invalid;
use super::rows::{headers, number, text};
use crate::operator::json::unix_ms;
use crate::resp::Encoder;
use crate::server::broker::{EngineCall, Outcome};

pub(super) fn schedule<'a>(args: &mut Args<'a>) -> Outcome<EngineCall<'a>> {
    let (name, queue) = (args.text("a schedule name")?, args.text("a queue name")?);
    let (mut message, mut when, mut zone, mut missed) =
        (Message::new(args.bytes()?), None, None, Missed::default());
    while let Some(option) = args.keyword() {
        match (&*option, &when) {
            (b"CRON", None | Some(When::Cron(_))) => {
                when = Some(When::cron(args.text("a cron text")?))
            }
            (b"EVERY", None | Some(When::Every(_))) => {
                when = Some(When::Every(args.millis("EVERY")?))
            }
            (b"ZONE", _) => zone = Some(args.text("a time zone")?),
            (b"MISSED", _) => {
                missed = match &*args.keyword().ok_or_else(|| args.miscounted())? {
                    b"SKIP" => Missed::Skip,
                    b"ONE" => Missed::One,
                    b"ALL" => Missed::All,
                    _ => return args.unknown(),
                }
            }
            (option, _) => message = with_option(message, option, args)?,
        }
    }
    let when = when.ok_or_else(|| invalid("a schedule needs CRON text or EVERY ms".to_owned()))?;
    let schedule = zone.into_iter().fold(Schedule::new(name, when, queue, message), Schedule::zone);
    Ok(EngineCall::Schedule(schedule.missed(missed).into()))
}

pub(super) fn before_payload<'a>(out: &'a mut Encoder, scheduled: &Scheduled) -> &'a mut Encoder {
    let ScheduleParts { name, queue, .. } = scheduled.schedule.parts();
    out.map(18).bulk("name").bulk(name).bulk("queue").bulk(queue).bulk("payload")
}

pub(super) fn after_payload(out: &mut Encoder, scheduled: &Scheduled) {
    let ScheduleParts { message, when, zone, missed, .. } = scheduled.schedule.parts();
    let (parts, (cron, every)) = (message.parts(), when.parts());
    let texts = [
        ("cron", cron),
        ("zone", zone.as_deref()),
        ("missed", Some(missed.name())),
        ("error", scheduled.error.as_deref()),
        ("tenant", parts.tenant),
        ("group", parts.group),
        ("dedupe_key", parts.dedupe_key),
    ];
    let numbers = [
        ("every_ms", every.map(span_ms)),
        ("next_at", scheduled.next_at.map(unix_ms)),
        ("priority", Some(parts.priority.into())),
        ("delay_ms", Some(span_ms(parts.delay))),
        ("ttl_ms", parts.ttl.map(span_ms)),
        ("replace", Some(parts.replaces.into())),
        ("max_delay_ms", parts.max_delay.map(span_ms)),
    ];
    texts.into_iter().for_each(|(name, value)| _ = text(out.bulk(name), value));
    numbers.into_iter().for_each(|(name, value)| _ = number(out.bulk(name), value));
    headers(out.bulk("headers"), || parts.headers());
}
