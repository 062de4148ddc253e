//! Pushing a stream's updates. They stay in the follower's delivery queue until the socket has room.

use std::task::{Context, Poll};

use futures_lite::StreamExt;
use futures_lite::stream::{self, BoxedLocal};
use leaseq::{Follower, Result, Update};

use super::args::Args;
use super::refusal::{Outcome, Refusal};
use super::{Session, streams};
use crate::metrics::Counted;
use crate::resp::{Encoder, error_word};

/// How much is taken from the delivery queue for one write.
const PUSH_BYTES: usize = 32 << 10;

pub(super) struct Following {
    updates: BoxedLocal<Result<Update>>,
    is_full: bool,
    _counted: Counted,
}

impl Session {
    pub(super) fn follow(&mut self, mut args: Args<'_>) -> Outcome {
        let stream = self.stream(&mut args)?;
        let mut after = if args.take("TIP") { stream.tip()? } else { args.token("a position")? };
        let (mut capacity, mut is_full) = (None, false);
        while let Some(option) = args.keyword() {
            match &*option {
                b"CAPACITY" => capacity = Some(args.number("CAPACITY")?),
                b"NAME" => {
                    after = stream.position(args.text("a follower's name")?)?.unwrap_or(after)
                }
                b"FULL" => is_full = true,
                _ => return args.unknown(),
            }
        }
        if self.following.is_some() {
            return Err(Refusal::misuse("a connection follows one stream; send S.UNFOLLOW first"));
        }
        let follower = match capacity {
            Some(capacity) => stream.follow_with_capacity(after, capacity)?,
            None => stream.follow(after)?,
        };
        let next =
            |mut follower: Follower| async { Some((follower.receive_async().await, follower)) };
        let updates = stream::unfold(follower, next).boxed_local();
        let _counted = self.service.traffic.following.enter();
        self.following = Some(Following { updates, is_full, _counted });
        self.ok()
    }

    pub(super) fn unfollow(&mut self, args: Args<'_>) -> Outcome {
        args.end()?;
        self.following = None;
        self.ok()
    }

    /// Writes the updates that have come, if the socket has taken all earlier output. No reply may be
    /// unfinished.
    pub(in crate::server) fn push_updates(&mut self, cx: &mut Context<'_>) {
        let Some(following) = &mut self.following else { return };
        if self.replies.end() > 0 {
            return;
        }
        while self.replies.end() < PUSH_BYTES
            && let Poll::Ready(Some(update)) = following.updates.poll_next(cx)
        {
            let out = &mut self.replies.out;
            match update {
                Ok(update) => push(out, &update, following.is_full),
                Err(error) => {
                    out.push(3).bulk("error").bulk(error_word(error.kind())).display(error);
                    self.following = None;
                    return;
                }
            }
        }
    }
}

fn push(out: &mut Encoder, update: &Update, is_full: bool) {
    match update {
        Update::Event(event) => {
            streams::event(out.push(3 + usize::from(is_full)).bulk("event"), event, is_full);
        }
        Update::Delta(payload) => _ = out.push(2).bulk("delta").bulk(payload),
        Update::Tip(seq) => _ = out.push(2).bulk("tip").integer(*seq),
        Update::Reset { delivered, tip, .. } => {
            out.push(3).bulk("reset").integer(*delivered).integer(*tip);
        }
        _ => {}
    }
}
