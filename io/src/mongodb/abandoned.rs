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
use mongodb::bson::doc;

use super::error::DriverResult;

/// The driver adds it to its own name, which is how our sessions are told from the application's.
pub(super) const DRIVER_NAME: &str = "leaseq";
/// A live owner sends its next command at once.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const REAP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct IdleTransactionReaper {
    client: Client,
    last_run: Mutex<Option<Instant>>,
}

impl IdleTransactionReaper {
    pub(super) fn new(client: Client) -> Self {
        Self { client, last_run: Mutex::new(None) }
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
            "transaction.timeInactiveMicros": { "$gt": IDLE_LIMIT.as_micros() as i64 },
        };
        let stages = [
            doc! { "$currentOp": { "allUsers": false, "idleSessions": true } },
            doc! { "$match": idle },
            doc! { "$project": { "id": "$lsid.id" } },
        ];
        let admin = self.client.database("admin");
        let command = doc! { "aggregate": 1, "pipeline": &stages[..], "cursor": {} };
        let mut cursor = admin.run_cursor_command(command).await?;
        let mut sessions = Vec::new();
        while cursor.advance().await? {
            sessions.push(cursor.deserialize_current()?);
        }
        // An empty list would mean all of the user's sessions.
        if !sessions.is_empty() {
            tracing::warn!("aborting {} abandoned MongoDB transaction(s)", sessions.len());
            admin.run_command(doc! { "killSessions": sessions }).await?;
        }
        Ok(())
    }
}
