//! A stream: a gapless sequence of events, as an in-memory view of the log.
//!
//! One short lock for each stream numbers its events, and so keeps its records in order in the log.
//! An event is first *written*, and is *visible* once it is as durable as the mode promises. Readers,
//! followers and retention know of visible events only.
//!
//! As with queues, no call here waits for the disk: one that cannot go on returns a stall.

mod admin;
mod append;
mod audience;
mod event;
mod follow;
#[cfg(feature = "testing")]
pub(crate) mod fuzz;
mod history;
mod index;
pub(crate) mod plan;
mod position;
mod read;
mod rebuild;
pub(crate) mod record;
mod relay;
mod relocate;
mod retention;
mod spec;
mod stats;
pub(crate) mod summary;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

pub use event::{StreamEvent, Update};
pub(crate) use follow::Cursor;
pub use position::StreamPosition;
pub(crate) use rebuild::Rebuild;
pub use relay::{Relay, RelayFollower};
pub use spec::{StreamSettings, StreamSpec};
pub use stats::{NamedPosition, StreamStats};

use crate::error::{Error, ErrorKind, Result};
use crate::log::{Log, Position};
use audience::Audience;
use history::History;
use record::EventId;

pub(crate) struct StreamState {
    /// The subject of the stream's records.
    pub(crate) number: u32,
    pub(crate) name: Box<str>,
    log: Arc<Log>,
    /// Set under the lock.
    is_dropped: AtomicBool,
    contents: Mutex<Contents>,
    this: Weak<Self>,
}

struct Contents {
    spec: StreamSpec,
    declared_at: Position,
    history: History,
    /// The last event that the log says is gone, and the record that says so. Retention runs ahead of
    /// it in memory, since replay comes to the same result.
    logged_floor: (u64, Position),
    named: BTreeMap<Box<str>, Named>,
    audience: Audience,
}

/// What a named follower has committed.
#[derive(Clone, Copy)]
struct Named {
    id: EventId,
    /// Counts the commits under this name, so that replay notices a lost one.
    version: u64,
    stored_at: Position,
}

impl StreamState {
    /// An empty stream, of which the log knows nothing until [`store`](Self::store).
    pub(crate) fn new(number: u32, spec: StreamSpec, log: Arc<Log>) -> Arc<Self> {
        let contents = Contents {
            spec,
            declared_at: Position::default(),
            history: History::default(),
            logged_floor: Default::default(),
            named: BTreeMap::new(),
            audience: Audience::default(),
        };
        Self::with(number, contents, log)
    }

    fn with(number: u32, contents: Contents, log: Arc<Log>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            number,
            name: contents.spec.name().into(),
            log,
            is_dropped: AtomicBool::new(false),
            contents: Mutex::new(contents),
            this: this.clone(),
        })
    }

    pub(crate) fn spec(&self) -> StreamSpec {
        self.contents.lock().spec.clone()
    }

    #[inline]
    pub(crate) fn is_dropped(&self) -> bool {
        self.is_dropped.load(SeqCst)
    }

    /// Wakes the live followers of a log that has stopped.
    pub(crate) fn dismiss_followers(&self) {
        self.contents.lock().audience.dismiss();
    }

    /// Fails if the stream can no longer be used.
    #[inline]
    fn check(&self) -> Result<()> {
        self.log.check()?;
        if self.is_dropped() { Err(self.dropped()) } else { Ok(()) }
    }

    #[inline]
    fn lock(&self) -> Result<MutexGuard<'_, Contents>> {
        let contents = self.contents.lock();
        self.check().map(|()| contents)
    }

    /// Locks the stream, and lets go of what has grown too old.
    fn lock_now(&self) -> Result<MutexGuard<'_, Contents>> {
        let mut contents = self.lock()?;
        contents.expire(&self.log);
        Ok(contents)
    }

    #[inline]
    fn position(&self, EventId { seq, epoch }: EventId) -> StreamPosition {
        StreamPosition::new(seq, epoch, self.number)
    }

    #[cold]
    fn dropped(&self) -> Error {
        let text = format!("stream {:?} has been dropped; declare it again", self.name);
        Error::new(ErrorKind::NoStream, text)
    }
}
