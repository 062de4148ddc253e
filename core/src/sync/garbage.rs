//! What has been unlinked, and is dropped once no pinned thread can still be reading it.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ptr;

use super::epoch::{Epochs, Stamp};
use super::shim::Ordering::{Acquire, Relaxed, Release};
use super::shim::{AtomicPtr, Mutex};

pub(crate) struct Garbage {
    /// A stack that any thread pushes to, and the holder of `waiting` takes whole.
    newest: AtomicPtr<Node>,
    /// About oldest first.
    waiting: Mutex<VecDeque<(Stamp, Box<dyn Send>)>>,
}

struct Node {
    stamp: Stamp,
    value: Box<dyn Send>,
    older: *mut Node,
}

impl Garbage {
    pub(crate) fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), waiting: Mutex::new(VecDeque::new()) }
    }

    /// It takes no lock.
    pub(crate) fn add(&self, stamp: Stamp, value: Box<dyn Send>) {
        let node = Box::into_raw(Box::new(Node { stamp, value, older: ptr::null_mut() }));
        let link = |older| {
            // SAFETY: nobody else has the node until the swap succeeds.
            unsafe { (*node).older = older };
            Some(node)
        };
        // Releases the node to the swap in `collect`. The older nodes are not read here.
        let _ = self.newest.fetch_update(Release, Relaxed, link);
    }

    /// Drops up to `count` values that no thread can reach, and says whether more may be left. It leaves
    /// them to another thread that is at it already.
    pub(crate) fn collect(&self, epochs: &Epochs, count: usize) -> bool {
        let Some(mut waiting) = self.waiting.try_lock() else { return false };
        // Pairs with `add`.
        let (mut next, known) = (self.newest.swap(ptr::null_mut(), Acquire), waiting.len());
        while !next.is_null() {
            // SAFETY: it came from a box, and the swap has made it this thread's alone.
            let Node { stamp, value, older } = *unsafe { Box::from_raw(next) };
            waiting.push_back((stamp, value));
            next = older;
        }
        waiting.make_contiguous()[known..].reverse();
        let horizon = epochs.horizon();
        let passed = waiting.iter().take(count).take_while(|one| one.0 < horizon).count();
        waiting.drain(..passed);
        if waiting.is_empty() {
            waiting.shrink_to(64);
        }
        passed == count
    }
}
