//! Decoding the commands of streams.

use leaseq::StreamSpec;

use super::args::{Args, DEFAULT_COUNT};
use super::refusal::invalid;
use crate::server::broker::{
    Broker, Call, Detail, EngineCall, Follow, ListCall, Outcome, StreamCall,
};

pub(super) fn declare<'a>(args: &mut Args<'a>) -> Outcome<EngineCall<'a>> {
    let mut spec = StreamSpec::new(args.text("a stream name")?);
    while let Some(option) = args.keyword() {
        spec = match &*option {
            b"MAXBYTES" => spec.max_bytes(args.number("MAXBYTES")?),
            b"MAXAGE" => spec.max_age(args.millis("MAXAGE")?),
            _ => return args.unknown(),
        };
    }
    Ok(EngineCall::DeclareStream(spec.into()))
}

pub(super) fn append<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    let (stream, payload, mut detail) = (args.stream(broker)?, args.bytes()?, Detail::Brief);
    while let Some(option) = args.keyword() {
        detail = if &*option == b"FULL" { Detail::Full } else { args.unknown()? };
    }
    Ok(Call::Append(stream, vec![payload], detail))
}

pub(super) fn append_many<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    Ok(Call::Append(args.stream(broker)?, args.batch(Args::bytes)?, Detail::Full))
}

pub(super) fn emit<'a>(args: &mut Args<'a>) -> Outcome<StreamCall<'a>> {
    let (payload, mut key) = (args.bytes()?, None);
    while let Some(option) = args.keyword() {
        key = if &*option == b"KEY" { Some(args.bytes()?) } else { args.unknown()? };
    }
    Ok(StreamCall::Emit { payload, key })
}

pub(super) fn read<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    let stream = args.stream(broker)?;
    let (after, mut count, mut detail) = (args.token("a position")?, DEFAULT_COUNT, Detail::Brief);
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => count = args.count()?,
            b"FULL" => detail = Detail::Full,
            _ => return args.unknown(),
        }
    }
    Ok(Call::List(ListCall::Events { stream, after, count, detail }))
}

pub(super) fn follow<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    let stream = args.stream(broker)?;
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

pub(super) fn commit<'a>(args: &mut Args<'a>, broker: &Broker) -> Outcome<Call<'a>> {
    Ok(Call::CommitPosition(args.stream(broker)?, follower(args)?, args.token("a position")?))
}

pub(super) fn follower<'a>(args: &mut Args<'a>) -> Outcome<&'a str> {
    args.text("a follower's name")
}
