//! Transactions and inbox claims on a server.

use std::slice;
use std::time::Duration;

use leaseq::internal::{ALL_FEATURES, age_ms, check_batch_length};
use leaseq::{Committed, Message, NewEvent, Receipt, Result, StreamPosition};

use super::call::Effect;
use super::handle::Client;
use super::request::Request;
use super::rows;
use crate::resp::Value;

/// One part of a transaction. The first text names its queue or stream.
pub(crate) enum Operation<'a> {
    Ack(String, Receipt),
    Enqueue(String, Message<'a>),
    Append(String, NewEvent<Vec<u8>>),
    CommitPosition(String, String, StreamPosition),
    /// A consumer, a source and an id.
    Claim([String; 3]),
}

impl Client {
    /// As [`Engine::is_claimed`](leaseq::Engine::is_claimed).
    pub fn is_claimed(&self, consumer: &str, source: &str, id: &str) -> Result<bool> {
        let request = Request::new("I.CLAIMED").with(consumer).with(source).with(id);
        self.pool.call(&request, Effect::Reads, rows::flag)
    }

    /// As [`Engine::prune_claims`](leaseq::Engine::prune_claims).
    pub fn prune_claims(&self, age: Duration) -> Result<u64> {
        self.pool.call(&Request::new("I.PRUNE").shown(age_ms(age)?), Effect::Changes, Value::as_u64)
    }

    pub(crate) fn commit(&self, operations: &[Operation<'_>]) -> Result<Committed> {
        check_batch_length(operations.len())?;
        let requests = operations.iter().map(Operation::request).collect::<Result<_>>()?;
        self.pool.call(&Request::transaction(requests), Effect::Changes, |reply| {
            let replies = reply.as_list().filter(|all| all.len() == operations.len())?;
            let mut committed = Committed::default();
            for (operation, reply) in operations.iter().zip(replies) {
                match operation {
                    Operation::Enqueue(..) => committed.enqueued.push(rows::enqueued(reply)?),
                    Operation::Append(..) => committed.appended.push(rows::position(reply)?),
                    _ => {}
                }
            }
            Some(committed)
        })
    }
}

impl Operation<'_> {
    fn request(&self) -> Result<Request> {
        Ok(match self {
            Self::Ack(queue, receipt) => Request::on("Q.ACK", queue).shown(receipt),
            Self::Enqueue(queue, message) => {
                ALL_FEATURES.check_batch(slice::from_ref(message), usize::MAX)?;
                Request::on("Q.PUT", queue).message(message)
            }
            Self::Append(stream, event) => {
                Request::on("S.APPEND", stream).event(event)?.with("FULL")
            }
            Self::CommitPosition(stream, name, position) => {
                Request::on("S.COMMIT", stream).with(name).shown(position)
            }
            Self::Claim(parts) => parts.iter().fold(Request::new("I.CLAIM"), Request::with),
        })
    }
}
