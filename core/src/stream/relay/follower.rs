//! A follower of one session of a relay.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sessions::{Sessions, closed};
use crate::delivery::{self, Receiver, Record, Sender};
use crate::error::Result;
use crate::stream::{StreamEvent, Update};
use crate::sync::locks::Mutex;

/// Gets a session's envelopes once and in order, or else a reset. It never gets an [`Update::Tip`].
///
/// A reset comes when the follower overflows, when the relay loses input, and when a sequence is
/// skipped. The follower is listening again by then. Read the journal after `delivered`, to its end,
/// and [`resume`](Self::resume): the reset's `tip` is only the highest sequence that the relay has seen.
///
/// Its calls fail once the relay is closed. A future that is dropped has taken nothing.
pub struct RelayFollower {
    sessions: Arc<Mutex<Sessions>>,
    tenant: Box<str>,
    session: Box<str>,
    sender: Sender,
    receiver: Receiver,
    peeked: Option<Update>,
    delivered: u64,
}

impl RelayFollower {
    pub(super) fn new(
        sessions: Arc<Mutex<Sessions>>,
        tenant: &str,
        session: &str,
        delivered: u64,
        capacity: usize,
    ) -> Result<Self> {
        let (sender, receiver) = delivery::bounded(capacity)?;
        sessions.lock().join(tenant, session, sender.clone())?;
        let (tenant, session) = (tenant.into(), session.into());
        Ok(Self { sessions, tenant, session, sender, receiver, peeked: None, delivered })
    }

    /// Says that the events up to `seq` have been read from the journal, so none of them comes again.
    pub fn resume(&mut self, seq: u64) {
        self.delivered = self.delivered.max(seq);
        match &mut self.peeked {
            Some(Update::Event(event)) if event.seq() <= seq => self.peeked = None,
            Some(Update::Reset { delivered, tip }) => {
                (*delivered, *tip) = (self.delivered, self.delivered.max(*tip));
            }
            _ => {}
        }
    }

    /// The last sequence that was taken, or resumed from.
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    /// Takes the next update, and blocks until there is one.
    pub fn receive(&mut self) -> Result<Update> {
        self.receive_timeout(Duration::MAX)?.ok_or_else(closed)
    }

    /// The async twin of [`receive`](Self::receive).
    pub async fn receive_async(&mut self) -> Result<Update> {
        self.receive_timeout_async(Duration::MAX).await?.ok_or_else(closed)
    }

    /// Takes the next update, if there is one now.
    pub fn try_receive(&mut self) -> Result<Option<Update>> {
        self.peek()?;
        Ok(self.take())
    }

    /// Takes the next update, waiting up to `timeout` of real time for one.
    pub fn receive_timeout(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let start = Instant::now();
        while self.peek()?.is_none()
            && let Some(left) = timeout.checked_sub(start.elapsed())
        {
            self.peeked =
                self.receiver.next_timeout(left).and_then(|record| self.interpret(record));
        }
        Ok(self.take())
    }

    /// The async twin of [`receive_timeout`](Self::receive_timeout).
    pub async fn receive_timeout_async(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let start = Instant::now();
        while self.peek()?.is_none()
            && let Some(left) = timeout.checked_sub(start.elapsed())
        {
            let record = self.receiver.next_timeout_async(left).await;
            self.peeked = record.and_then(|record| self.interpret(record));
        }
        Ok(self.take())
    }

    /// Blocks until there is an update for [`peek`](Self::peek).
    pub fn wait(&mut self) -> Result<()> {
        while self.peek()?.is_none() {
            self.receiver.wait();
        }
        Ok(())
    }

    /// The async twin of [`wait`](Self::wait).
    pub async fn wait_async(&mut self) -> Result<()> {
        while self.peek()?.is_none() {
            self.receiver.wait_async().await;
        }
        Ok(())
    }

    /// Lends the next update, if there is one now. It stays the next until it is consumed or received.
    pub fn peek(&mut self) -> Result<Option<&Update>> {
        while self.peeked.is_none() {
            match self.receiver.try_next() {
                Some(record) => self.peeked = self.interpret(record),
                None if self.receiver.is_finished() => return Err(closed()),
                None => break,
            }
        }
        Ok(self.peeked.as_ref())
    }

    /// Takes the update that [`peek`](Self::peek) has just lent.
    pub fn consume(&mut self) {
        self.take();
    }

    fn take(&mut self) -> Option<Update> {
        if let Some(Update::Event(event)) = &self.peeked {
            self.delivered = event.seq();
        }
        self.peeked.take()
    }

    /// `None` for an event that the follower has had.
    fn interpret(&mut self, record: Record) -> Option<Update> {
        let delivered = self.delivered;
        if let Some(tip) = record.reset_tip() {
            // Before the journal is read, so that each event is found there or arrives here.
            self.sessions.lock().rejoin(&self.tenant, &self.session, self.sender.clone());
            return Some(Update::Reset { delivered, tip: tip.max(delivered) });
        }
        match record.seq() {
            None => Some(Update::Delta(record.into_bytes())),
            Some(seq) if seq <= delivered => None,
            Some(seq) if seq - delivered > 1 => Some(Update::Reset { delivered, tip: seq }),
            Some(seq) => Some(Update::Event(StreamEvent {
                position: seq.into(),
                payload: record.into_bytes(),
                attributes: None,
                appended_at: Default::default(),
            })),
        }
    }
}

impl Drop for RelayFollower {
    fn drop(&mut self) {
        self.sessions.lock().leave(&self.tenant, &self.session);
    }
}

impl fmt::Debug for RelayFollower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RelayFollower")
            .field("tenant", &self.tenant)
            .field("session", &self.session)
            .field("delivered", &self.delivered)
            .finish()
    }
}
