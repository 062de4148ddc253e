//! The journal's records of sends that never came to a safe end.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::link::{Link, Terms};
use super::record::Record;
use crate::api::{Message, MessageId};
use crate::error::{ErrorKind, Result};

/// Either sink may have such an original, so both are owed it and its compensation.
#[derive(Default)]
pub(super) struct Unsettled {
    intents: Mutex<VecDeque<Intent>>,
    /// Changes under the lock, and spares a healthy send from taking it.
    has_any: AtomicBool,
}

struct Intent {
    /// Which link's state queue holds it.
    place: usize,
    id: MessageId,
    pair: Record<'static>,
}

impl Unsettled {
    /// Finds what an earlier run has left, which may have had the sinks in the other order.
    pub(super) fn load(links: [&Link; 2]) -> Result<Self> {
        let this = Self::default();
        for (place, link) in links.into_iter().enumerate() {
            link.backlog.each_note(|id, note| {
                if let Record::Intent(pair) = note {
                    this.add(place, id, pair);
                }
            })?;
        }
        Ok(this)
    }

    pub(super) fn add(&self, place: usize, id: MessageId, pair: [Message<'_>; 2]) {
        let (mut intents, pair) = (self.intents.lock(), pair.map(Message::into_owned));
        intents.push_back(Intent { place, id, pair: Record::Pair(pair) });
        self.has_any.store(true, SeqCst);
    }

    /// Moves them to the backlogs. What fails stays for the next call.
    #[inline]
    pub(super) fn settle(&self, links: [&Link; 2]) -> Result<()> {
        if !self.has_any.load(SeqCst) {
            return Ok(());
        }
        let mut intents = self.intents.lock();
        while let Some(Intent { place, id, pair }) = intents.front() {
            let keep = |links: &[&Link]| Link::keep(links, pair, Terms::Exempt, None);
            match keep(&links) {
                // Two large pairs pass the limit of a batch.
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    links.chunks(1).try_for_each(keep)?;
                }
                kept => kept?,
            }
            links[*place].backlog.state.ack_ids(&[*id])?;
            intents.pop_front();
        }
        self.has_any.store(false, SeqCst);
        Ok(())
    }
}
