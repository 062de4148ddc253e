//! A stream: a gapless sequence of events, as an in-memory view of the log.
//!
//! One short lock for each stream numbers its events, and so keeps its records in order in the log.
//! An event is first *written*, and is *visible* once it is as durable as the mode promises. Readers,
//! followers and retention know of visible events only.
//!
//! In `Disk` mode a commit's completion makes events visible, and must wait for no lock. So it raises
//! `StreamState::tip`, and whoever has the lock next brings `History::visible` up to that.
//!
//! As with queues, no call here waits for the disk: one that cannot go on returns a stall.

mod admin;
mod append;
mod event;
mod follow;
#[cfg(feature = "testing")]
pub(crate) mod fuzz;
mod history;
mod index;
mod keys;
mod named;
mod new_event;
mod page;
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
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_utils::CachePadded;

pub use event::{StreamEvent, Update};
pub(crate) use follow::Cursor;
pub(crate) use new_event::EventParts;
pub use new_event::{AsEvent, NewEvent};
pub use position::StreamPosition;
pub(crate) use rebuild::Rebuild;
pub use relay::{Relay, RelayFollower};
pub use spec::{StreamSettings, StreamSpec};
pub use stats::{NamedPosition, StreamStats};

use crate::error::{Error, ErrorKind, Result};
use crate::log::{Log, Position};
use crate::sync::locks::{Mutex, MutexGuard};
use follow::{Audience, Recent, Tip};
use history::History;
use keys::Keys;
use named::Names;
use record::EventId;

pub(crate) struct StreamState {
    /// The subject of the stream's records.
    pub(crate) number: u32,
    pub(crate) name: Box<str>,
    log: Arc<Log>,
    /// Set under the lock.
    is_dropped: AtomicBool,
    /// This and the next are padded, so that what followers read at each event stays in their caches.
    contents: CachePadded<Mutex<Contents>>,
    /// In `Process` mode only followers read it, so appends raise it only once `recent` is set.
    tip: CachePadded<Tip>,
    /// Set under the lock, for the first follower.
    recent: OnceLock<Recent>,
    audience: Audience,
    this: Weak<Self>,
}

struct Contents {
    spec: StreamSpec,
    declared_at: Position,
    history: History,
    /// The last event that the log says is gone, and the record that says so. Retention runs ahead of
    /// it in memory, since replay comes to the same result.
    logged_floor: (u64, Position),
    named: Names,
    keys: Keys,
}

impl StreamState {
    /// An empty stream, of which the log knows nothing until [`store`](Self::store).
    pub(crate) fn new(number: u32, spec: StreamSpec, log: Arc<Log>) -> Arc<Self> {
        let contents = Contents {
            spec,
            declared_at: Position::default(),
            history: History::default(),
            logged_floor: Default::default(),
            named: Names::default(),
            keys: Keys::default(),
        };
        Self::with(number, contents, log)
    }

    fn with(number: u32, contents: Contents, log: Arc<Log>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            number,
            name: contents.spec.name().into(),
            log,
            is_dropped: AtomicBool::new(false),
            contents: Mutex::new(contents).into(),
            tip: Tip::new().into(),
            recent: OnceLock::new(),
            audience: Audience::new(),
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

    /// Wakes the followers of a stream that has been dropped, or whose log has stopped.
    pub(crate) fn dismiss_followers(&self) {
        self.tip.news.notify_all();
    }

    /// Fails if the stream can no longer be used.
    #[inline]
    fn check(&self) -> Result<()> {
        self.log.check()?;
        if self.is_dropped() { Err(self.dropped()) } else { Ok(()) }
    }

    #[inline]
    fn lock(&self) -> Result<MutexGuard<'_, Contents>> {
        let mut contents = self.contents.lock();
        self.enter(&mut contents).map(|()| contents)
    }

    /// Follows each taking of the lock: checks the stream, and takes in what syncs have made visible.
    #[inline]
    fn enter(&self, contents: &mut Contents) -> Result<()> {
        self.check()?;
        let tip = self.tip.get();
        if tip > contents.history.visible.seq {
            contents.history.show_through(tip);
            self.publish_floor(contents);
        }
        Ok(())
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
