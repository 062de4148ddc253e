//! Calling users' code so that it inherits nothing and takes nothing down.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use super::failure::Failure;
use super::span::ContainedSpan;

/// Runs `call`, on a thread of its own if `is_fresh`, and in a span with no parent. A panic is a failure.
pub(crate) fn call<R: Send>(
    is_fresh: bool,
    span: impl FnOnce() -> tracing::Span + Send,
    call: impl FnOnce() -> Result<R, Failure> + Send,
) -> Result<R, Failure> {
    let call = || ContainedSpan::new(span).in_scope(call);
    if !is_fresh {
        return catch(call)?;
    }
    let thread = thread::Builder::new().name("leaseq-handler".into());
    thread::scope(|scope| thread.spawn_scoped(scope, call).map(|thread| thread.join()))
        .map_err(|error| format!("cannot start a thread for the handler: {error}"))?
        .map_err(Failure::from_panic)?
}

/// Runs `call` on this thread. A panic is a failure.
pub(crate) fn catch<R>(call: impl FnOnce() -> R) -> Result<R, Failure> {
    catch_unwind(AssertUnwindSafe(call)).map_err(Failure::from_panic)
}
