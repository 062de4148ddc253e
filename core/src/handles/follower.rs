//! A stream's follower as users hold it.

use std::fmt;
use std::time::Duration;

use super::engine::Engine;
use crate::call::driver::answered;
use crate::error::Result;
use crate::stream::{Cursor, StreamPosition, Update};

/// Gets every event of a stream once and in order: first from history, then live.
///
/// A follower that falls too far behind gets an [`Update::Reset`], and goes back to history by itself.
/// It never holds up the producer, and reads each event from the log only when asked for it. Like any
/// handle, it keeps the engine open.
///
/// Its calls fail as [`Trimmed`](crate::ErrorKind::Trimmed) once retention has removed its next event,
/// even if it is live, and when the stream is dropped or the engine closes. A future that is dropped has
/// taken nothing.
///
/// ```
/// use leaseq::{Engine, StreamSpec};
///
/// # let dir = tempfile::tempdir()?;
/// # let try_send = |_: &leaseq::Update| true;
/// let prices = Engine::open(dir.path())?.declare_stream(StreamSpec::new("prices"))?;
/// prices.append("101.5")?;
///
/// // An update stays where it is until the transport has taken it.
/// let mut follower = prices.follow(0)?;
/// while follower.peek()?.is_some_and(try_send) {
///     follower.consume();
/// }
/// prices.commit_position("ticker", follower.position())?;
/// assert_eq!(prices.stats()?.positions[0].lag, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Follower {
    cursor: Cursor,
    _engine: Engine,
}

impl Follower {
    pub(super) fn new(engine: Engine, cursor: Cursor) -> Self {
        Self { cursor, _engine: engine }
    }

    /// Takes the next update, and blocks until there is one.
    pub fn receive(&mut self) -> Result<Update> {
        answered(self.cursor.next(Duration::MAX))
    }

    /// The async twin of [`receive`](Self::receive).
    pub async fn receive_async(&mut self) -> Result<Update> {
        answered(self.cursor.next_async(Duration::MAX).await)
    }

    /// Takes the next update, if there is one now.
    pub fn try_receive(&mut self) -> Result<Option<Update>> {
        self.cursor.next(Duration::ZERO)
    }

    /// Takes the next update, waiting up to `timeout` of real time for one.
    pub fn receive_timeout(&mut self, timeout: Duration) -> Result<Option<Update>> {
        self.cursor.next(timeout)
    }

    /// The async twin of [`receive_timeout`](Self::receive_timeout).
    pub async fn receive_timeout_async(&mut self, timeout: Duration) -> Result<Option<Update>> {
        self.cursor.next_async(timeout).await
    }

    /// Blocks until [`peek`](Self::peek) has an update or an error to give, and takes nothing.
    pub fn wait(&mut self) -> Result<()> {
        self.cursor.wait()
    }

    /// The async twin of [`wait`](Self::wait).
    pub async fn wait_async(&mut self) -> Result<()> {
        self.cursor.wait_async().await
    }

    /// Lends the next update, if there is one now. It stays the next until it is consumed or received.
    /// An event is copied out of the log, so that a stalled transport keeps no segment mapped.
    pub fn peek(&mut self) -> Result<Option<&Update>> {
        self.cursor.peek()
    }

    /// Takes the update that [`peek`](Self::peek) has just lent, and does nothing if there is none.
    pub fn consume(&mut self) {
        self.cursor.consume_peeked();
    }

    /// The position of the last event taken, or else where the follower started.
    pub fn position(&self) -> StreamPosition {
        self.cursor.position
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower")
            .field("stream", &self.cursor.stream.name)
            .field("position", &self.position())
            .finish()
    }
}
