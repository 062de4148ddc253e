//! The inbox, through the public interface.

mod engine;
mod statement;

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: leaseq::Result<T>) -> String {
    format!("{:?}", result.unwrap_err())
}
