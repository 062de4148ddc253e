//! Calls that are collected, and then committed as one engine transaction. Over a store that can only be a batch of puts.

use std::rc::Rc;
use std::time::Duration;

use leaseq::internal::check_batch_length;
use leaseq::{Error, ErrorKind, Message, Receipt, Transaction};

use super::call::{Call, Detail, MessageCall};
use super::changes::Changes;
use super::reply::{Outcome, Refusal, Reply};
use super::shared::Broker;
use crate::served::ServedQueue;
use crate::server::memory::{Account, Hold};

/// The most that an argument of a request takes in a transaction, beside its own bytes.
const ARGUMENT_BYTES: usize = 192;

pub(crate) struct OpenTransaction {
    /// `None` once it is aborted. Later calls are still checked, and then dropped.
    work: Option<Work>,
    replies: Vec<Expected>,
    operations: usize,
    request_bytes: usize,
    hold: Option<Hold>,
}

enum Work {
    Transaction(Transaction<'static>),
    Puts(Option<ServedQueue>, Vec<Message<'static>>),
}

/// What a call is answered with once the commit has given ids and positions.
enum Expected {
    Stored,
    /// This many messages.
    StoredMany(usize),
    /// The position of the last of this many events.
    Appended(usize, Detail),
    Count(usize),
    Done,
}

impl OpenTransaction {
    pub(crate) fn new(broker: &Broker, account: &Rc<Account>) -> Box<Self> {
        let transaction =
            broker.served().engine().map(|engine| Work::Transaction(engine.transaction()));
        let (work, hold) =
            (transaction.or(Some(Work::Puts(None, Vec::new()))), Some(Hold::new(account)));
        Box::new(Self { work, replies: Vec::new(), operations: 0, request_bytes: 0, hold })
    }

    /// Makes the commit fail, and frees what was collected.
    pub(crate) fn abort(&mut self) {
        (self.work, self.replies, self.hold) = (None, Vec::new(), None);
    }

    /// Counts a request of `bytes`, and fails if all of them together are past `limit`, or if the memory
    /// budget has no room for it.
    pub(crate) fn count_request(
        &mut self,
        bytes: usize,
        arguments: usize,
        limit: usize,
    ) -> Outcome {
        let total = self.request_bytes.saturating_add(bytes);
        if total > limit {
            self.request_bytes = total;
            let text = format!("a transaction of {total} bytes is past the limit of {limit}");
            return Err(Error::new(ErrorKind::TooLarge, text).into());
        }
        self.hold.iter().try_for_each(|hold| hold.take(bytes + arguments * ARGUMENT_BYTES))?;
        self.request_bytes = total;
        Ok(())
    }

    /// Adds an inbox claim, which no call can make outside a transaction.
    pub(crate) fn claim(&mut self, [consumer, source, id]: [&str; 3]) -> Outcome {
        self.push(1, Expected::Count(1), |it| _ = it.claim(consumer, source, id))
    }

    pub(super) fn add(&mut self, call: Call<'_>) -> Outcome {
        match call {
            Call::Message(queue, MessageCall::Put(message, Duration::ZERO)) => {
                self.put(&queue, vec![message], Expected::Stored)
            }
            Call::Message(queue, MessageCall::PutMany(messages, Duration::ZERO)) => {
                let reply = Expected::StoredMany(messages.len());
                self.put(&queue, messages, reply)
            }
            Call::Message(_, MessageCall::Put(..) | MessageCall::PutMany(..)) => {
                let text = "a transaction cannot wait for room; leave out BLOCK";
                Err(Error::new(ErrorKind::Invalid, text).into())
            }
            Call::Message(queue, MessageCall::Ack(receipt)) => self.ack(&queue, &[receipt]),
            Call::Message(queue, MessageCall::AckMany(receipts)) => self.ack(&queue, &receipts),
            Call::Append(stream, events, detail) => {
                self.push(events.len(), Expected::Appended(events.len(), detail), |it| {
                    events.into_iter().for_each(|event| _ = it.append(&stream, event.into_owned()));
                })
            }
            Call::CommitPosition(stream, name, position) => {
                self.push(1, Expected::Done, |it| _ = it.commit_position(&stream, name, position))
            }
            _ => Err(Error::new(ErrorKind::Unsupported, "a transaction has no such call").into()),
        }
    }

    pub(super) async fn commit(self: Box<Self>, changes: &mut Changes) -> Outcome<Reply> {
        let (enqueued, appended) = match self.work.ok_or(Refusal::TransactionAborted)? {
            Work::Transaction(transaction) => {
                changes.commit(transaction).await.map(|it| (it.enqueued, it.appended))?
            }
            Work::Puts(Some(queue), messages) => {
                (changes.put_batch(&queue, &messages).await?, Vec::new())
            }
            Work::Puts(None, _) => Default::default(),
        };
        let (mut ids, mut ends) = (enqueued.into_iter(), appended.into_iter());
        let replies = self.replies.into_iter().map(|expected| match expected {
            Expected::Stored => ids.next().map_or(Reply::Nothing, Reply::Stored),
            Expected::StoredMany(count) => Reply::StoredMany(ids.by_ref().take(count).collect()),
            Expected::Appended(count, detail) => {
                Reply::Position(ends.nth(count - 1).unwrap_or_default(), detail)
            }
            Expected::Count(count) => Reply::Count(count as u64),
            Expected::Done => Reply::Done,
        });
        Ok(Reply::Committed(replies.collect()))
    }

    fn put(&mut self, queue: &ServedQueue, messages: Vec<Message<'_>>, reply: Expected) -> Outcome {
        self.count(messages.len())?;
        let messages = messages.into_iter().map(Message::into_owned);
        match (&mut self.work, queue) {
            (Some(Work::Transaction(it)), ServedQueue::Engine(queue)) => {
                messages.for_each(|message| _ = it.enqueue(queue, message))
            }
            (Some(Work::Puts(first, batch)), _)
                if first.as_ref().is_none_or(|first| first.name() == queue.name()) =>
            {
                *first = Some(queue.clone());
                batch.extend(messages);
            }
            (Some(_), _) => return Err(only_puts()),
            (None, _) => return Ok(()),
        }
        self.replies.push(reply);
        Ok(())
    }

    fn ack(&mut self, queue: &ServedQueue, receipts: &[Receipt]) -> Outcome {
        let ServedQueue::Engine(queue) = queue else { return Err(only_puts()) };
        self.push(receipts.len(), Expected::Count(receipts.len()), |it| {
            receipts.iter().for_each(|&receipt| _ = it.ack(queue, receipt));
        })
    }

    fn push(
        &mut self,
        operations: usize,
        reply: Expected,
        add: impl FnOnce(&mut Transaction<'static>),
    ) -> Outcome {
        self.count(operations)?;
        match &mut self.work {
            Some(Work::Transaction(transaction)) => add(transaction),
            Some(Work::Puts(..)) => return Err(only_puts()),
            None => return Ok(()),
        }
        self.replies.push(reply);
        Ok(())
    }

    fn count(&mut self, operations: usize) -> Outcome {
        // An empty batch counts as one, or `replies` could grow without bound.
        self.operations += operations.max(1);
        Ok(check_batch_length(self.operations)?)
    }
}

fn only_puts() -> Refusal {
    let text = "this server is over a database, where a transaction can only put messages into one queue; \
                send the rest in a pipeline without MULTI";
    Error::new(ErrorKind::Unsupported, text).into()
}
