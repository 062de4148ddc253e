//! The journal's records of sends that never came to a safe end.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::link::{Bounds, Link};
use super::record::BacklogRecord;
use crate::api::{Message, MessageId};
use crate::error::{ErrorKind, Result};
use crate::sync::locks::Mutex;

/// The intents whose send was cut short, or could not keep what it had to. Either sink may have taken
/// the original, so both must be sent it and its compensation.
#[derive(Default)]
pub(super) struct Unsettled {
    intents: Mutex<VecDeque<Intent>>,
    /// Changes under the lock, and spares a healthy send from taking it.
    has_any: AtomicBool,
}

struct Intent {
    /// Which link's state queue holds it.
    link_index: usize,
    id: MessageId,
    pair: BacklogRecord<'static>,
}

impl Unsettled {
    /// Finds what an earlier run has left, which may have had the sinks in the other order.
    pub(super) fn load(links: [&Link; 2]) -> Result<Self> {
        let this = Self::default();
        for (link_index, link) in links.into_iter().enumerate() {
            link.backlog.each_note(|id, note| {
                if let BacklogRecord::Intent(pair) = note {
                    this.add(link_index, id, pair);
                }
            })?;
        }
        Ok(this)
    }

    pub(super) fn add(&self, link_index: usize, id: MessageId, pair: [Message<'_>; 2]) {
        let (mut intents, pair) = (self.intents.lock(), pair.map(Message::into_owned));
        intents.push_back(Intent { link_index, id, pair: BacklogRecord::Pair(pair) });
        self.has_any.store(true, SeqCst);
    }

    /// Moves them to the backlogs. What fails stays for the next call.
    #[inline]
    pub(super) fn settle(&self, links: [&Link; 2]) -> Result<()> {
        if !self.has_any.load(SeqCst) {
            return Ok(());
        }
        let mut intents = self.intents.lock();
        while let Some(Intent { link_index, id, pair }) = intents.front() {
            let keep = |links: &[&Link]| Link::keep(links, pair, Bounds::Exempt, None);
            match keep(&links) {
                // Two large pairs pass the limit of a batch.
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    links.chunks(1).try_for_each(keep)?;
                }
                kept => kept?,
            }
            links[*link_index].backlog.state.ack_ids(&[*id])?;
            intents.pop_front();
        }
        self.has_any.store(false, SeqCst);
        Ok(())
    }
}
