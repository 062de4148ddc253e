//! Serving a pipeline of plain puts to one queue with one batch call.

use std::time::Duration;

use leaseq::Message;

use super::Session;
use super::args::Args;
use super::messages::Shape;
use super::verb::Verb;
use crate::resp::Request;

const RUN_REQUESTS: usize = 256;

pub(super) enum Run {
    /// The request starts no run.
    None,
    /// The request and `more` behind it, of `bytes` together, have been answered.
    Stored { more: usize, bytes: usize },
    /// Nothing was stored. One by one, some may fit, and each gets its own answer.
    Refused,
}

impl Session {
    pub(super) async fn put_run(&mut self, request: Request<'_>) -> Run {
        let mut alike = request.alike(self.service.options.max_request_bytes).peekable();
        let may_run = request.iter().len() == 3 && self.is_authenticated && self.multi.is_none();
        let args = (may_run && alike.peek().is_some()).then(|| Args::open(request));
        let Some(Ok(mut args)) = args else { return Run::None };
        if args.verb() != Verb::Put {
            return Run::None;
        }
        let (Ok(queue), Ok(first)) = (self.queue(&mut args), args.bytes()) else {
            return Run::Refused;
        };
        let (mut messages, mut bytes) = (vec![Message::new(first)], 0);
        for (payload, request_bytes) in alike.take(RUN_REQUESTS - 1) {
            messages.push(Message::new(payload));
            bytes += request_bytes;
        }
        let Ok(answers) = self.pipeline.enqueue_batch(&queue, &messages, Duration::ZERO).await
        else {
            return Run::Refused;
        };
        self.service.traffic.commands.add(answers.len() as u64);
        for enqueued in answers {
            let start = self.replies.end();
            self.stored(&[enqueued], Shape::One);
            self.answered(start, Ok(()));
        }
        Run::Stored { more: messages.len() - 1, bytes }
    }
}
