//! Fan-out for a journal that lives outside the engine.

mod audience;
mod deferral;
mod follower;
mod sessions;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

pub use follower::RelayFollower;

use crate::delivery::{Envelope, EnvelopeError, Record, parse_enduring};
use crate::error::{Error, Result};
use crate::sync::locks::{Mutex, MutexGuard};
use crate::sync::signal::Signal;
use deferral::{Deferral, deferrable};
use sessions::Sessions;

/// How many inputs are sent under one hold of the lock of the sessions, or in one poll.
const SLICE_INPUTS: usize = 256;

/// Passes an outside journal's envelopes on to the followers of each tenant's sessions.
///
/// It stores nothing and needs no engine. [`publish`](Self::publish) only checks and queues, so the
/// journal's feed never waits for followers; [`run`](Self::run) or [`pump`](Self::pump) does the
/// fan-out. Clones share the relay, and dropping the last closes it.
///
/// ```
/// use leaseq::{Relay, Update};
///
/// let relay = Relay::new(1024)?;
/// let mut follower = relay.follow("acme", "s-1", 6, 64)?;
///
/// let json = r#"{"type":"enduring_publication","tenant_id":"acme","session_id":"s-1",
///     "event_id":"e-7","journal_seq":7,"covered_through":7,"body":{}}"#;
/// relay.publish(json, 7)?;
/// relay.pump();
/// assert!(matches!(follower.receive()?, Update::Event(event) if event.payload() == json));
///
/// relay.lose_input();
/// relay.pump();
/// assert!(matches!(follower.receive()?, Update::Reset { delivered: 7, tip: 7, .. }));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Relay(Arc<Hub>);

struct Hub {
    capacity: usize,
    /// Locked before `inputs`, and held while they are sent, so that two pumps keep their order.
    sessions: Arc<Mutex<Sessions>>,
    /// `None` once closed.
    inputs: Mutex<Option<VecDeque<Input>>>,
    arrival: Signal,
}

enum Input {
    Event(Envelope),
    Delta { tenant: Box<str>, session: Box<str>, record: Record },
    Loss,
}

impl Input {
    fn delta(tenant: &str, session: &str, record: Record) -> Self {
        Self::Delta { tenant: tenant.into(), session: session.into(), record }
    }
}

impl Relay {
    /// A relay whose own queue holds up to `capacity` inputs. Fails if that is 0.
    pub fn new(capacity: usize) -> Result<Self> {
        if capacity == 0 {
            return Err(Error::invalid("a relay cannot have a capacity of 0; choose at least 1"));
        }
        let (sessions, inputs) = (Arc::default(), Mutex::new(Some(VecDeque::new())));
        Ok(Self(Arc::new(Hub { capacity, sessions, inputs, arrival: Signal::new() })))
    }

    /// Checks an envelope as [`parse_enduring`] does, and queues its bytes, unaltered, for the
    /// followers of its session.
    ///
    /// False if the relay is closed, or if its queue was full, which counts as
    /// [lost input](Self::lose_input). Either way the caller just carries on.
    pub fn publish(&self, bytes: impl Into<Bytes>, committed: u64) -> Result<bool, EnvelopeError> {
        let envelope = parse_enduring(deferrable(bytes.into()), committed)?;
        Ok(self.0.queue(Input::Event(envelope)))
    }

    /// Queues an ephemeral update for the followers of a session.
    ///
    /// False if it was dropped. That happens once the queue is half full, to leave events their room.
    pub fn emit(&self, tenant: &str, session: &str, payload: impl Into<Bytes>) -> bool {
        self.0.queue(Input::delta(tenant, session, Record::ephemeral(deferrable(payload.into()))))
    }

    /// As [`emit`](Self::emit), for an update that supersedes earlier ones with the same key.
    pub fn emit_keyed(
        &self,
        tenant: &str,
        session: &str,
        key: impl AsRef<[u8]>,
        payload: impl Into<Bytes>,
    ) -> bool {
        let record = Record::ephemeral(deferrable(payload.into())).coalesce_key(key);
        self.0.queue(Input::delta(tenant, session, record))
    }

    /// Says that envelopes may have been missed, as after the feed has reconnected. The relay clears
    /// its own queue, and its next pump resets every follower.
    pub fn lose_input(&self) {
        self.0.queue(Input::Loss);
    }

    /// Follows a session from just after the sequence `after`, with room for `capacity` updates.
    ///
    /// The room is allocated at once, at about 80 bytes an update, and again at each reset.
    ///
    /// Follow first, then read what the journal already has, and then [`resume`](RelayFollower::resume).
    ///
    /// # Errors
    /// The relay is closed, or the capacity is not 1 to 4,194,304.
    pub fn follow(
        &self,
        tenant: &str,
        session: &str,
        after: u64,
        capacity: usize,
    ) -> Result<RelayFollower> {
        RelayFollower::new(self.0.sessions.clone(), tenant, session, after, capacity)
    }

    /// Sends what is queued now, and says how many inputs that was. Never waits for a follower.
    pub fn pump(&self) -> usize {
        let (queued, mut sent) = (self.0.inputs.lock().as_ref().map_or(0, VecDeque::len), 0);
        while sent < queued
            && let count @ 1.. = self.0.send((queued - sent).min(SLICE_INPUTS))
        {
            sent += count;
        }
        sent
    }

    /// Pumps whatever arrives, and blocks until the relay is closed.
    pub fn run(&self) {
        loop {
            let sleeper = self.0.arrival.listen();
            match self.0.is_idle() {
                None => return,
                Some(true) => sleeper.wait(None),
                Some(false) => _ = self.pump(),
            }
        }
    }

    /// The async twin of [`run`](Self::run). Safe to cancel.
    pub async fn run_async(&self) {
        loop {
            let sleeper = self.0.arrival.listen();
            match self.0.is_idle() {
                None => return,
                Some(true) => sleeper.wait_async(None).await,
                Some(false) => {
                    self.0.send(SLICE_INPUTS);
                    futures_lite::future::yield_now().await;
                }
            }
        }
    }

    /// Discards what is queued, and ends [`run`](Self::run). Followers then fail as
    /// [`Closed`](crate::ErrorKind::Closed).
    pub fn close(&self) {
        self.0.close();
    }
}

impl Hub {
    /// Sends up to `limit` inputs, and says how many that was.
    fn send(&self, limit: usize) -> usize {
        let _deferral = Deferral::begin();
        let mut sessions = self.sessions.lock();
        let take = |queued: &mut VecDeque<Input>| {
            let inputs: Vec<_> = queued.drain(..limit.min(queued.len())).collect();
            if queued.is_empty() {
                queued.shrink_to(SLICE_INPUTS);
            }
            inputs
        };
        let inputs = self.inputs.lock().as_mut().map(take).unwrap_or_default();
        let count = inputs.len();
        for input in inputs {
            match input {
                Input::Event(envelope) => {
                    let record =
                        Record::enduring(envelope.journal_seq(), envelope.encoded().clone());
                    sessions.send(envelope.tenant_id(), envelope.session_id(), record);
                }
                Input::Delta { tenant, session, record } => {
                    sessions.send(&tenant, &session, record)
                }
                Input::Loss => sessions.reset_all(),
            }
        }
        MutexGuard::unlock_fair(sessions);
        count
    }

    fn queue(&self, input: Input) -> bool {
        let _deferral = Deferral::begin();
        let mut open = self.inputs.lock();
        let Some(inputs) = open.as_mut() else { return false };
        let is_taken = match input {
            Input::Delta { .. } if inputs.len() >= self.capacity.div_ceil(2) => return false,
            Input::Delta { .. } => true,
            Input::Event(_) => inputs.len() < self.capacity,
            Input::Loss => false,
        };
        let lost = (!is_taken).then(|| std::mem::take(inputs));
        inputs.push_back(if is_taken { input } else { Input::Loss });
        drop(open);
        self.arrival.notify_all();
        drop(lost);
        is_taken
    }

    /// `None` once closed.
    fn is_idle(&self) -> Option<bool> {
        self.inputs.lock().as_ref().map(VecDeque::is_empty)
    }

    fn close(&self) {
        let _deferral = Deferral::begin();
        *self.inputs.lock() = None;
        self.sessions.lock().close();
        self.arrival.notify_all();
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("capacity", &self.0.capacity).finish_non_exhaustive()
    }
}
