//! Moving to the table what the ring cannot hold, or would waste a run on.

use std::collections::BTreeMap;
use std::{mem, thread};

use super::reader::{self, Answer, Options, Reader, Request};
use super::{Run, States};
use crate::clock::Millis;
use crate::error::Result;
use crate::log::{Log, Position};
use crate::queue::rules::{Amount, Seq, Size, State};
use crate::queue::table::{Entry, GroupName, NewEntry, Table};
use crate::sync::shim::{Guard, MODEL, pin};

/// A batch of this many messages is worth waking the [`Reader`] for.
const BATCH_MESSAGES: usize = if cfg!(test) && !MODEL { 64 } else { 4096 };

/// Messages that have left their runs, and are not in the table yet.
#[derive(Default)]
struct Batch {
    /// For each run: its start, its states, and how many of `messages` are its own.
    runs: Vec<(Seq, States, usize)>,
    /// Each one's index in its run, position, size and priority.
    messages: Vec<(usize, Position, Size, u8)>,
}

/// Leaves in `runs` what stays in the ring. Returns all that the queue holds.
pub(super) fn fill_table(
    runs: &mut BTreeMap<Seq, Run>,
    table: &mut Table,
    log: &Log,
) -> Result<Amount> {
    let last = runs.last_key_value().map(|last| *last.0);
    let (mut rest, mut held, guard) = (mem::take(runs).into_iter(), Amount::default(), pin());
    let mut next_batch = || {
        let mut batch = Batch::default();
        // Each run is freed as soon as it is empty, so that the table can have its memory.
        while batch.messages.len() < BATCH_MESSAGES
            && let Some((start, mut run)) = rest.next()
        {
            held += run.slots.held();
            batch.take(start, &mut run, Some(start) != last);
            if !run.slots.is_empty() {
                runs.insert(start, run);
            }
        }
        batch
    };
    thread::scope(|scope| -> Result<()> {
        // The reader works on the batch after the one that is being inserted.
        let (mut reader, mut asked) = (None, None::<Batch>);
        loop {
            let batch = next_batch();
            let (request, is_last) = (batch.request(log, &guard), batch.messages.is_empty());
            if reader.is_none() && request.len() >= BATCH_MESSAGES / 2 {
                reader = Reader::start(scope);
            }
            if let Some(reader) = &reader {
                reader.ask(request);
                if let Some(earlier) = asked.replace(batch) {
                    earlier.insert(&reader.answer(), table, log)?;
                }
            } else {
                batch.insert(&reader::read(request), table, log)?;
            }
            if is_last {
                return Ok(());
            }
        }
    })?;
    Ok(held)
}

impl Batch {
    fn take(&mut self, start: Seq, run: &mut Run, if_sparse: bool) {
        let (before, states) = (self.messages.len(), mem::take(&mut run.states));
        self.messages.extend(run.slots.take_tabled(if_sparse));
        if self.messages.len() > before {
            self.runs.push((start, states, self.messages.len() - before));
        }
    }

    /// Asks for the messages that have attributes.
    fn request<'g>(&self, log: &'g Log, guard: &'g Guard) -> Request<'g> {
        let wanted = self.messages.iter().filter(|(_, _, size, _)| size.attribute_words > 0);
        wanted.map(|&(_, position, ..)| log.locate(position, guard)).collect()
    }

    fn insert(self, answer: &Answer<'_>, table: &mut Table, log: &Log) -> Result<()> {
        let (mut messages, mut answer) = (self.messages.into_iter(), answer.iter());
        for (start, states, count) in self.runs {
            table.prefetch_groups(answer.clone().take(count).flatten().filter_map(|it| it.group));
            for (index, position, size, priority) in messages.by_ref().take(count) {
                let Options { deliver_at, expires_at, group, tenant, key } = match size
                    .attribute_words
                {
                    0 => Options::default(),
                    _ => answer.next().copied().flatten().ok_or_else(|| log.damaged(position))?,
                };
                let initial = State::new(deliver_at, expires_at).with_note(None);
                let mut state = states.get(index).map_or(initial, State::borrowed);
                if state.expires_at == Millis(0) {
                    state.expires_at = expires_at.unwrap_or(Millis::NEVER);
                }
                let entry = Entry { position, size, state, is_hidden: false };
                let group = group.map(GroupName::Hashed);
                table.insert(start.plus(index), NewEntry { entry, priority, group, tenant, key });
            }
        }
        Ok(())
    }
}
