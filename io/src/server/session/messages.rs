//! Putting, getting and settling.

use std::time::Duration;

use leaseq::internal::check_batch_length;
use leaseq::{Enqueued, ErrorKind, Message, Nack, Receipt, Receive};

use super::args::Args;
use super::refusal::{Outcome, Refusal};
use super::{Session, rows};
use crate::resp::Encoder;

/// Whether a put is answered with one row, or with an array of them.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    One,
    Many,
}

impl Session {
    pub(super) async fn put(&mut self, mut args: Args<'_>) -> Outcome {
        let queue = self.queue(&mut args)?;
        let (message, wait) = one_message(&mut args)?;
        match self.pipeline.enqueue(&queue, &message).await {
            Err(full) if full.kind() == ErrorKind::Full && !wait.is_zero() => {
                self.await_room(queue, vec![message], Shape::One, full, wait);
            }
            enqueued => self.stored(&[enqueued?], Shape::One),
        }
        Ok(())
    }

    pub(super) async fn put_many(&mut self, mut args: Args<'_>) -> Outcome {
        let queue = self.queue(&mut args)?;
        let (messages, wait) = many_messages(&mut args)?;
        match self.pipeline.enqueue_batch(&queue, &messages, Duration::ZERO).await {
            Err(full) if full.kind() == ErrorKind::Full && !wait.is_zero() => {
                self.await_room(queue, messages, Shape::Many, full, wait);
            }
            enqueued => self.stored(&enqueued?, Shape::Many),
        }
        Ok(())
    }

    pub(super) fn stored(&mut self, enqueued: &[Enqueued], shape: Shape) {
        self.has_unseen_puts = true;
        shape.write(&mut self.replies.out, enqueued);
    }

    pub(super) async fn get(&mut self, mut args: Args<'_>) -> Outcome {
        let queue = self.queue(&mut args)?;
        let (mut count, mut visibility, mut consumer, mut wait) = (1, None, None, Duration::ZERO);
        let mut row: fn(&mut Encoder, &_) = rows::lease;
        while let Some(option) = args.keyword() {
            match &*option {
                b"COUNT" => count = args.number("COUNT")?,
                b"VISIBILITY" => visibility = Some(args.millis("VISIBILITY")?),
                b"BLOCK" => wait = args.wait()?,
                b"CONSUMER" => consumer = Some(args.text("a consumer name")?),
                b"FULL" => row = rows::full_lease,
                _ => return args.unknown(),
            }
        }
        let up_to = |count| {
            let request = visibility.into_iter().fold(Receive::up_to(count), Receive::visibility);
            consumer.into_iter().fold(request, Receive::consumer)
        };
        let mut leases = Vec::new();
        let mut added = queue.receive_into_async(&up_to(count), &mut leases).await?;
        // A batch ends early where the log needs a new segment. A failure here is the next call's.
        while added > 0 && leases.len() < count {
            let rest = up_to(count - leases.len());
            added = queue.receive_into_async(&rest, &mut leases).await.unwrap_or(0);
        }
        match leases.len() {
            0 if wait.is_zero() => _ = self.replies.out.array(0),
            0 => self.await_messages(queue, up_to(count), row, wait),
            _ => self.replies.hand_out(queue, leases, row),
        }
        Ok(())
    }

    pub(super) async fn ack(&mut self, mut args: Args<'_>) -> Outcome {
        let queue = self.queue(&mut args)?;
        let held = match args.remaining() {
            1 => self.pipeline.ack(&queue, &[args.token("a receipt")?]).await?,
            _ => self.pipeline.ack(&queue, &receipts(&mut args)?).await?,
        };
        self.count(held as u64)
    }

    pub(super) async fn nack(&mut self, mut args: Args<'_>) -> Outcome {
        let (queue, receipt) = (self.queue(&mut args)?, args.token("a receipt")?);
        let nack = match args.keyword().as_deref() {
            None => Nack::After(Duration::ZERO),
            Some(b"AFTER") => Nack::After(args.millis("AFTER")?),
            // A reason is often a program's output, and a stray byte must not keep the message alive.
            Some(b"DEAD") => Nack::DeadLetter(String::from_utf8_lossy(args.bytes()?).into_owned()),
            Some(_) => return args.unknown(),
        };
        args.end()?;
        let held = self.pipeline.nack(&queue, receipt, nack).await?;
        self.count(held)
    }

    pub(super) async fn release(&mut self, mut args: Args<'_>) -> Outcome {
        let (queue, receipt) = (self.queue(&mut args)?, args.token("a receipt")?);
        args.end()?;
        let held = self.pipeline.release(&queue, receipt).await?;
        self.count(held)
    }

    pub(super) async fn extend(&mut self, mut args: Args<'_>) -> Outcome {
        let (queue, receipt) = (self.queue(&mut args)?, args.token("a receipt")?);
        let visibility = args.millis("a visibility")?;
        args.end()?;
        self.count(queue.extend_async(receipt, visibility).await?)
    }
}

impl Shape {
    pub(super) fn write(self, out: &mut Encoder, enqueued: &[Enqueued]) {
        if let Self::Many = self {
            out.array(enqueued.len());
        }
        enqueued.iter().for_each(|enqueued| rows::enqueued(out, enqueued));
    }
}

/// One or more receipts.
pub(super) fn receipts(args: &mut Args<'_>) -> Outcome<Vec<Receipt>> {
    check_batch_length(args.remaining())?;
    (0..args.remaining().max(1)).map(|_| args.token("a receipt")).collect()
}

/// The rest of a `Q.PUT`: its message, and how long it waits for room.
#[inline]
pub(super) fn one_message<'a>(args: &mut Args<'a>) -> Outcome<(Message<'a>, Duration)> {
    let (mut message, mut wait) = (Message::new(args.bytes()?), Duration::ZERO);
    while let Some(option) = args.keyword() {
        match &*option {
            b"BLOCK" => wait = args.wait()?,
            option => message = with_option(message, option, args)?,
        }
    }
    Ok((message, wait))
}

/// The rest of a `Q.PUTMANY`.
pub(super) fn many_messages<'a>(args: &mut Args<'a>) -> Outcome<(Vec<Message<'a>>, Duration)> {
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
    Ok((messages, wait))
}

fn with_option<'a>(
    message: Message<'a>,
    option: &[u8],
    args: &mut Args<'a>,
) -> Outcome<Message<'a>> {
    Ok(match option {
        b"PRIORITY" => {
            let priority: u64 = args.number("PRIORITY")?;
            let too_high =
                |_| Refusal::invalid(format!("priority {priority} is not allowed; use 0 to 9"));
            message.priority(priority.try_into().map_err(too_high)?)
        }
        b"DELAY" => message.delay(args.millis("DELAY")?),
        b"TTL" => message.ttl(args.millis("TTL")?),
        b"GROUP" => message.group(args.text("a group")?),
        b"DEDUPE" => message.dedupe_key(args.text("a dedupe key")?),
        b"HEADER" => message.header(args.text("a header name")?, args.bytes()?),
        _ => return args.unknown(),
    })
}
