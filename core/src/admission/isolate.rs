//! Calling users' code so that it inherits nothing and takes nothing down.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use super::failure::Failure;

/// Runs `call`, on a thread of its own if `is_fresh`, and in a span with no parent. A panic is a failure.
pub(crate) fn call<R: Send>(
    is_fresh: bool,
    span: impl FnOnce() -> tracing::Span + Send,
    call: impl FnOnce() -> Result<R, Failure> + Send,
) -> Result<R, Failure> {
    let call = || span().in_scope(call);
    let ended = if is_fresh {
        thread::scope(|scope| {
            let thread = thread::Builder::new().name("leaseq-handler".into());
            thread.spawn_scoped(scope, call).map(|thread| thread.join())
        })
        .map_err(|error| format!("cannot start a thread for the handler: {error}"))?
    } else {
        catch_unwind(AssertUnwindSafe(call))
    };
    ended.map_err(Failure::from_panic)?
}
