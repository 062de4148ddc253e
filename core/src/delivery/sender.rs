//! The producers' handle.

use std::fmt;
use std::sync::Arc;

use super::channel::Channel;
use super::reader::Reader;
use super::ring::Ring;
use super::{Class, Record, Refused};
use crate::sync::shim::{self, Ordering::SeqCst};

/// Puts records in a delivery queue. Clone it or share it; no call waits for the consumer.
///
/// When the last sender is dropped, the receiver still gets what is queued, and then finishes.
pub struct Sender {
    channel: Arc<Channel>,
}

impl Sender {
    pub(super) fn new(channel: Arc<Channel>) -> Self {
        Self { channel }
    }

    /// Adds `record` at the back. Lock-free.
    ///
    /// A full queue evicts one ephemeral record for it: the oldest whose coalesce key has a newer
    /// record, queued or arriving, or else the oldest of all.
    ///
    /// # Errors
    /// Hands the record back if the queue is closed, or is full and holds nothing to evict.
    #[inline(always)] // A call would copy the record, which costs a sixth of an enqueue and receive.
    pub fn enqueue(&self, record: Record) -> Result<(), Refused> {
        let ring = self.channel.ring.load();
        let Some(ring) = ring.as_ref() else { return Err(Refused::Closed(record)) };
        if let Err(record) = ring.enqueue(record) {
            self.refuse_or_retry(ring.is_retired(), record)?;
        }
        self.channel.wake();
        Ok(())
    }

    /// A `retired` ring may have refused only because `retire` discarded its victims during the call.
    /// The queue itself may have room, so the record is offered to the ring that replaced it (D9).
    #[inline(never)]
    fn refuse_or_retry(&self, mut retired: bool, mut record: Record) -> Result<(), Refused> {
        while retired {
            let ring = self.channel.ring.load();
            let Some(ring) = ring.as_ref() else { return Err(Refused::Closed(record)) };
            match ring.enqueue(record) {
                Ok(()) => return Ok(()),
                Err(back) => (retired, record) = (ring.is_retired(), back),
            }
        }
        Err(match record.class() {
            Class::Ephemeral => Refused::Dropped(record),
            Class::Enduring | Class::Control => Refused::Overflow(record),
        })
    }

    /// Makes `control` the whole content of the queue, in one step. Takes time in proportion to the
    /// capacity.
    ///
    /// The consumer should resume from its [`delivered`](super::Receiver::delivered) sequence, read
    /// when it meets this record. A record of another class is queued as what it is.
    ///
    /// # Errors
    /// [`Refused::Closed`], with the record, if the queue is closed.
    pub fn repair(&self, control: Record) -> Result<(), Refused> {
        if self.is_closed() {
            return Err(Refused::Closed(control));
        }
        let ring = Arc::new(Ring::new(self.capacity()));
        ring.enqueue(control).expect("a new ring has room");
        if self.channel.replace(Some(ring.clone())).is_some() {
            return Ok(());
        }
        let mut reader = Reader::new(ring);
        reader.find_front();
        Err(Refused::Closed(reader.take_front().expect("nobody else has seen this ring")))
    }

    /// Discards all that is queued, in one step, and says how many records that was. Takes time in
    /// proportion to the capacity.
    pub fn clear(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        self.channel.replace(Some(Arc::new(Ring::new(self.capacity())))).unwrap_or(0)
    }

    /// Ends sending and receiving, and discards all that is queued. Closing again does nothing.
    pub fn close(&self) {
        self.channel.replace(None);
    }

    /// Whether the queue was closed, or its receiver dropped.
    pub fn is_closed(&self) -> bool {
        self.channel.is_closed()
    }

    /// How many records are queued, unfinished enqueues included. Never above the capacity.
    pub fn len(&self) -> usize {
        self.channel.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many records fit.
    pub fn capacity(&self) -> usize {
        self.channel.capacity
    }
}

impl Clone for Sender {
    fn clone(&self) -> Self {
        self.channel.senders.fetch_add(1, SeqCst);
        Self::new(self.channel.clone())
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if self.channel.senders.fetch_sub(1, SeqCst) == 1 {
            shim::write_then_read();
            self.channel.wake();
        }
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("len", &self.len())
            .field("capacity", &self.capacity())
            .field("closed", &self.is_closed())
            .finish()
    }
}
