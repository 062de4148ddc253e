//! Decoding the commands of operators, and those of the inbox.

use leaseq::{Page, QueueSpec};

use super::args::{Args, DEFAULT_COUNT};
use crate::server::broker::{BackupStep, Broker, Call, EngineCall, ListCall, Outcome, QueueCall};

pub(super) fn declare<'a>(args: &mut Args<'a>) -> Outcome<EngineCall<'a>> {
    let mut spec = QueueSpec::new(args.text("a queue name")?);
    while let Some(option) = args.keyword() {
        spec = match &*option {
            b"ATTEMPTS" if args.take("UNLIMITED") => spec.unlimited_attempts(),
            b"ATTEMPTS" => spec.max_attempts(args.number("ATTEMPTS")?),
            b"VISIBILITY" => spec.visibility(args.millis("VISIBILITY")?),
            b"WINDOW" => spec.dedupe_window(args.millis("WINDOW")?),
            b"TTL" => spec.ttl(args.millis("TTL")?),
            b"MAXMESSAGES" => spec.max_messages(args.number("MAXMESSAGES")?),
            b"MAXBYTES" => spec.max_bytes(args.number("MAXBYTES")?),
            b"DISCARDEXPIRED" => spec.discard_expired(true),
            b"DISCARDDEAD" => spec.discard_dead_after(args.millis("DISCARDDEAD")?),
            b"DISCARDOLDEST" => spec.discard_oldest_when_full(true),
            b"DESCRIPTION" => spec.description(args.text("a description")?),
            b"OWNER" => spec.owner(args.text("an owner")?),
            _ => return args.unknown(),
        };
    }
    Ok(EngineCall::DeclareQueue(spec.into()))
}

pub(super) fn peek<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    Ok(Call::List(ListCall::Peek(args.queue(broker)?, page(args)?)))
}

pub(super) fn dead_letters<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    Ok(Call::List(ListCall::DeadLetters(args.queue(broker)?, page(args)?)))
}

fn page(args: &mut Args<'_>) -> Outcome<Page> {
    let (mut count, mut after) = (DEFAULT_COUNT, None);
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => count = args.count()?,
            b"AFTER" => after = Some(args.token("an id")?),
            _ => return args.unknown(),
        }
    }
    Ok(after.into_iter().fold(Page::first(count), Page::after))
}

pub(super) fn redrive(args: &mut Args<'_>) -> Outcome<QueueCall> {
    match args.take("ALL") {
        true => Ok(QueueCall::RedriveAll),
        false => args.token("an id").map(QueueCall::Redrive),
    }
}

pub(super) fn backup<'a>(args: &mut Args<'a>, _: &Broker) -> Outcome<Call<'a>> {
    let step = args.keyword().ok_or_else(|| args.miscounted())?;
    args.end()?;
    Ok(Call::Backup(match &*step {
        b"START" => BackupStep::Start,
        b"NEXT" => BackupStep::Next,
        b"STOP" => BackupStep::Stop,
        _ => return args.unknown(),
    }))
}

/// The consumer, the source and the id of an inbox claim.
pub(super) fn claim<'a>(args: &mut Args<'a>) -> Outcome<[&'a str; 3]> {
    Ok([args.text("a consumer")?, args.text("a source")?, args.text("an id")?])
}
