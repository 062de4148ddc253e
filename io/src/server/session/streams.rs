//! Streams and their named positions.

use bytes::Bytes;
use leaseq::internal::check_batch_length;
use leaseq::{Stream, StreamEvent, StreamPosition, StreamSpec, StreamStats};

use super::Session;
use super::admin::DEFAULT_COUNT;
use super::args::Args;
use super::refusal::Outcome;
use super::rows::{self, Field};
use super::verb::StreamVerb;
use crate::resp::Encoder;

/// The rest of an `S.APPEND` or an `S.APPENDMANY`.
pub(super) struct Append<'a> {
    pub(super) payloads: Vec<&'a [u8]>,
    pub(super) row: fn(&mut Encoder, StreamPosition),
}

impl Session {
    pub(super) async fn append(&mut self, mut args: Args<'_>) -> Outcome {
        let (stream, append) = (self.stream(&mut args)?, Append::read(args)?);
        let position = self.pipeline.append(&stream, &append.payloads).await?;
        self.has_unseen_puts = true;
        (append.row)(&mut self.replies.out, position);
        Ok(())
    }

    pub(super) async fn stream_command(&mut self, verb: StreamVerb, mut args: Args<'_>) -> Outcome {
        let engine = self.service.engine.clone();
        match verb {
            StreamVerb::Declare => drop(engine.declare_stream_async(spec(args)?).await?),
            StreamVerb::Commit => {
                let (stream, name, position) = self.named_position(args)?;
                let mut transaction = engine.transaction();
                transaction.commit_position(&stream, name, position);
                self.pipeline.commit(transaction).await?;
            }
            StreamVerb::Forget => {
                let (stream, name) = (self.stream(&mut args)?, args.text("a follower's name")?);
                args.end()?;
                return self.count(stream.forget_position_async(name).await?);
            }
            StreamVerb::Drop => {
                return self.count(engine.drop_stream_async(self.only_stream(args)?.name()).await?);
            }
            StreamVerb::Emit => return self.emit(args),
            StreamVerb::Read => return self.read(args),
            StreamVerb::Follow => return self.follow(args),
            StreamVerb::Unfollow => return self.unfollow(args),
            _ => return self.show_stream(verb, args),
        }
        self.ok()
    }

    pub(super) fn stream(&self, args: &mut Args<'_>) -> Outcome<Stream> {
        Ok(self.service.engine.stream(args.text("a stream name")?)?)
    }

    /// The arguments of an `S.COMMIT`.
    pub(super) fn named_position<'a>(
        &self,
        mut args: Args<'a>,
    ) -> Outcome<(Stream, &'a str, StreamPosition)> {
        let (stream, name) = (self.stream(&mut args)?, args.text("a follower's name")?);
        let position = args.token("a position")?;
        args.end().map(|()| (stream, name, position))
    }

    fn emit(&mut self, mut args: Args<'_>) -> Outcome {
        let (stream, payload) = (self.stream(&mut args)?, Bytes::copy_from_slice(args.bytes()?));
        let mut key = None;
        while let Some(option) = args.keyword() {
            match &*option {
                b"KEY" => key = Some(args.bytes()?),
                _ => return args.unknown(),
            }
        }
        let takers = match key {
            Some(key) => stream.emit_keyed(key, payload)?,
            None => stream.emit(payload)?,
        };
        self.count(takers as u64)
    }

    fn read(&mut self, mut args: Args<'_>) -> Outcome {
        let stream = self.stream(&mut args)?;
        let after: StreamPosition = args.token("a position")?;
        let (mut count, mut is_full) = (DEFAULT_COUNT, false);
        while let Some(option) = args.keyword() {
            match &*option {
                b"COUNT" => count = args.count()?,
                b"FULL" => is_full = true,
                _ => return args.unknown(),
            }
        }
        let row = move |out: &mut Encoder, it: &_| {
            event(out.array(2 + usize::from(is_full)), it, is_full)
        };
        self.replies.list(stream.read(after, count)?, row);
        Ok(())
    }

    fn show_stream(&mut self, verb: StreamVerb, mut args: Args<'_>) -> Outcome {
        match verb {
            StreamVerb::Tip => {
                let tip = self.only_stream(args)?.tip()?;
                full_position(&mut self.replies.out, tip);
            }
            StreamVerb::Position => {
                let (stream, name) = (self.stream(&mut args)?, args.text("a follower's name")?);
                args.end()?;
                match stream.position(name)? {
                    Some(position) => full_position(&mut self.replies.out, position),
                    None => _ = self.replies.out.nil(),
                }
            }
            StreamVerb::Settings => {
                let spec = self.only_stream(args)?.spec();
                let fields = [
                    ("name", spec.name().into()),
                    ("max_bytes", Field::Number(spec.settings().max_bytes)),
                    ("max_age_ms", spec.settings().max_age.into()),
                ];
                rows::map(&mut self.replies.out, &fields);
            }
            StreamVerb::Stats => {
                let counts = self.only_stream(args)?.stats()?;
                stats(&mut self.replies.out, &counts);
            }
            _ => {
                args.end()?;
                self.replies
                    .list(self.service.engine.streams()?, |out, it| _ = out.bulk(it.name()));
            }
        }
        Ok(())
    }

    fn only_stream(&self, mut args: Args<'_>) -> Outcome<Stream> {
        let stream = self.stream(&mut args)?;
        args.end().map(|()| stream)
    }
}

impl<'a> Append<'a> {
    pub(super) fn read(mut args: Args<'a>) -> Outcome<Self> {
        if args.verb() == super::Verb::AppendMany {
            check_batch_length(args.remaining())?;
            let payloads = (0..args.remaining().max(1)).map(|_| args.bytes());
            return Ok(Self { payloads: payloads.collect::<Outcome<_>>()?, row: full_position });
        }
        let mut append =
            Self { payloads: vec![args.bytes()?], row: |out, at| _ = out.integer(at.seq()) };
        while let Some(option) = args.keyword() {
            match &*option {
                b"FULL" => append.row = full_position,
                _ => return args.unknown(),
            }
        }
        Ok(append)
    }
}

/// Sequence and payload, and the position if `is_full`.
pub(super) fn event(out: &mut Encoder, event: &StreamEvent, is_full: bool) {
    out.integer(event.seq()).bulk(event.payload());
    if is_full {
        out.display(event.position());
    }
}

fn full_position(out: &mut Encoder, position: StreamPosition) {
    out.array(2).integer(position.seq()).display(position);
}

fn stats(out: &mut Encoder, stats: &StreamStats) {
    let StreamStats { first, tip, bytes, live_followers, evictions, resets, .. } = *stats;
    let counts = [
        ("first", first),
        ("tip", tip),
        ("bytes", bytes),
        ("live_followers", live_followers),
        ("resets", resets),
        ("evictions", evictions),
    ];
    out.map(counts.len() + 1);
    counts.iter().for_each(|&(name, count)| _ = out.bulk(name).integer(count));
    out.bulk("positions").array(stats.positions.len());
    for named in &stats.positions {
        out.array(3).bulk(&named.name).display(named.position).integer(named.lag);
    }
}

fn spec(mut args: Args<'_>) -> Outcome<StreamSpec> {
    let mut spec = StreamSpec::new(args.text("a stream name")?);
    while let Some(option) = args.keyword() {
        spec = match &*option {
            b"MAXBYTES" => spec.max_bytes(args.number("MAXBYTES")?),
            b"MAXAGE" => spec.max_age(args.millis("MAXAGE")?),
            _ => return args.unknown(),
        };
    }
    Ok(spec)
}
