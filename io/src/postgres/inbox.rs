//! The [inbox](leaseq::inbox) in the table `leaseq_inbox` of the application's own PostgreSQL database.
//!
//! The table is found through the connection's `search_path`.
//!
//! ```no_run
//! use leaseq_io::postgres::inbox;
//! use leaseq_io::postgres::postgres::{Client, NoTls};
//!
//! let mut client = Client::connect("host=localhost user=shop", NoTls)?;
//! inbox::migrate(&mut client)?;
//!
//! let mut transaction = client.transaction()?;
//! if inbox::claim(&mut transaction, "billing", "/shop", "order-7")? {
//!     transaction.execute("INSERT INTO bookings VALUES ('order-7')", &[])?;
//! }
//! transaction.commit()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::sync::LazyLock;
use std::time::Duration;

use leaseq::inbox::{AsyncSqlTransaction, Dialect, InboxError, SqlTransaction, Statement};
use leaseq::internal::{age_ms, inbox_error};
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

/// The result of a call on this inbox. Both drivers have the same error.
pub type Result<T> = std::result::Result<T, InboxError<Error>>;

/// Creates the table and its index unless they exist. For a migration tool, to run in one transaction;
/// or call [`migrate`].
pub const MIGRATION: &str = include_str!("inbox.sql");

/// The message is acknowledged once the claim has committed, so a crash must not undo that commit.
const CLAIM: &str = "INSERT INTO leaseq_inbox (consumer, source, id) SELECT :consumer, :source, :id \
    WHERE set_config('synchronous_commit', CASE current_setting('synchronous_commit') \
    WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true) IS NOT NULL \
    ON CONFLICT (consumer, source, id) DO NOTHING";
const PRUNE: &str = "DELETE FROM leaseq_inbox \
    WHERE claimed_at < statement_timestamp() - $1::bigint * interval '1 millisecond'";

/// The statement that [`claim`] runs, for another driver to run.
pub fn statement() -> &'static Statement {
    static STATEMENT: LazyLock<Statement> = LazyLock::new(|| {
        Statement::new(CLAIM, Dialect::Postgres).expect("the statement has the three parameters")
    });
    &STATEMENT
}

/// Runs [`MIGRATION`]. Safe to call at every start, from many processes at once.
pub fn migrate(client: &mut postgres::Client) -> Result<()> {
    client.batch_execute(MIGRATION).map_err(failure)
}

/// The async twin of [`migrate`].
pub async fn migrate_async(client: &tokio_postgres::Client) -> Result<()> {
    client.batch_execute(MIGRATION).await.map_err(failure)
}

/// Makes a claim, in one round trip. True if it is new, and false if its work has been committed.
///
/// While another transaction holds the same claim, it blocks until that one ends. It raises
/// `synchronous_commit` to `on` for this transaction if it is weaker.
///
/// # Errors
/// [`Retry`](InboxError::Retry) after a deadlock or a `lock_timeout`, and above `READ COMMITTED` if the
/// claim was made after this transaction's snapshot. [`Invalid`](InboxError::Invalid) for a part that is
/// empty or too long.
pub fn claim(
    transaction: &mut postgres::Transaction<'_>,
    consumer: &str,
    source: &str,
    id: &str,
) -> Result<bool> {
    statement().claim(&mut InTransaction(transaction), consumer, source, id)
}

/// The async twin of [`claim`]. If it is dropped, roll the transaction back.
pub async fn claim_async(
    transaction: &tokio_postgres::Transaction<'_>,
    consumer: &str,
    source: &str,
    id: &str,
) -> Result<bool> {
    statement().claim_async(&mut InTransaction(transaction), consumer, source, id).await
}

/// Removes the claims that are older than `age` by the server's clock, and returns how many that was.
pub fn prune(client: &mut impl postgres::GenericClient, age: Duration) -> Result<u64> {
    client.execute(PRUNE, &[&(age_ms(age)? as i64)]).map_err(failure)
}

/// The async twin of [`prune`].
pub async fn prune_async(
    client: &impl tokio_postgres::GenericClient,
    age: Duration,
) -> Result<u64> {
    let age_ms = age_ms(age)? as i64;
    client.execute(PRUNE, &[&age_ms]).await.map_err(failure)
}

struct InTransaction<T>(T);

impl SqlTransaction for InTransaction<&mut postgres::Transaction<'_>> {
    type Error = Error;

    fn execute(&mut self, sql: &str, parameters: &[&str]) -> std::result::Result<u64, Error> {
        self.0.execute_typed(sql, &texts(parameters))
    }

    fn is_contention(error: &Error) -> bool {
        is_contention(error)
    }
}

impl AsyncSqlTransaction for InTransaction<&tokio_postgres::Transaction<'_>> {
    type Error = Error;

    async fn execute(&mut self, sql: &str, parameters: &[&str]) -> std::result::Result<u64, Error> {
        self.0.execute_typed(sql, &texts(parameters)).await
    }

    fn is_contention(error: &Error) -> bool {
        is_contention(error)
    }
}

/// Given their types, a statement needs no round trip to prepare it.
fn texts<'a>(parameters: &'a [&str]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|text| (text as _, Type::TEXT)).collect()
}

fn is_contention(error: &Error) -> bool {
    let states = [
        SqlState::T_R_SERIALIZATION_FAILURE,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::LOCK_NOT_AVAILABLE,
    ];
    error.code().is_some_and(|state| states.contains(state))
}

fn failure(error: Error) -> InboxError<Error> {
    inbox_error(error, is_contention)
}
