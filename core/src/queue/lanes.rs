//! Counts that each thread keeps for itself, so that a busy queue's calls raise them with plain stores.
//!
//! An atomic update costs as much as a hundred other instructions, and a cycle would make five for its counts.

use std::array::from_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::sync::once_box::OnceBox;
use crate::sync::shim::Ordering::{Acquire, Release};
use crate::sync::shim::{AtomicU64, MODEL, thread_index, tracks_pins};

/// Further threads use the queue's shared counters.
const LANES: usize = if MODEL { 3 } else { 16 };

#[derive(Clone, Copy)]
pub(super) enum Count {
    EnteredMessages,
    EnteredPayloadBytes,
    EnteredAttributeBytes,
    LeftMessages,
    LeftPayloadBytes,
    LeftAttributeBytes,
    /// Leases granted in the ring.
    Leased,
    /// Messages that left otherwise than by an ack in the ring. Those acks are what remains of `LeftMessages`,
    /// so the commonest call has no count of its own to raise.
    Others,
}

pub(super) struct Lanes {
    lanes: OnceBox<[Lane; LANES]>,
    /// A cap needs counts that every thread sees at once. A thread that misses this flag for a call only
    /// counts in its lane once more, so the loom models leave it out.
    is_closed: AtomicBool,
}

/// Written only by the thread with its index.
#[repr(align(64))]
pub(super) struct Lane([AtomicU64; 8]);

impl Lanes {
    pub(super) fn new() -> Self {
        Self { lanes: OnceBox::new(), is_closed: false.into() }
    }

    #[cold]
    pub(super) fn open(&self) {
        if tracks_pins() && !self.is_closed.load(Relaxed) {
            self.lanes.get_or_init(|| from_fn(|_| Lane(from_fn(|_| AtomicU64::new(0)))));
        }
    }

    /// For good. What they have counted stays.
    #[inline]
    pub(super) fn close(&self) {
        if !self.is_closed.load(Relaxed) {
            self.is_closed.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn own(&self) -> Option<&Lane> {
        self.all().get(thread_index()).filter(|_| !self.is_closed.load(Relaxed))
    }

    #[inline]
    pub(super) fn sum(&self, count: Count) -> u64 {
        // Pairs with `Lane::add`. So whoever has seen a message leave sees it enter.
        self.all().iter().map(|lane| lane.0[count as usize].load(Acquire)).sum()
    }

    #[inline(always)]
    fn all(&self) -> &[Lane] {
        tracks_pins().then(|| self.lanes.get()).flatten().map_or(&[], |lanes| lanes)
    }
}

impl Lane {
    #[inline(always)]
    pub(super) fn add(&self, count: Count, amount: u64) {
        let own = &self.0[count as usize];
        // Only this thread writes it, so the load needs no ordering.
        own.store(own.load(Relaxed) + amount, Release);
    }
}
