//! Going through the messages that a filter chooses, a page at a time, with a line of progress.

use indicatif::{ProgressBar, ProgressDrawTarget};
use leaseq::internal::pending;
use leaseq::{DeadLetter, MessageId, Page, Peeked, QueueStore};
use leaseq_io::operator::{Filter, Listed, in_pages};

use super::failure::{Failure, Outcome};
use super::output;

const PAGE_MESSAGES: usize = 512;

pub(super) struct Sweep<'a> {
    queue: &'a str,
    filter: &'a Filter,
    /// Counts the messages that have been looked at.
    progress: ProgressBar,
    /// Twice what the queue held at the start, so that producers cannot keep a sweep from ending.
    most: u64,
}

/// How many of the chosen messages were changed, and how many were leased, gone or duplicates by then.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) done: u64,
    pub(super) left: u64,
}

impl<'a> Sweep<'a> {
    /// For the dead letters, or else for all other messages.
    pub(super) fn new(
        store: &dyn QueueStore,
        queue: &'a str,
        filter: &'a Filter,
        is_dead: bool,
    ) -> Outcome<Self> {
        let stats = store.stats(queue)?;
        let count = if is_dead { stats.dead } else { pending(&stats) };
        let progress = output::progress("{human_pos}/{human_len} looked at{msg}, {eta} left");
        progress.set_length(count);
        Ok(Self { queue, filter, progress, most: 2 * count + PAGE_MESSAGES as u64 })
    }

    pub(super) fn hide_progress(&self) {
        self.progress.set_draw_target(ProgressDrawTarget::hidden());
    }

    pub(super) fn alive(
        &self,
        store: &dyn QueueStore,
        take: impl FnMut(&[Peeked]) -> Outcome,
    ) -> Outcome {
        self.pages(|page| store.peek(self.queue, page), take)
    }

    pub(super) fn dead(
        &self,
        store: &dyn QueueStore,
        take: impl FnMut(&[DeadLetter]) -> Outcome,
    ) -> Outcome {
        self.pages(|page| store.dead_letters(self.queue, page), take)
    }

    /// Hands `change` the ids of `messages`, a few at a time. `verb` is what it does, in the past tense.
    pub(super) fn change(
        &self,
        messages: &[impl Listed],
        (tally, verb): (&mut Tally, &str),
        change: &impl Fn(&[MessageId]) -> leaseq::Result<u64>,
    ) -> Outcome {
        for ids in in_pages(messages.iter().map(|message| &**message)) {
            let stopped =
                |error| Failure::from(error).noting(format_args!("{} {verb} before", tally.done));
            let count = change(&ids).map_err(stopped)?;
            (tally.done, tally.left) = (tally.done + count, tally.left + ids.len() as u64 - count);
            self.progress.set_message(format!(", {} {verb}", tally.done));
        }
        Ok(())
    }

    fn pages<T: Listed>(
        &self,
        fetch: impl Fn(Page) -> leaseq::Result<Vec<T>>,
        mut take: impl FnMut(&[T]) -> Outcome,
    ) -> Outcome {
        let mut page = Page::first(PAGE_MESSAGES);
        while self.progress.position() < self.most {
            let mut messages = fetch(page)?;
            let Some(last) = messages.last() else { break };
            page = page.after(last.id());
            self.progress.inc(messages.len() as u64);
            messages.retain(|message| self.filter.has(message));
            take(&messages)?;
        }
        Ok(())
    }
}
