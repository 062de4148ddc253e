//! A server's queues as operators use them.

use std::collections::BTreeMap;
use std::ops::Deref;

use leaseq::{Enqueued, ErrorKind, MessageId, Page, Peeked, Result, StoredMessage};

use super::call::Effect;
use super::handle::Client;
use super::request::Request;
use super::rows;
use super::store::MAX_COUNT;
use crate::operator::Action;
use crate::resp::Value;

impl Client {
    /// The names of the queues, sorted.
    pub fn queues(&self) -> Result<Vec<String>> {
        self.pool.call(&Request::new("Q.LIST"), Effect::Reads, rows::names)
    }

    /// Lists ready, delayed and leased messages in id order, and leases none.
    pub fn peek(&self, queue: &str, page: Page) -> Result<Vec<Peeked>> {
        self.listing("Q.PEEK", queue, page, rows::peeked)
    }

    /// Stops a queue's deliveries until [`resume`](Self::resume).
    pub fn pause(&self, queue: &str) -> Result<()> {
        self.pool.call(&Request::on("Q.PAUSE", queue), Effect::Changes, rows::ok)
    }

    /// Ends a pause.
    pub fn resume(&self, queue: &str) -> Result<()> {
        self.pool.call(&Request::on("Q.RESUME", queue), Effect::Changes, rows::ok)
    }

    /// Removes a ready, delayed or dead message. False if the message is leased or gone.
    pub fn discard(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.pool.call(&Request::on("Q.DISCARD", queue).shown(id), Effect::Changes, rows::flag)
    }

    /// As [`Queue::move_to`](leaseq::Queue::move_to).
    pub fn move_to(&self, queue: &str, target: &str, ids: &[MessageId]) -> Result<usize> {
        self.on_ids(Request::on("Q.MOVE", queue).with(target), ids).map(|count| count as usize)
    }

    /// As [`Queue::edit`](leaseq::Queue::edit).
    pub fn edit(&self, queue: &str, id: MessageId, payload: &[u8]) -> Result<Option<Enqueued>> {
        let request = Request::on("Q.EDIT", queue).shown(id).with(payload);
        self.pool.call(&request, Effect::Changes, |reply| rows::optional(reply, rows::enqueued))
    }

    /// For the `leaseq` binary: as [`Action::apply`].
    #[doc(hidden)]
    pub fn apply(&self, action: Action, queue: &str, ids: &[MessageId]) -> Result<u64> {
        let verb = match action {
            Action::Redrive => "Q.REDRIVE",
            Action::Discard => "Q.DISCARD",
            Action::Cancel => "Q.CANCEL",
        };
        self.on_ids(Request::on(verb, queue), ids)
    }

    fn on_ids(&self, request: Request, ids: &[MessageId]) -> Result<u64> {
        if ids.is_empty() {
            return Ok(0);
        }
        self.pool.call(&ids.iter().fold(request, Request::shown), Effect::Changes, Value::as_u64)
    }

    /// Removes a queue, and returns how many messages went with it.
    pub fn drop_queue(&self, queue: &str) -> Result<u64> {
        self.pool.call(&Request::on("Q.DROP", queue), Effect::Changes, Value::as_u64)
    }

    /// Returns once everything that the server has confirmed so far would survive power loss.
    pub fn sync(&self) -> Result<()> {
        // `Changes`, so that it is not repeated. If the server lost power meanwhile, a repeat would
        // succeed after the restart, and vouch for changes that are gone. An owner shares our power.
        let effect = if self.pool.is_shared() { Effect::Reads } else { Effect::Changes };
        self.pool.call(&Request::new("SAVE"), effect, rows::ok)
    }

    /// What the server tells of itself: the names and values of `INFO`, such as `memory_bytes`.
    pub fn info(&self) -> Result<BTreeMap<String, String>> {
        self.pool.call(&Request::new("INFO"), Effect::Reads, |reply| {
            let fields = reply.as_str()?.lines().filter_map(|line| line.split_once(':'));
            Some(fields.map(|(name, value)| (name.into(), value.into())).collect())
        })
    }

    /// A page of any length, in as many requests as it takes.
    pub(super) fn listing<T: Deref<Target = StoredMessage>>(
        &self,
        verb: &'static str,
        queue: &str,
        page: Page,
        row: fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let (page, mut listed) = (page.parts(), Vec::<T>::new());
        let mut most = MAX_COUNT;
        loop {
            let count = (page.count - listed.len()).min(most);
            let request = Request::on(verb, queue)
                .option("COUNT", Some(count))
                .option("AFTER", listed.last().map(|last| last.id()).or(page.after));
            let part = match self.pool.call(&request, Effect::Reads, |it| rows::list(it, row)) {
                // The server limits a page in bytes.
                Err(error) if error.kind() == ErrorKind::TooLarge && count > 1 => {
                    most = count.div_ceil(4);
                    continue;
                }
                part => part?,
            };
            let is_last = part.len() < count;
            listed.extend(part);
            if is_last || listed.len() >= page.count {
                return Ok(listed);
            }
        }
    }
}
