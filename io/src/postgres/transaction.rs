//! Enqueues in the application's own transaction.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};

use leaseq::document::DocumentStore;
use leaseq::{DocumentQueue, Enqueued, Error, ErrorKind, Message, Result};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::documents::Documents;
use super::failure::Failure;
use super::query::Query;
use super::store::PostgresStore;

/// Stores messages if and when `transaction` commits. Its `search_path` must lead to the tables of
/// `queues`.
///
/// Others go on sending and receiving while the transaction is open. Only an enqueue with one of the
/// same dedupe keys has to wait for its end, and this call blocks likewise.
///
/// It moves `lastval()`, and raises `synchronous_commit` to `on` for this transaction if it is weaker.
///
/// # Errors
/// Those of [`enqueue_batch`](leaseq::QueueStore::enqueue_batch), with none of the messages stored.
/// [`Unavailable`](ErrorKind::Unavailable) after a lost connection, a deadlock, a timeout or a
/// serialization failure; roll the transaction back and begin again.
pub fn enqueue(
    queues: &DocumentQueue<PostgresStore>,
    transaction: &mut postgres::Transaction<'_>,
    queue: &str,
    messages: &[Message<'_>],
) -> Result<Vec<Enqueued>> {
    let transaction = RefCell::new(transaction);
    let run = |query: Query| {
        transaction.borrow_mut().query_typed(query.sql, &query.parameters()).map_err(explain)
    };
    queues.enqueue_within(&view(run), queues.store(), queue, messages)
}

/// The async twin of [`enqueue`]. If it is dropped, roll the transaction back.
pub async fn enqueue_async(
    queues: &Arc<DocumentQueue<PostgresStore>>,
    transaction: &tokio_postgres::Transaction<'_>,
    queue: &str,
    messages: &[Message<'_>],
) -> Result<Vec<Enqueued>> {
    let (queues, queue) = (Arc::clone(queues), queue.to_owned());
    let messages: Vec<_> = messages.iter().cloned().map(Message::into_owned).collect();
    // The queue's logic blocks, so it runs on a pool's thread and sends its statements here.
    let (ask, mut asked) = tokio::sync::mpsc::unbounded_channel();
    let (answer, answered) = mpsc::channel();
    let enqueued = leaseq::internal::unblock(move || {
        let run = |query: Query| {
            let rows = ask.send(query).ok().and_then(|()| answered.recv().ok());
            rows.unwrap_or_else(|| Err(Error::new(ErrorKind::Closed, "the enqueue was dropped")))
        };
        queues.enqueue_within(&view(run), queues.store(), &queue, &messages)
    });
    while let Some(query) = asked.recv().await {
        let rows = transaction.query_typed(query.sql, &query.parameters()).await;
        answer.send(rows.map_err(explain)).ok();
    }
    enqueued.await
}

/// The store as a transaction sees it. A "duplicate" must not rest on a key that has been freed since the transaction's snapshot.
fn view(run: impl Fn(Query) -> Result<Vec<Row>>) -> impl DocumentStore {
    let run = move |query: Query| {
        let is_get = query.is_get();
        let rows = run(query)?;
        if is_get && !rows.is_empty() {
            Query::check_current(&rows)?.into_iter().try_for_each(|it| run(it).map(drop))?;
        }
        Ok(rows)
    };
    Documents { run, timeout: None, clutter: None }
}

fn explain(error: tokio_postgres::Error) -> Error {
    const ACTION: &str = "enqueue in this PostgreSQL transaction";
    // The application chose that, so its next transaction would be the same.
    if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
        let why = "it is read-only; begin one that may write, on the primary";
        return Error::new(ErrorKind::Invalid, format!("cannot {ACTION}: {why}"));
    }
    Failure::Driver(error).explain(ACTION)
}
