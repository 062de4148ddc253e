//! `MULTI`, `EXEC` and `DISCARD`: one engine transaction.

use leaseq::internal::check_batch_length;
use leaseq::{Message, StreamPosition, Transaction};

use super::args::Args;
use super::messages::{self, Shape};
use super::refusal::{Outcome, Refusal};
use super::streams::Append;
use super::verb::{StreamVerb, Verb};
use super::{Session, inbox};
use crate::resp::Encoder;

pub(super) struct Multi {
    /// `None` once a command has been refused.
    transaction: Option<Transaction<'static>>,
    /// What each command will be answered with.
    answers: Vec<Answer>,
    operations: usize,
    request_bytes: usize,
}

enum Answer {
    Stored(usize, Shape),
    Appended(usize, fn(&mut Encoder, StreamPosition)),
    Count(usize),
    Ok,
}

impl Multi {
    pub(super) fn abort(&mut self) {
        (self.transaction, self.answers) = (None, Vec::new());
    }

    fn add(
        &mut self,
        operations: usize,
        answer: Answer,
        add: impl FnOnce(&mut Transaction<'static>),
    ) -> Outcome {
        self.operations += operations.max(1);
        check_batch_length(self.operations)?;
        if let Some(transaction) = &mut self.transaction {
            add(transaction);
            self.answers.push(answer);
        }
        Ok(())
    }
}

impl Session {
    pub(super) fn begin_multi(&mut self, args: Args<'_>) -> Outcome {
        args.end()?;
        let transaction = Some(self.service.engine.transaction());
        let multi = Multi { transaction, answers: Vec::new(), operations: 0, request_bytes: 0 };
        self.multi = Some(Box::new(multi));
        self.ok()
    }

    pub(super) fn discard_multi(&mut self, args: Args<'_>) -> Outcome {
        args.end()?;
        self.multi.take().ok_or_else(|| Refusal::misuse("DISCARD without MULTI"))?;
        self.ok()
    }

    pub(super) fn add_to_multi(&mut self, args: Args<'_>) -> Outcome {
        let Some(mut multi) = self.multi.take() else { return Ok(()) };
        let outcome = self.add_command(&mut multi, args);
        self.multi = Some(multi);
        outcome.map(|()| _ = self.replies.out.status("QUEUED"))
    }

    pub(super) async fn exec(&mut self, args: Args<'_>) -> Outcome {
        let multi = self.multi.take().ok_or_else(|| Refusal::misuse("EXEC without MULTI"))?;
        args.end()?;
        let aborted = || Refusal::new("EXECABORT", "a command was refused, so nothing was changed");
        let committed = self.pipeline.commit(multi.transaction.ok_or_else(aborted)?).await?;
        let (mut enqueued, mut appended) = (&committed.enqueued[..], committed.appended.iter());
        self.has_unseen_puts = true;
        self.replies.out.array(multi.answers.len());
        for answer in multi.answers {
            match answer {
                Answer::Count(count) => _ = self.replies.out.integer(count as u64),
                Answer::Ok => self.ok()?,
                Answer::Appended(count, row) => {
                    row(
                        &mut self.replies.out,
                        appended.nth(count - 1).copied().unwrap_or_default(),
                    );
                }
                Answer::Stored(count, shape) => {
                    self.stored(enqueued.split_off(..count).unwrap_or_default(), shape);
                }
            }
        }
        Ok(())
    }

    fn add_command(&self, multi: &mut Multi, mut args: Args<'_>) -> Outcome {
        multi.request_bytes = multi.request_bytes.saturating_add(args.request_bytes());
        let (bytes, limit) = (multi.request_bytes, self.service.options.max_request_bytes);
        if bytes > limit {
            let text = format!("a transaction of {bytes} bytes is past the limit of {limit}");
            return Err(Refusal::too_large(text));
        }
        match args.verb() {
            Verb::Put | Verb::PutMany => self.add_puts(multi, args),
            Verb::Ack => {
                let (queue, receipts) = (self.queue(&mut args)?, messages::receipts(&mut args)?);
                multi.add(receipts.len(), Answer::Count(receipts.len()), |transaction| {
                    receipts.iter().for_each(|&receipt| _ = transaction.ack(&queue, receipt));
                })
            }
            Verb::Append | Verb::AppendMany => {
                let (stream, Append { payloads, row }) =
                    (self.stream(&mut args)?, Append::read(args)?);
                multi.add(payloads.len(), Answer::Appended(payloads.len(), row), |transaction| {
                    payloads.iter().for_each(|it| _ = transaction.append(&stream, it.to_vec()));
                })
            }
            Verb::Stream(StreamVerb::Commit) => {
                let (stream, name, position) = self.named_position(args)?;
                multi.add(1, Answer::Ok, |it| _ = it.commit_position(&stream, name, position))
            }
            Verb::Claim => {
                let [consumer, source, id] = inbox::claim(args)?;
                multi.add(1, Answer::Count(1), |it| _ = it.claim(consumer, source, id))
            }
            _ => Err(Refusal::misuse(format!(
                "{} cannot be part of a transaction; send it in a pipeline without MULTI",
                args.name()
            ))),
        }
    }

    fn add_puts(&self, multi: &mut Multi, mut args: Args<'_>) -> Outcome {
        let queue = self.queue(&mut args)?;
        let ((messages, wait), shape) = match args.verb() {
            Verb::Put => {
                let (message, wait) = messages::one_message(&mut args)?;
                ((vec![message], wait), Shape::One)
            }
            _ => (messages::many_messages(&mut args)?, Shape::Many),
        };
        if !wait.is_zero() {
            return Err(Refusal::invalid("a transaction cannot wait for room; leave out BLOCK"));
        }
        multi.add(messages.len(), Answer::Stored(messages.len(), shape), |transaction| {
            for message in messages.into_iter().map(Message::into_owned) {
                transaction.enqueue(&queue, message);
            }
        })
    }
}
