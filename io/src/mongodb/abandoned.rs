//! Ending the transactions of leaseq processes that have died.
//!
//! A transaction outlives its connection, by a minute at the server's default settings, and holds its
//! documents meanwhile. One of them may be the front of a queue. So a call that is held up looks for
//! transactions that have stood idle, and aborts them. That is always safe: an owner that was only
//! slow finds that nothing was written, and tries again.

use std::time::{Duration, Instant};

use futures_lite::future;
use leaseq::internal::Mutex;
use mongodb::Client;
use mongodb::bson::{Bson, doc};

use super::error::DriverResult;

/// The driver adds it to its own name, which is how our sessions are told from the application's.
pub(super) const DRIVER_NAME: &str = "leaseq";
/// A live owner sends its next command at once.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const REAP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct IdleTransactionReaper {
    client: Client,
    last_run: Mutex<Option<Instant>>,
    /// The transactions that were idle at the last look, and since when each has been seen just so. The server tells only
    /// the sum of a transaction's idle times, which a live one on a slow link runs up too.
    idle: Mutex<Vec<(Bson, Instant)>>,
}

impl IdleTransactionReaper {
    pub(super) fn new(client: Client) -> Self {
        Self { client, last_run: Mutex::new(None), idle: Mutex::default() }
    }

    /// Reaps while `work` lasts. Outside a transaction, the server makes a write wait for documents
    /// that are held.
    pub(super) async fn reap_during<T>(&self, work: impl Future<Output = T>) -> T {
        let reaping = async {
            loop {
                tokio::time::sleep(REAP_INTERVAL).await;
                Box::pin(self.reap()).await;
            }
        };
        future::or(work, reaping).await
    }

    /// Does nothing if it has just been done. A failure only leaves the work to the server.
    pub(super) async fn reap(&self) {
        {
            let mut last_run = self.last_run.lock();
            if last_run.is_some_and(|last| last.elapsed() < REAP_INTERVAL) {
                return;
            }
            *last_run = Some(Instant::now());
        }
        if let Err(error) = self.abort_idle().await {
            tracing::debug!("cannot look for abandoned MongoDB transactions: {}", error.kind);
        }
    }

    /// A user needs no privilege to see and to end their own sessions.
    async fn abort_idle(&self) -> DriverResult<()> {
        let idle = doc! {
            "type": "idleSession",
            "clientMetadata.driver.name": { "$regex": format!(r"\|{DRIVER_NAME}$") },
            "transaction": { "$exists": true },
        };
        let stages = [
            doc! { "$currentOp": { "allUsers": false, "idleSessions": true } },
            doc! { "$match": idle },
            doc! { "$project": { "id": "$lsid.id", "progress": ["$lsid.id", "$transaction.parameters.txnNumber", "$transaction.timeActiveMicros"] } },
        ];
        let admin = self.client.database("admin");
        let command = doc! { "aggregate": 1, "pipeline": &stages[..], "cursor": {} };
        let mut cursor = admin.run_cursor_command(command).await?;
        let (mut sessions, mut idle, before) = (Vec::new(), Vec::new(), self.idle.lock().clone());
        while cursor.advance().await? {
            let mut session = cursor.deserialize_current()?;
            let progress = session.remove("progress").unwrap_or_default();
            let since =
                before.iter().find(|it| it.0 == progress).map_or_else(Instant::now, |it| it.1);
            sessions.extend((since.elapsed() >= IDLE_LIMIT).then_some(session));
            idle.push((progress, since));
        }
        *self.idle.lock() = idle;
        // An empty list would mean all of the user's sessions.
        if !sessions.is_empty() {
            tracing::warn!("aborting {} abandoned MongoDB transaction(s)", sessions.len());
            admin.run_command(doc! { "killSessions": sessions }).await?;
        }
        Ok(())
    }
}
