//! Creates the store's tables, migrates them, and checks their format.

use std::time::Duration;

use tokio_postgres::{Client, Error};

pub(super) const FORMAT: i32 = 2;

/// Lasts to the end of the transaction. The number is "leaseqd" in ASCII.
const LOCK: &str = "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(30510766707011940)";
/// `to_regclass` reads a cache, which may miss tables that were created while we waited for `LOCK`.
const EXISTS: &str =
    "SELECT FROM pg_class WHERE relname = 'leaseq_store' AND pg_table_is_visible(oid)";

/// Changes nothing, and needs no right to, if the tables are there and up to date. A client that falls silent for
/// `timeout` loses the lock.
pub(super) async fn prepare(client: &Client, timeout: Duration) -> Result<(), Error> {
    let silence =
        format!("SET LOCAL idle_in_transaction_session_timeout = {}", timeout.as_millis());
    client
        .batch_execute(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {silence}; {LOCK}"))
        .await?;
    if client.query_typed(EXISTS, &[]).await?.is_empty() {
        client.batch_execute(include_str!("store.sql")).await?;
    }
    if format(client).await? == Some(1) {
        client.batch_execute(include_str!("functions.sql")).await?;
    }
    client.batch_execute("COMMIT").await
}

pub(super) async fn format(client: &Client) -> Result<Option<i32>, Error> {
    let rows = client.query_typed("SELECT format FROM leaseq_store", &[]).await?;
    rows.first().map(|row| row.try_get(0)).transpose()
}
