//! The `tracing` spans of one call of a handler.

use std::fmt;
use std::sync::Arc;

use tracing::Span;

use super::job::Job;
use crate::admission::span::ContainedSpan;

#[derive(Clone)]
pub(super) struct SpanHook(pub(super) Arc<dyn Fn(&Job) -> Span + Send + Sync>);

impl fmt::Debug for SpanHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SpanHook")
    }
}

pub(super) struct Spans {
    /// Covers the handler and the settlement.
    pub(super) whole: ContainedSpan,
    /// One for each job of a batch, if there is a hook.
    pub(super) each: Vec<ContainedSpan>,
}

impl Spans {
    /// Our own spans have no parent, so that a handler sees neither its caller's nor the last job's.
    pub(super) fn new(jobs: &[Job], hook: Option<&SpanHook>) -> Self {
        let mut each = Vec::new();
        let whole = ContainedSpan::new(|| match (jobs, hook) {
            ([], _) => Span::none(),
            ([job, ..], None) => {
                let (queue, id, attempt) = (job.queue(), job.id(), job.attempt());
                tracing::error_span!(parent: None, "job", queue, %id, attempt)
            }
            ([job], Some(hook)) => hook.0(job),
            (_, Some(hook)) => {
                let batch = tracing::error_span!(parent: None, "batch", jobs = jobs.len());
                each.extend(jobs.iter().map(|job| ContainedSpan::new(|| hook.0(job))));
                each.iter().for_each(|span| _ = batch.follows_from(span.get()));
                batch
            }
        });
        Self { whole, each }
    }
}
