//! Encoded replies on their way to the client.
//!
//! A reply is encoded at once, even if it must wait for a sync, so holding it costs only an offset.
//! Offsets count from the connection's first byte of output. The bytes are kept in chunks, so nothing
//! that is done to them takes longer when more of them wait.

use std::collections::VecDeque;
use std::mem;

use leaseq::{Lease, Receipt};

use super::reply::{Refusal, ReplyEncoder};
use super::unsent::UnsentLeases;
use crate::served::ServedQueue;

/// What an idle client may keep of its buffer.
const IDLE_BYTES: usize = 2 << 10;
/// The size at which a chunk is closed.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Outbox<E> {
    /// The closed chunks, none of them empty, and the sum of their lengths.
    closed: VecDeque<Vec<u8>>,
    closed_bytes: usize,
    /// The open chunk, which follows them.
    out: E,
    /// The offset of the first chunk, and how much of that chunk has been sent.
    start: u64,
    sent: usize,
    /// The replies that wait for a sync: the offset of the first, and how many they are.
    held: Option<(u64, u64)>,
    leases: UnsentLeases,
}

impl<E: ReplyEncoder> Outbox<E> {
    /// The open chunk, to append to.
    #[inline]
    pub(super) fn encoder(&mut self) -> &mut E {
        if self.out.as_bytes().len() >= CHUNK_BYTES {
            self.close_chunk();
        }
        &mut self.out
    }

    /// Appends up to [`CHUNK_BYTES`] of a payload.
    #[inline]
    pub(super) fn append(&mut self, bytes: &[u8]) {
        if self.out.as_bytes().len() + bytes.len() > CHUNK_BYTES {
            self.close_chunk();
        }
        self.out.buffer().extend_from_slice(bytes);
    }

    /// The offset after the last byte.
    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.start + (self.closed_bytes + self.out.as_bytes().len()) as u64
    }

    /// The next bytes that may be sent: at most a chunk, and none of a held reply.
    pub(super) fn sendable(&self) -> &[u8] {
        let first = self.first_chunk();
        let end = self.held.map_or(first.len(), |held| (held.0 - self.start) as usize);
        &first[self.sent..end.min(first.len()).min(self.sent + CHUNK_BYTES)]
    }

    /// How many bytes have not been sent, held or not.
    #[inline]
    pub(super) fn unsent_bytes(&self) -> usize {
        self.closed_bytes + self.out.as_bytes().len() - self.sent
    }

    /// The memory that it takes.
    #[inline]
    pub(super) fn allocated_bytes(&mut self) -> usize {
        self.closed_bytes + self.out.buffer().capacity() + self.leases.allocated_bytes()
    }

    /// Notes leases that are about to be written into the newest reply.
    pub(super) fn add_leases(&mut self, queue: &ServedQueue, leases: &[Lease]) {
        self.leases.add(queue, leases);
    }

    /// Ends the newest reply, whose `rows` were written from `start` on, by putting its header before
    /// them.
    pub(super) fn finish_listing(&mut self, start: u64, rows: usize) {
        let (open_start, length) =
            (self.start + self.closed_bytes as u64, self.out.as_bytes().len());
        self.out.listing(rows);
        let header_bytes = self.out.as_bytes().len() - length;
        if let Some(at) = start.checked_sub(open_start) {
            self.out.buffer()[at as usize..].rotate_right(header_bytes);
        } else {
            let (header, mut chunk_start) = (self.out.buffer().drain(length..), open_start);
            let chunk = self.closed.iter_mut().rev().find(|chunk| {
                chunk_start -= chunk.len() as u64;
                chunk_start <= start
            });
            let (chunk, at) = (chunk.expect("it is unsent"), (start - chunk_start) as usize);
            chunk.reserve_exact(header_bytes);
            chunk.splice(at..at, header);
            self.closed_bytes += header_bytes;
        }
        self.leases.finish(self.end());
    }

    /// Removes the output from `offset` on, none of which has been sent. False if it has removed only
    /// the last chunk, and must be called again.
    pub(super) fn cut_back(&mut self, offset: u64) -> bool {
        if let Some(length) = offset.checked_sub(self.start + self.closed_bytes as u64) {
            self.out.buffer().truncate(length as usize);
            return true;
        }
        *self.out.buffer() = self.closed.pop_back().unwrap_or_default();
        self.closed_bytes -= self.out.as_bytes().len();
        false
    }

    /// Holds the reply that starts at `start`, until [`confirm`](Self::confirm) or
    /// [`revoke`](Self::revoke).
    pub(super) fn hold(&mut self, start: u64) {
        self.held.get_or_insert((start, 0)).1 += 1;
    }

    pub(super) fn confirm(&mut self) {
        self.held = None;
    }

    /// Replaces each held reply with `refusal`, and returns how many there were.
    pub(super) fn revoke(&mut self, refusal: &Refusal) -> u64 {
        let Some((start, count)) = self.held.take() else { return 0 };
        while !self.cut_back(start) {}
        // A failed sync stops the engine, so the leases in these replies cannot be released.
        self.leases.forget_after(start);
        (0..count).for_each(|_| self.encoder().refusal(refusal));
        count
    }

    pub(super) fn mark_sent(&mut self, count: usize) {
        assert!(self.held.is_none(), "no reply is sent before its sync");
        self.sent += count;
        self.leases.forget_until(self.start + self.sent as u64);
        if self.sent == self.first_chunk().len() {
            self.drop_first_chunk();
        }
    }

    /// Frees the first chunk, sent or not.
    pub(super) fn drop_first_chunk(&mut self) {
        (self.start, self.sent) = (self.start + self.first_chunk().len() as u64, 0);
        match self.closed.pop_front() {
            Some(chunk) => self.closed_bytes -= chunk.len(),
            None => self.out.buffer().clear(),
        }
    }

    /// Gives back the memory of large replies that have been sent.
    pub(super) fn shrink(&mut self) {
        if self.unsent_bytes() == 0 {
            self.closed.shrink_to_fit();
            if self.out.buffer().capacity() > IDLE_BYTES {
                *self.out.buffer() = Vec::new();
            }
        }
        self.leases.shrink();
    }

    pub(super) fn take_unsent_leases(
        &mut self,
    ) -> impl Iterator<Item = (ServedQueue, Receipt)> + use<E> {
        mem::take(&mut self.leases).into_leases()
    }

    #[inline]
    fn first_chunk(&self) -> &[u8] {
        self.closed.front().map_or(self.out.as_bytes(), Vec::as_slice)
    }

    fn close_chunk(&mut self) {
        let mut chunk = mem::take(self.out.buffer());
        chunk.shrink_to_fit();
        self.closed_bytes += chunk.len();
        self.closed.extend(Some(chunk).filter(|chunk| !chunk.is_empty()));
    }
}
