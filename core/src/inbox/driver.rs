//! What the inbox needs from a database driver.

/// An open transaction of a blocking driver.
///
/// Implement it only for a type that is a transaction, never for a connection or a pool. That is what
/// keeps a claim from being made outside one.
pub trait SqlTransaction {
    /// The driver's error.
    type Error;

    /// Runs `sql` with these text parameters, in order, and returns how many rows it changed.
    fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<u64, Self::Error>;

    /// Whether an error comes from meeting another transaction, so that a fresh try can succeed.
    fn is_contention(error: &Self::Error) -> bool;
}

/// The async twin of [`SqlTransaction`], for any runtime.
pub trait AsyncSqlTransaction {
    /// The driver's error.
    type Error;

    /// As [`SqlTransaction::execute`].
    fn execute(
        &mut self,
        sql: &str,
        parameters: &[&str],
    ) -> impl Future<Output = Result<u64, Self::Error>> + Send;

    /// As [`SqlTransaction::is_contention`].
    fn is_contention(error: &Self::Error) -> bool;
}
