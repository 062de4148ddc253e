//! The `tracing` span in which users' code runs.

use std::mem;
use std::pin::Pin;

use tracing::Span;
use tracing::span::Entered;

use crate::sync::contain::contain;

/// Making, entering, leaving and dropping a span each call the subscriber. A panic there is no fault of
/// the handler, which runs all the same.
pub(crate) struct ContainedSpan(Span);

struct Inside<'a>(Option<Entered<'a>>);

impl ContainedSpan {
    pub(crate) fn new(make: impl FnOnce() -> Span) -> Self {
        let mut span = Span::none();
        contain(|| span = make());
        Self(span)
    }

    /// Whatever is done with it must be contained too.
    pub(crate) fn get(&self) -> &Span {
        &self.0
    }

    pub(crate) fn in_scope<R>(&self, call: impl FnOnce() -> R) -> R {
        if self.0.is_disabled() {
            return call();
        }
        let mut inside = Inside(None);
        contain(|| inside.0 = Some(self.0.enter()));
        call()
    }

    /// Runs each poll of `future` in the span. The caller pins it, since a worker's futures are too large to move.
    pub(crate) fn around<F: Future>(
        &self,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        std::future::poll_fn(move |cx| self.in_scope(|| future.as_mut().poll(cx)))
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        contain(|| drop(self.0.take()));
    }
}

impl Drop for ContainedSpan {
    fn drop(&mut self) {
        if !self.0.is_disabled() {
            contain(|| drop(mem::replace(&mut self.0, Span::none())));
        }
    }
}
