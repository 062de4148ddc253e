//! Decoding the commands of streams.

use std::time::{Duration, UNIX_EPOCH};

use leaseq::internal::check_batch_length;
use leaseq::{NewEvent, StreamSpec};

use super::args::{Args, DEFAULT_COUNT};
use super::refusal::invalid;
use crate::server::broker::{Call, Detail, EngineCall, Follow, Lookup, Outcome, Read, StreamCall};

pub(super) fn declare<'a>(args: &mut Args<'a>) -> Outcome<EngineCall<'a>> {
    let mut spec = StreamSpec::new(args.text("a stream name")?);
    while let Some(option) = args.keyword() {
        spec = match &*option {
            b"MAXBYTES" => spec.max_bytes(args.number("MAXBYTES")?),
            b"MAXAGE" => spec.max_age(args.millis("MAXAGE")?),
            b"WINDOW" => spec.dedupe_window(args.millis("WINDOW")?),
            _ => return args.unknown(),
        };
    }
    Ok(EngineCall::DeclareStream(spec.into()))
}

pub(super) fn append<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let stream = args.stream(lookup)?;
    let (mut event, mut detail) = (NewEvent::new(args.bytes()?), Detail::Brief);
    while let Some(option) = args.keyword() {
        match &*option {
            b"FULL" => detail = Detail::Full,
            option => event = with_option(event, option, args)?,
        }
    }
    Ok(Call::Append(stream, vec![event], detail))
}

pub(super) fn append_many<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let event = |args: &mut Args<'a>| args.bytes().map(NewEvent::new);
    Ok(Call::Append(args.stream(lookup)?, args.batch(event)?, Detail::Full))
}

pub(super) fn append_events<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let (stream, mut events) = (args.stream(lookup)?, Vec::new());
    while let Some(option) = args.keyword() {
        let event = match &*option {
            b"EVENT" => NewEvent::new(args.bytes()?),
            option => with_option(events.pop().map_or_else(|| args.unknown(), Ok)?, option, args)?,
        };
        events.push(event);
        check_batch_length(events.len())?;
    }
    if events.is_empty() {
        Err(args.miscounted())
    } else {
        Ok(Call::Append(stream, events, Detail::Full))
    }
}

fn with_option<'a>(
    event: NewEvent<&'a [u8]>,
    option: &[u8],
    args: &mut Args<'a>,
) -> Outcome<NewEvent<&'a [u8]>> {
    match option {
        b"DEDUPE" => Ok(event.dedupe_key(args.text("a dedupe key")?)),
        b"HEADER" => Ok(event.header(args.text("a header name")?, args.bytes()?)),
        _ => args.unknown(),
    }
}

pub(super) fn seek<'a>(args: &mut Args<'a>) -> Outcome<StreamCall<'a>> {
    Ok(StreamCall::Seek(UNIX_EPOCH + args.millis("a time")?))
}

pub(super) fn emit<'a>(args: &mut Args<'a>) -> Outcome<StreamCall<'a>> {
    let (payload, mut key) = (args.bytes()?, None);
    while let Some(option) = args.keyword() {
        key = if &*option == b"KEY" { Some(args.bytes()?) } else { args.unknown()? };
    }
    Ok(StreamCall::Emit { payload, key })
}

pub(super) fn read<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let stream = args.stream(lookup)?;
    let after = if args.take("TIP") { stream.tip()? } else { args.token("a position")? };
    let mut read =
        Read { after, count: DEFAULT_COUNT, wait: Duration::ZERO, detail: Detail::Brief };
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => read.count = args.count()?,
            b"BLOCK" => read.wait = args.wait()?,
            b"FULL" => read.detail = Detail::Full,
            _ => return args.unknown(),
        }
    }
    Ok(Call::Read(stream, read))
}

pub(super) fn follow<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    let stream = args.stream(lookup)?;
    let after = if args.take("TIP") { None } else { Some(args.token("a position")?) };
    let mut follow = Follow { after, name: None, capacity: None, detail: Detail::Brief };
    while let Some(option) = args.keyword() {
        match &*option {
            b"CAPACITY" => follow.capacity = Some(args.number("CAPACITY")?),
            b"NAME" if follow.name.is_some() => {
                return Err(invalid("NAME is given twice, and a follower has one name".into()));
            }
            b"NAME" => follow.name = Some(follower(args)?),
            b"FULL" => follow.detail = Detail::Full,
            _ => return args.unknown(),
        }
    }
    Ok(Call::Follow(stream, follow.into()))
}

pub(super) fn commit<'a>(args: &mut Args<'a>, lookup: Lookup<'_>) -> Outcome<Call<'a>> {
    Ok(Call::CommitPosition(args.stream(lookup)?, follower(args)?, args.token("a position")?))
}

pub(super) fn follower<'a>(args: &mut Args<'a>) -> Outcome<&'a str> {
    args.text("a follower's name")
}
