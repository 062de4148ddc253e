//! Decoding the commands of operators, and those of the inbox.

use leaseq::Page;

use super::args::{Args, DEFAULT_COUNT};
use crate::server::broker::{BackupStep, Broker, Call, ListCall, Outcome, QueueCall};

pub(super) fn find<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    Ok(Call::Find(args.queue(broker)?, args.token("an id")?))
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
