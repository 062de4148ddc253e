//! A sink's two queues.
//!
//! The processor peeks and never leases. So the backlog's `max_attempts` and `visibility` mean nothing,
//! and no lease of a dead process can hide the first entry.

use std::collections::BTreeSet;

use super::record::{BacklogRecord, Unreadable, VERSION};
use crate::api::{DeadLetter, MessageId, Page, QueueSettings, QueueSpec, StoredMessage};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Engine, Queue};
use crate::limits;
use crate::store::QueueStore;
use crate::sync::contain::contain;
use crate::sync::locks::Mutex;

const STATE_SUFFIX: &str = ".state";
/// The header of an entry that the time to live and the caps do not touch.
pub(super) const EXEMPT: &str = "exempt";
/// The header of a pair whose original was surely not at the sink when the pair was kept.
pub(super) const UNSENT: &str = "unsent";
/// How many entries are read at a time.
const PAGE: usize = 256;

/// The backlogs that have a processor. A second one would send everything again, out of order.
static IN_USE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub(super) struct Backlog {
    /// What waits for the sink, under the user's settings.
    pub(super) entries: Queue,
    /// What no time to live or cap may touch.
    pub(super) state: Queue,
}

impl Backlog {
    /// Declares what is missing. It changes nothing if a queue holds what it cannot read.
    pub(super) fn open(engine: &Engine, name: &str) -> Result<Self> {
        limits::name("backlog", name)?;
        let longest = limits::NAME_CHARS - STATE_SUFFIX.len();
        limits::at_most("a backlog's name", name.len(), longest, "characters")?;
        if name.ends_with(STATE_SUFFIX) {
            let text =
                format!("a backlog's name must not end in {STATE_SUFFIX:?}, as {name:?} does");
            return Err(Error::invalid(text));
        }
        let state_name = format!("{name}{STATE_SUFFIX}");
        let entries = existing(engine, name, true)?;
        existing(engine, &state_name, false)?;

        let spec = QueueSpec::new(name).description("What waits to be forwarded");
        let entries = entries.map_or_else(|| engine.declare(spec.unlimited_attempts()), Ok)?;
        let state = engine.declare(QueueSpec::new(state_name).description(about_notes(name)))?;
        if !IN_USE.lock().insert(entries.identity()) {
            return Err(Error::invalid(format!(
                "queue {name:?} is the backlog of another sink; give each sink its own"
            )));
        }
        Ok(Self { entries, state })
    }

    /// Turns off the settings under which the queue itself would discard an entry that has expired.
    /// The processor discards those all the same, and it spares the ones that may be owed.
    pub(super) fn keep_expired(&self, engine: &Engine) -> Result<()> {
        let spec = self.entries.spec();
        let settings = spec.settings().clone();
        let keeping = QueueSpec(QueueSettings {
            discard_expired: false,
            discard_dead_after: None,
            ..settings
        });
        if keeping != spec {
            engine.declare(keeping)?;
            contain(|| {
                tracing::info!(
                    sink = spec.name(),
                    "the backlog holds pairs that may be owed, so its processor alone discards what expires"
                );
            });
        }
        Ok(())
    }

    /// The first entry, or the one after `after`.
    pub(super) fn next(&self, after: Option<MessageId>) -> Result<Option<StoredMessage>> {
        let page = after.into_iter().fold(Page::first(1), Page::after);
        Ok(self.entries.peek(page)?.pop().map(|peeked| peeked.message))
    }

    pub(super) fn entry<'a>(&self, stored: &'a StoredMessage) -> Result<BacklogRecord<'a>> {
        read(&self.entries, stored, true)
    }

    pub(super) fn each_entry(
        &self,
        visit: impl FnMut(&StoredMessage, BacklogRecord<'_>),
    ) -> Result<()> {
        each(&self.entries, true, visit)
    }

    /// Visits the backlog's dead letters, a page at a time.
    pub(super) fn each_dead_page(
        &self,
        mut visit: impl FnMut(&[(&DeadLetter, BacklogRecord<'_>)]) -> Result<()>,
    ) -> Result<()> {
        let mut page = Page::first(PAGE);
        loop {
            let letters = self.entries.dead_letters(page)?;
            let Some(last) = letters.last() else { return Ok(()) };
            page = page.after(last.id());
            let entries = letters.iter().map(|dead| Ok((dead, self.entry(dead)?)));
            visit(&entries.collect::<Result<Vec<_>>>()?)?;
        }
    }

    pub(super) fn each_note(
        &self,
        mut visit: impl FnMut(MessageId, BacklogRecord<'_>),
    ) -> Result<()> {
        each(&self.state, false, |stored, note| visit(stored.id(), note))
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        IN_USE.lock().remove(&self.entries.identity());
    }
}

/// Whether an entry undoes a message that the sink may have. A pair does, unless it says otherwise.
pub(super) fn may_be_owed(stored: &StoredMessage, entry: &BacklogRecord<'_>) -> bool {
    !matches!(entry, BacklogRecord::Single(_)) && stored.header(UNSENT).is_none()
}

/// The queue of this name, if there is one, once it has proved to be ours.
fn existing(engine: &Engine, name: &str, is_backlog: bool) -> Result<Option<Queue>> {
    let queue = match engine.queue(name) {
        Err(error) if error.kind() == ErrorKind::NoQueue => return Ok(None),
        queue => queue?,
    };
    each(&queue, is_backlog, |_, _| ())?;
    for letter in queue.dead_letters(Page::first(PAGE))? {
        read(&queue, &letter, is_backlog)?;
    }
    Ok(Some(queue))
}

fn each(
    queue: &Queue,
    is_backlog: bool,
    mut visit: impl FnMut(&StoredMessage, BacklogRecord<'_>),
) -> Result<()> {
    let mut page = Page::first(PAGE);
    loop {
        let found = queue.peek(page)?;
        let Some(last) = found.last() else { return Ok(()) };
        page = page.after(last.id());
        for stored in &found {
            visit(stored, read(queue, stored, is_backlog)?);
        }
    }
}

fn read<'a>(
    queue: &Queue,
    stored: &'a StoredMessage,
    is_backlog: bool,
) -> Result<BacklogRecord<'a>> {
    let (kind, fault) = match BacklogRecord::decode(stored.payload()) {
        Ok(record) if record.is_of_backlog() == is_backlog => return Ok(record),
        Err(Unreadable::Newer(version)) => (
            ErrorKind::NewerFormat,
            format!("has format {version}, and this leaseq reads format {VERSION}; upgrade it"),
        ),
        _ => (
            ErrorKind::Invalid,
            "was not kept there for a sink; discard it, or give the backlog another name".into(),
        ),
    };
    Err(Error::new(kind, format!("message {} of queue {:?} {fault}", stored.id(), queue.name())))
}

/// Whether a queue is a backlog, or holds the notes of one. The description of the notes tells.
pub fn is_backlog(store: &dyn QueueStore, queue: &str) -> Result<bool> {
    let name = queue.strip_suffix(STATE_SUFFIX).unwrap_or(queue);
    let notes = match store.spec(&format!("{name}{STATE_SUFFIX}")) {
        Err(error) if error.is_retryable() => return Err(error),
        // There is no such queue, or its name would be too long for one.
        notes => notes.ok().flatten(),
    };
    Ok(notes.is_some_and(|notes| notes.settings().description.starts_with(&about_notes(name))))
}

/// It is stored, so it must not change.
fn about_notes(backlog: &str) -> String {
    format!("The notes of the processor of {backlog}; leave them alone")
}
