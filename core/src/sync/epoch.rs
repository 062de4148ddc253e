//! Knowing when every thread that could have seen something has moved on.
//!
//! A thread *pins* its [`Reader`] while it follows shared pointers. Whoever has unlinked something takes a
//! [`Stamp`]. Once that lies before the [`horizon`](Epochs::horizon), each pin that could have reached the
//! thing has ended, and all that was done under those pins is visible.
//!
//! Unlike crossbeam's, a pin here never collects, frees or allocates, and a stamp can be kept and asked
//! about. That lets callers reuse memory, and leaves all freeing to upkeep.

use crossbeam_utils::CachePadded;

use super::once_box::OnceBox;
use super::shim::Ordering::{Acquire, Release, SeqCst};
use super::shim::{AtomicBool, AtomicU64, fence, write_then_read};

const UNPINNED: u64 = u64::MAX;

/// A point in the order of pins. No two are equal, and none is zero or `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub(crate) u64);

pub(crate) struct Epochs {
    /// The next stamp.
    now: CachePadded<AtomicU64>,
    /// The list never shrinks. A thread that ends leaves its reader to the next.
    first: OnceBox<Reader>,
}

/// One thread's place in the list.
pub(crate) struct Reader {
    /// What `Epochs::now` was when the pin began, or earlier; or [`UNPINNED`].
    pinned_at: CachePadded<AtomicU64>,
    is_taken: AtomicBool,
    next: OnceBox<Reader>,
}

impl Epochs {
    pub(crate) fn new() -> Self {
        Self { now: AtomicU64::new(1).into(), first: OnceBox::new() }
    }

    /// A reader for the caller alone, until it [leaves](Reader::leave), and its place in the list. The caller
    /// sees all that the reader's last thread has done.
    pub(crate) fn join(&self) -> (&Reader, usize) {
        let (mut place, mut index) = (&self.first, 0);
        loop {
            let reader = place.get_or_init(Reader::new);
            if !reader.is_taken.load(SeqCst) && !reader.is_taken.swap(true, SeqCst) {
                // A `horizon` that misses this reader then comes before all that its pins will load.
                fence(SeqCst);
                return (reader, index);
            }
            (place, index) = (&reader.next, index + 1);
        }
    }

    /// `reader` is the caller's, and is not pinned.
    #[inline(always)]
    pub(crate) fn pin(&self, reader: &Reader) {
        // Pairs with `stamp`: a pin that is later than a stamp sees what was unlinked before that. If the
        // thread stalls before the swap, a `horizon` misses the pin, but so does the pin miss what has gone.
        reader.pinned_at.swap(self.now.load(Acquire), SeqCst);
        write_then_read();
    }

    /// Follows the `SeqCst` write that has put something out of reach.
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp(self.now.fetch_add(1, SeqCst))
    }

    /// Every pin that began before a lower stamp has ended. Its cost follows the number of threads.
    pub(crate) fn horizon(&self) -> Stamp {
        let now = self.now.load(SeqCst);
        fence(SeqCst);
        Stamp(self.readers().map(|reader| reader.pinned_at.load(SeqCst)).fold(now, u64::min))
    }

    /// Ends the pins of all threads but that of `own`. Only a forked child may, in which they do not exist.
    pub(crate) fn forget_others(&self, own: Option<&Reader>) {
        for other in self.readers().filter(|&it| own.is_none_or(|own| !std::ptr::eq(own, it))) {
            other.unpin();
            other.leave();
        }
    }

    fn readers(&self) -> impl Iterator<Item = &Reader> {
        std::iter::successors(self.first.get(), |reader| reader.next.get())
    }
}

impl Reader {
    fn new() -> Self {
        let (pinned_at, is_taken) = (AtomicU64::new(UNPINNED).into(), AtomicBool::new(false));
        Self { pinned_at, is_taken, next: OnceBox::new() }
    }

    #[inline(always)]
    pub(crate) fn unpin(&self) {
        // Pairs with the load in `horizon`.
        self.pinned_at.store(UNPINNED, Release);
    }

    /// It is not pinned.
    pub(crate) fn leave(&self) {
        self.is_taken.store(false, SeqCst);
    }
}
