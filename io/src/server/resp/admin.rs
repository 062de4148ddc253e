//! Decoding the commands of operators, and those of the inbox.

use leaseq::Page;

use super::args::{Args, DEFAULT_COUNT};
use crate::operator::Action;
use crate::server::broker::{BackupStep, Call, ListCall, Lookup, Outcome, QueueCall};

pub(super) fn find<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    Ok(Call::Find(args.queue(lookup)?, args.token("an id")?))
}

pub(super) fn peek<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    Ok(Call::List(ListCall::Peek(args.queue(lookup)?, page(args)?)))
}

pub(super) fn dead_letters<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    Ok(Call::List(ListCall::DeadLetters(args.queue(lookup)?, page(args)?)))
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
        false => each(Action::Redrive, args),
    }
}

pub(super) fn each(action: Action, args: &mut Args<'_>) -> Outcome<QueueCall> {
    Ok(QueueCall::Each(action, args.batch(|args| args.token("an id"))?))
}

pub(super) fn move_to<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let (source, target) = (args.queue(lookup)?, args.queue(lookup)?);
    Ok(Call::Queue(source, QueueCall::Move(target, args.batch(|args| args.token("an id"))?)))
}

pub(super) fn edit(args: &mut Args<'_>) -> Outcome<QueueCall> {
    Ok(QueueCall::Edit(args.token("an id")?, args.bytes()?.to_vec()))
}

pub(super) fn backup<'a>(args: &mut Args<'a>, _: Lookup<'_>) -> Outcome<Call<'a>> {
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
