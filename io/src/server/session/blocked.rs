//! A command that waits for a message, or for room under a cap. The engine wakes it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use leaseq::internal::Pipeline;
use leaseq::{Enqueued, Error, Lease, Message, Queue, Receive, Result};

use super::Session;
use super::messages::Shape;
use crate::metrics::Counted;
use crate::resp::Encoder;

pub(super) struct Blocked {
    /// Dropped before it is ready, it has taken and stored nothing.
    call: Pin<Box<dyn Future<Output = Result<Answer>>>>,
    deadline: Option<Instant>,
    /// What a put that gives up is told. A receive gets an empty array.
    refusal: Option<Error>,
    _counted: Counted,
}

enum Answer {
    Leased(Queue, Vec<Lease>, fn(&mut Encoder, &Lease)),
    /// With the pipeline whose sync the answers wait for.
    Stored(Pipeline, Vec<Enqueued>, Shape),
}

impl Session {
    pub(super) fn await_messages(
        &mut self,
        queue: Queue,
        request: Receive,
        row: fn(&mut Encoder, &Lease),
        wait: Duration,
    ) {
        self.block(wait, None, async move {
            let leases = queue.receive_batch_async(request.wait(Duration::MAX)).await?;
            Ok(Answer::Leased(queue, leases, row))
        });
    }

    pub(super) fn await_room(
        &mut self,
        queue: Queue,
        messages: Vec<Message<'_>>,
        shape: Shape,
        full: Error,
        wait: Duration,
    ) {
        let messages: Vec<_> = messages.into_iter().map(Message::into_owned).collect();
        let mut pipeline = Pipeline::new(&self.service.engine);
        self.block(wait, Some(full), async move {
            let enqueued = pipeline.enqueue_batch(&queue, &messages, Duration::MAX).await?;
            Ok(Answer::Stored(pipeline, enqueued, shape))
        });
    }

    pub(in crate::server) fn blocked_until(&self) -> Option<Instant> {
        self.blocked.as_ref()?.deadline
    }

    /// Answers the blocked command, if the engine has.
    pub(in crate::server) fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(blocked) = &mut self.blocked else { return Poll::Ready(()) };
        let (answer, start) = (ready!(blocked.call.as_mut().poll(cx)), self.replies.end());
        self.blocked = None;
        let outcome = answer.map(|answer| match answer {
            Answer::Leased(queue, leases, row) => self.replies.hand_out(queue, leases, row),
            Answer::Stored(pipeline, enqueued, shape) => {
                // The old one is durable: `serve` has waited for it.
                self.pipeline = pipeline;
                self.stored(&enqueued, shape);
            }
        });
        self.answered(start, outcome.map_err(Into::into));
        Poll::Ready(())
    }

    /// Answers the blocked command as if it had not been allowed to wait.
    pub(in crate::server) fn give_up(&mut self) {
        match self.blocked.take().map(|blocked| blocked.refusal) {
            Some(Some(full)) => self.answered(self.replies.end(), Err(full.into())),
            Some(None) => _ = self.replies.out.array(0),
            None => {}
        }
    }

    fn block(
        &mut self,
        wait: Duration,
        refusal: Option<Error>,
        call: impl Future<Output = Result<Answer>> + 'static,
    ) {
        self.blocked = Some(Box::new(Blocked {
            call: Box::pin(call),
            deadline: Instant::now().checked_add(wait),
            refusal,
            _counted: self.service.traffic.blocked.enter(),
        }));
    }
}
