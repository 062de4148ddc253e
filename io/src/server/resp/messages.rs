//! Decoding the commands that put, get and settle. All but a get start after the queue's name.

use std::time::{Duration, UNIX_EPOCH};

use leaseq::internal::SET_QUEUES;
use leaseq::{Message, Nack};

use super::args::Args;
use super::refusal::{invalid, too_large};
use crate::server::broker::{Call, Detail, Get, Lookup, MessageCall, Outcome, Source};

pub(super) fn put<'a>(args: &mut Args<'a>) -> Outcome<MessageCall<'a>> {
    let (mut message, mut wait) = (Message::new(args.bytes()?), Duration::ZERO);
    while let Some(option) = args.keyword() {
        match &*option {
            b"BLOCK" => wait = args.wait()?,
            option => message = with_option(message, option, args)?,
        }
    }
    Ok(MessageCall::Put(message, wait))
}

pub(super) fn put_many<'a>(args: &mut Args<'a>) -> Outcome<MessageCall<'a>> {
    let wait = if args.take("BLOCK") { args.wait()? } else { Duration::ZERO };
    let mut messages = Vec::new();
    while let Some(option) = args.keyword() {
        let message = match &*option {
            b"MESSAGE" => Message::new(args.bytes()?),
            option => {
                with_option(messages.pop().map_or_else(|| args.unknown(), Ok)?, option, args)?
            }
        };
        messages.push(message);
    }
    Ok(MessageCall::PutMany(messages, wait))
}

pub(super) fn get<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    Ok(Call::Get(Source::Queue(args.queue(lookup)?), get_options(args)?))
}

pub(super) fn get_any<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let count: usize = args.number("the count of queues")?;
    if count > SET_QUEUES {
        return Err(too_large(format!(
            "a set of {count} queues is past the limit of {SET_QUEUES}"
        )));
    }
    let mut queues =
        (0..count).map(|_| Ok((args.text("a queue name")?, 1))).collect::<Outcome<Vec<_>>>()?;
    if args.take("WEIGHTS") {
        for (_, weight) in &mut queues {
            *weight = args.number("a weight")?;
        }
    }
    Ok(Call::Get(lookup.set(&queues)?, get_options(args)?))
}

#[inline]
fn get_options<'a>(args: &mut Args<'a>) -> Outcome<Get<'a>> {
    let (max_bytes, wait, detail) = (usize::MAX, Duration::ZERO, Detail::Brief);
    let mut get = Get { count: 1, max_bytes, visibility: None, consumer: None, wait, detail };
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => get.count = args.number("COUNT")?,
            b"MAXBYTES" => get.max_bytes = args.number("MAXBYTES")?,
            b"VISIBILITY" => get.visibility = Some(args.millis("VISIBILITY")?),
            b"BLOCK" => get.wait = args.wait()?,
            b"CONSUMER" => get.consumer = Some(args.text("a consumer name")?.into()),
            b"FULL" => get.detail = Detail::Full,
            _ => return args.unknown(),
        }
    }
    Ok(get)
}

pub(super) fn ack<'a>(args: &mut Args<'a>) -> Outcome<MessageCall<'a>> {
    match args.remaining() {
        1 => args.token("a receipt").map(MessageCall::Ack),
        _ => args.batch(|args| args.token("a receipt")).map(MessageCall::AckMany),
    }
}

pub(super) fn nack<'a>(args: &mut Args<'a>) -> Outcome<MessageCall<'a>> {
    let receipt = args.token("a receipt")?;
    // A reason is often a program's output, which need not be UTF-8. Refusing it would leave the
    // message to be delivered again, so bad bytes are replaced.
    let text =
        |args: &mut Args<'a>| args.bytes().map(|it| String::from_utf8_lossy(it).into_owned());
    let delay = args.take("AFTER").then(|| args.millis("AFTER")).transpose()?;
    let nack = match args.keyword().as_deref() {
        None => Nack::After(delay.unwrap_or_default()),
        Some(b"ERROR") => Nack::Retry(delay.unwrap_or_default(), text(args)?),
        Some(b"DEAD") if delay.is_none() => Nack::DeadLetter(text(args)?),
        Some(_) => return args.unknown(),
    };
    Ok(MessageCall::Nack(receipt, nack))
}

pub(super) fn extend<'a>(args: &mut Args<'a>) -> Outcome<MessageCall<'a>> {
    Ok(MessageCall::Extend(args.token("a receipt")?, args.millis("a visibility")?))
}

pub(super) fn release<'a>(args: &mut Args<'a>) -> Outcome<MessageCall<'a>> {
    let receipt = args.token("a receipt")?;
    Ok(MessageCall::Release(
        receipt,
        if args.take("AFTER") { args.millis("AFTER")? } else { Duration::ZERO },
    ))
}

pub(super) fn with_option<'a>(
    message: Message<'a>,
    option: &[u8],
    args: &mut Args<'a>,
) -> Outcome<Message<'a>> {
    Ok(match option {
        b"PRIORITY" => {
            let priority: u64 = args.number("PRIORITY")?;
            let too_high = |_| invalid(format!("priority {priority} is not allowed; use 0 to 9"));
            message.priority(priority.try_into().map_err(too_high)?)
        }
        b"DELAY" => message.delay(args.millis("DELAY")?),
        b"AT" => message.deliver_at(UNIX_EPOCH + args.millis("AT")?),
        b"TENANT" => message.tenant(args.text("a tenant")?),
        b"REPLACE" => message.replace(true),
        b"MAXDELAY" => message.max_delay(args.millis("MAXDELAY")?),
        b"TTL" => message.ttl(args.millis("TTL")?),
        b"GROUP" => message.group(args.text("a group")?),
        b"DEDUPE" => message.dedupe_key(args.text("a dedupe key")?),
        b"HEADER" => message.header(args.text("a header name")?, args.bytes()?),
        _ => return args.unknown(),
    })
}
