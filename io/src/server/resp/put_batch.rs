//! Serving a pipeline of plain puts to one queue with one call of the engine.

use leaseq::Message;

use super::args::Args;
use super::verb::Command;
use crate::resp::{Encoder, Request};
use crate::server::broker::Caller;

const MAX_PUTS: usize = 256;

pub(super) enum PutBatch {
    /// The request is no plain put, or no other like it follows.
    None,
    /// This many requests have been answered. Those after the first take up `later_bytes` of the input.
    Stored { requests: usize, later_bytes: usize },
    /// Nothing was stored or answered. One by one, some may fit, and each gets its own answer.
    Refused,
}

pub(super) async fn put_batch(
    request: Request<'_>,
    max_request_bytes: usize,
    caller: &mut Caller<Encoder>,
) -> PutBatch {
    let mut alike = request.alike(max_request_bytes).peekable();
    let name = request.get(0).filter(|_| request.iter().len() == 3 && alike.peek().is_some());
    let Some(put) = name.and_then(Command::named).filter(|it| it.name() == "Q.PUT") else {
        return PutBatch::None;
    };
    let mut args = Args::new(&put.syntax, request);
    let (Ok(queue), Ok(first)) = (caller.lookup().and_then(|it| args.queue(it)), args.bytes())
    else {
        return PutBatch::Refused;
    };
    let (mut messages, mut later_bytes) = (vec![Message::new(first)], 0);
    for (payload, request_bytes) in alike.take(MAX_PUTS - 1) {
        messages.push(Message::new(payload));
        later_bytes += request_bytes;
    }
    if !caller.put_each(&queue, &messages).await {
        return PutBatch::Refused;
    }
    caller.broker().traffic().commands.add(messages.len() as u64);
    PutBatch::Stored { requests: messages.len(), later_bytes }
}
