//! Following a stream across lost connections.

use std::time::{Duration, Instant};
use std::{fmt, io};

use leaseq::{Result, StreamPosition, Update, internal};

use super::call::Effect;
use super::connection::Connection;
use super::handle::Client;
use super::request::Request;
use super::rows;
use crate::resp::{Value, error_from_reply};

/// A follower of a server's stream, from [`Client::follow`].
///
/// It gets what a [`Follower`](leaseq::Follower) gets: every event once and in order, and deltas while
/// it is live. When its connection is lost it resumes on a new one, and says so with an
/// [`Update::Reset`]. After an error it may be asked again, and goes on from where it was.
pub struct RemoteFollower {
    client: Client,
    stream: String,
    position: StreamPosition,
    feed: Option<Feed>,
}

/// A connection that follows.
struct Feed {
    connection: Connection,
    /// When the server was last heard, or pinged.
    quiet_since: Instant,
    is_pinged: bool,
}

enum Heard {
    Push(Vec<Value>),
    Nothing,
    Lost,
}

impl RemoteFollower {
    pub(super) fn start(client: Client, stream: &str, position: StreamPosition) -> Result<Self> {
        let mut follower = Self { client, stream: stream.to_owned(), position, feed: None };
        follower.subscribe().map(|()| follower)
    }

    /// Blocks until the next update.
    pub fn receive(&mut self) -> Result<Update> {
        loop {
            if let Some(update) = self.receive_timeout(Duration::MAX)? {
                return Ok(update);
            }
        }
    }

    /// Waits this long for the next update. Reconnecting may take longer.
    pub fn receive_timeout(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let (began, patience) = (Instant::now(), self.client.pool.options.reply_timeout);
        loop {
            let Some(feed) = &mut self.feed else { return self.resume().map(Some) };
            match feed.listen(timeout.saturating_sub(began.elapsed()), patience) {
                Heard::Push(push) => return self.accept(&push).map(Some),
                Heard::Nothing if began.elapsed() >= timeout => return Ok(None),
                Heard::Nothing => {}
                Heard::Lost => {
                    self.feed = None;
                    self.client.pool.forget_idle();
                }
            }
        }
    }

    /// The position of the last event that was received, or else the one it started from.
    pub fn position(&self) -> StreamPosition {
        self.position
    }

    fn subscribe(&mut self) -> Result<()> {
        let request = Request::on("S.FOLLOW", &self.stream).shown(self.position).with("FULL");
        let (connection, ()) = self.client.pool.call_and_keep(&request, Effect::Reads, rows::ok)?;
        self.feed = Some(Feed { connection, quiet_since: Instant::now(), is_pinged: false });
        Ok(())
    }

    fn resume(&mut self) -> Result<Update> {
        let tip = self.client.tip(&self.stream)?.seq();
        self.subscribe().map(|()| internal::reset(self.position.seq(), tip))
    }

    fn accept(&mut self, push: &[Value]) -> Result<Update> {
        let Some(update) = rows::update(push) else {
            self.feed = None;
            return Err(match push.iter().map(Value::as_str).collect::<Vec<_>>()[..] {
                [Some("error"), Some(word), Some(text), ..] => {
                    error_from_reply(&format!("{word} {text}"))
                }
                _ => self.client.pool.unreadable(Request::on("S.FOLLOW", &self.stream)),
            });
        };
        if let Update::Event(event) = &update {
            self.position = event.position();
        }
        Ok(update)
    }
}

impl Feed {
    /// Waits up to `wait`. A server that is silent for `patience` is pinged, and given up after as
    /// long again.
    fn listen(&mut self, wait: Duration, patience: Duration) -> Heard {
        let wait = wait.min(patience.saturating_sub(self.quiet_since.elapsed()));
        let (heard, is_pinged) = match self.connection.receive(wait) {
            Ok(Value::Push(push)) if !rows::is_newer_push(&push) => (Heard::Push(push), false),
            Ok(_) => (Heard::Nothing, false),
            Err(error) if error.kind() != io::ErrorKind::TimedOut => return Heard::Lost,
            Err(_) if self.quiet_since.elapsed() < patience => return Heard::Nothing,
            Err(_) if self.is_pinged => return Heard::Lost,
            Err(_) => match self.connection.send(&Request::new("PING")) {
                Ok(()) => (Heard::Nothing, true),
                Err(_) => return Heard::Lost,
            },
        };
        (self.quiet_since, self.is_pinged) = (Instant::now(), is_pinged);
        heard
    }
}

impl fmt::Debug for RemoteFollower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteFollower")
            .field("stream", &self.stream)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
