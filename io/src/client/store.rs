//! The client as a queue store.

use std::slice;
use std::time::{Duration, Instant};

use leaseq::internal::{ALL_FEATURES, BATCH_OPERATIONS, check_batch_length, span_ms};
use leaseq::{
    DeadLetter, Enqueued, Error, ErrorKind, Lease, Message, MessageId, Nack, Page, Peeked,
    QueueFeatures, QueueSet, QueueSpec, QueueStats, QueueStore, Receipt, Receive, Result, Schedule,
    Scheduled, Setting,
};

use super::call::Effect;
use super::handle::Client;
use super::request::Request;
use super::rows;
use crate::resp::{REPLY_BYTES, Value};

/// The most entries in one batch, and in one reply's listing.
pub(super) const MAX_COUNT: usize = BATCH_OPERATIONS;
/// A longer wait is made of several, so that a server which has vanished is noticed.
const LONGEST_BLOCK: Duration = Duration::from_secs(30);

impl QueueStore for Client {
    fn features(&self) -> QueueFeatures {
        self.pool.features.get().copied().unwrap_or(ALL_FEATURES)
    }

    fn declare(&self, spec: QueueSpec) -> Result<()> {
        spec.check()?;
        self.pool.call(&Request::declare(&spec), Effect::Changes, rows::ok)
    }

    fn spec(&self, queue: &str) -> Result<Option<QueueSpec>> {
        self.pool.call(&Request::on("Q.SETTINGS", queue), Effect::Reads, rows::spec).map(Some)
    }

    fn alter(&self, queue: &str, settings: &[Setting]) -> Result<()> {
        check_batch_length(settings.len())?;
        let request = &settings.iter().try_fold(Request::on("Q.ALTER", queue), Request::setting)?;
        self.pool.call(request, Effect::Changes, rows::ok)
    }

    fn enqueue(&self, queue: &str, message: Message<'_>) -> Result<Enqueued> {
        let effect = check_put(queue, slice::from_ref(&message))?;
        self.pool.call(&Request::on("Q.PUT", queue).message(&message), effect, rows::enqueued)
    }

    fn enqueue_batch(&self, queue: &str, messages: &[Message<'_>]) -> Result<Vec<Enqueued>> {
        let effect = check_put(queue, messages)?;
        let put = Request::on("Q.PUTMANY", queue);
        let put = messages.iter().fold(put, |put, message| put.with("MESSAGE").message(message));
        self.pool.call(&put, effect, |reply| {
            rows::list(reply, rows::enqueued).filter(|answers| answers.len() == messages.len())
        })
    }

    fn receive(&self, queue: &str, request: Receive) -> Result<Vec<Lease>> {
        self.get(|| Request::on("Q.GET", queue), &request, rows::lease)
    }

    fn receive_any<'s>(
        &self,
        set: &'s QueueSet,
        request: Receive,
    ) -> Result<Vec<(&'s str, Lease)>> {
        let start = || {
            let names = set
                .queues()
                .fold(Request::new("Q.GETANY").shown(set.queues().len()), |it, (name, _)| {
                    it.with(name)
                });
            set.queues().fold(names.with("WEIGHTS"), |it, (_, weight)| it.shown(weight))
        };
        self.get(start, &request, |row| rows::lease_of(set, row))
    }

    fn ack_batch(&self, queue: &str, receipts: &[Receipt]) -> Result<usize> {
        if receipts.is_empty() {
            // `Q.ACK` needs a receipt. An empty batch must still fail for an undeclared queue, as it
            // does on the engine, so ask for the queue's settings.
            return self.spec(queue).map(|_| 0);
        }
        check_batch_length(receipts.len())?;
        let ack = receipts.iter().fold(Request::on("Q.ACK", queue), Request::shown);
        self.pool.call(&ack, Effect::Settles(receipts.len()), rows::count)
    }

    fn ack_each(&self, queue: &str, receipts: &[Receipt]) -> Result<Vec<bool>> {
        if receipts.is_empty() {
            return self.ack_batch(queue, receipts).map(|_| Vec::new());
        }
        check_batch_length(receipts.len())?;
        let ack = receipts.iter().fold(Request::on("Q.ACKEACH", queue), Request::shown);
        self.pool.call(&ack, Effect::Changes, |reply| {
            rows::list(reply, rows::flag).filter(|answers| answers.len() == receipts.len())
        })
    }

    fn nack(&self, queue: &str, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        let request = Request::on("Q.NACK", queue).shown(receipt);
        let request = match nack {
            Nack::After(delay) => request.with("AFTER").shown(span_ms(delay)),
            Nack::Retry(delay, error) => {
                let request = request.with("AFTER").shown(span_ms(delay)).with("ERROR").with(error);
                return match self.pool.call(&request, Effect::Settles(1), rows::flag) {
                    // An older server keeps no errors, and its workers must still be able to retry.
                    Err(error) if error.kind() == ErrorKind::Invalid => {
                        self.nack(queue, receipt, Nack::After(delay))
                    }
                    answer => answer,
                };
            }
            Nack::DeadLetter(reason) => request.with("DEAD").with(reason),
            _ => return Err(Error::new(ErrorKind::Unsupported, "the wire has no such nack")),
        };
        self.pool.call(&request, Effect::Settles(1), rows::flag)
    }

    fn release(&self, queue: &str, receipt: Receipt) -> Result<bool> {
        self.pool.call(
            &Request::on("Q.RELEASE", queue).shown(receipt),
            Effect::Settles(1),
            rows::flag,
        )
    }

    fn release_after(&self, queue: &str, receipt: Receipt, delay: Duration) -> Result<bool> {
        let request =
            Request::on("Q.RELEASE", queue).shown(receipt).with("AFTER").shown(span_ms(delay));
        self.pool.call(&request, Effect::Settles(1), rows::flag)
    }

    fn extend(&self, queue: &str, receipt: Receipt, visibility: Duration) -> Result<bool> {
        let request = Request::on("Q.EXTEND", queue).shown(receipt).shown(span_ms(visibility));
        self.pool.call(&request, Effect::Settles(1), rows::flag)
    }

    fn stats(&self, queue: &str) -> Result<QueueStats> {
        self.pool.call(&Request::on("Q.STATS", queue), Effect::Reads, rows::stats)
    }

    fn find(&self, queue: &str, id: MessageId) -> Result<Option<Peeked>> {
        self.pool.call(&Request::on("Q.FIND", queue).shown(id), Effect::Reads, |reply| {
            rows::optional(reply, rows::peeked)
        })
    }

    fn cancel(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.pool.call(&Request::on("Q.CANCEL", queue).shown(id), Effect::Changes, rows::flag)
    }

    fn queue_names(&self) -> Result<Vec<String>> {
        self.queues()
    }

    fn peek(&self, queue: &str, page: Page) -> Result<Vec<Peeked>> {
        Client::peek(self, queue, page)
    }

    fn discard(&self, queue: &str, id: MessageId) -> Result<bool> {
        Client::discard(self, queue, id)
    }

    fn pause(&self, queue: &str) -> Result<()> {
        Client::pause(self, queue)
    }

    fn resume(&self, queue: &str) -> Result<()> {
        Client::resume(self, queue)
    }

    fn dead_letters(&self, queue: &str, page: Page) -> Result<Vec<DeadLetter>> {
        self.listing("Q.DEAD", queue, page, rows::dead_letter)
    }

    fn redrive(&self, queue: &str, id: MessageId) -> Result<bool> {
        self.pool.call(&Request::on("Q.REDRIVE", queue).shown(id), Effect::Changes, rows::flag)
    }

    fn redrive_all(&self, queue: &str) -> Result<u64> {
        self.pool.call(&Request::on("Q.REDRIVE", queue).with("ALL"), Effect::Changes, Value::as_u64)
    }

    fn purge(&self, queue: &str) -> Result<u64> {
        self.pool.call(&Request::on("Q.PURGE", queue), Effect::Changes, Value::as_u64)
    }

    fn schedule(&self, schedule: Schedule) -> Result<()> {
        // The server alone knows which zones it has.
        ALL_FEATURES.check_batch(slice::from_ref(&schedule.parts().message), usize::MAX)?;
        self.pool.call(&Request::schedule(&schedule), Effect::Changes, rows::ok)
    }

    fn unschedule(&self, name: &str) -> Result<bool> {
        self.pool.call(&Request::on("Q.UNSCHEDULE", name), Effect::Changes, rows::flag)
    }

    fn schedules(&self) -> Result<Vec<Scheduled>> {
        self.pool.call(&Request::new("Q.SCHEDULES"), Effect::Reads, |reply| {
            rows::list(reply, rows::scheduled)
        })
    }

    fn identity(&self) -> Result<Option<u64>> {
        self.pool.call(&Request::new("INFO"), Effect::Reads, rows::directory_id)
    }
}

impl Client {
    /// A receive. `start` makes its request up to the options.
    fn get<T>(
        &self,
        start: impl Fn() -> Request,
        request: &Receive,
        row: impl Fn(&Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        request.check()?;
        let (parts, began) = (request.parts(), Instant::now());
        let (mut wait, mut wait_limit) = (parts.wait, self.pool.wait_limit());
        loop {
            let block = wait.min(LONGEST_BLOCK);
            let get = start()
                .option("COUNT", Some(parts.count))
                // A server ends every reply at `REPLY_BYTES`, so no greater bound need be sent.
                .option("MAXBYTES", parts.max_bytes.filter(|&bytes| bytes < REPLY_BYTES))
                .option("VISIBILITY", parts.visibility.map(span_ms))
                .option("CONSUMER", parts.consumer)
                .option("BLOCK", Some(span_ms(block)))
                .with("FULL");
            match self.pool.call(&get, Effect::Waits(block), |it| rows::list(it, &row)) {
                // A server that shuts down ends the wait with nothing leased, and may be back soon.
                Err(closed) if closed.kind() == ErrorKind::Closed => {
                    self.pool.check_open()?;
                    if !wait_limit.pause() {
                        return Err(self.pool.shutting_down(&get, &closed));
                    }
                }
                // What a killed owner has leased to nobody comes back when that lease lapses.
                Err(lost)
                    if self.pool.is_shared()
                        && lost.is_retryable()
                        && lost.is_outcome_unknown()
                        && wait_limit.pause() => {}
                Ok(leases) if leases.is_empty() && began.elapsed() < parts.wait => {
                    wait_limit = self.pool.wait_limit();
                }
                outcome => return outcome,
            }
            wait = parts.wait.saturating_sub(began.elapsed());
        }
    }
}

/// Checks all but the size of a payload, whose limit is the server's own.
fn check_put<'a>(queue: &'a str, messages: &[Message<'_>]) -> Result<Effect<'a>> {
    ALL_FEATURES.check_batch(messages, usize::MAX)?;
    // The repeat of one that replaces would be stored again, and could replace a newer one.
    let are_repeatable =
        messages.iter().map(Message::parts).all(|it| it.dedupe_key.is_some() && !it.replaces);
    Ok(if are_repeatable { Effect::PutsKeyed(queue) } else { Effect::Changes })
}
