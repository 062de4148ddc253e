//! A lock-free set of cells that may be worth a look, to find one without scanning them all.

use crate::sync::shim::Ordering::SeqCst;
use crate::sync::shim::{self, AtomicU64, MODEL};

const FANOUT: usize = if MODEL { 2 } else { 32 };

const CHILDREN: u64 = (1 << FANOUT) - 1;
const DOUBTED: u64 = 1 << 32;
const VERSION: u64 = 1 << 33;

/// A tree of bitmaps. Marks outlive their reason, and go when a search finds them idle, so marking a
/// cell again is only a few loads.
///
/// A search must not wipe a mark that is just being relied on. So it first flags the node as doubted,
/// then looks at the children, and clears their bits only if the node is unchanged. A marker that
/// comes before the flag is seen by the look; one that comes after it changes the node. At no step is a
/// good mark hidden, wherever a thread may stop.
pub(super) struct Marks {
    /// Node `n` has the children `FANOUT * n + 1..`; the numbers past the last node are the cells. A
    /// word is a bit for each child, the flag, and a version that rises whenever the flag is lifted.
    nodes: Box<[AtomicU64]>,
}

fn settled(word: u64) -> u64 {
    (word & !DOUBTED).wrapping_add(VERSION)
}

impl Marks {
    pub(super) fn new(cells: usize) -> Self {
        let nodes = (cells - 1).div_ceil(FANOUT - 1).max(1);
        Self { nodes: (0..nodes).map(|_| AtomicU64::new(0)).collect() }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.nodes[0].load(SeqCst) & CHILDREN == 0
    }

    /// Marks `cell`. What makes it worth a look was written before, with `SeqCst`.
    #[inline]
    pub(super) fn mark(&self, cell: usize) {
        let mut child = self.nodes.len() + cell;
        while child > 0 {
            let (parent, bit) = ((child - 1) / FANOUT, 1 << ((child - 1) % FANOUT));
            let mark = |word| (word & (bit | DOUBTED) != bit).then(|| settled(word) | bit);
            if self.nodes[parent].fetch_update(SeqCst, SeqCst, mark).is_ok() {
                shim::write_then_read();
            }
            child = parent;
        }
    }

    /// Calls `look` on marked cells until it gives an answer. Those that gave none lose their mark.
    pub(super) fn search<T>(&self, mut look: impl FnMut(usize) -> Option<T>) -> Option<T> {
        let mut answer = None;
        self.search_under(0, &mut |cell| {
            answer = look(cell);
            answer.is_some()
        });
        answer
    }

    fn search_under(&self, at: usize, found: &mut impl FnMut(usize) -> bool) -> Search {
        let Some(node) = self.nodes.get(at) else {
            return if found(at - self.nodes.len()) { Search::Found } else { Search::Emptied };
        };
        let doubted = node.fetch_or(DOUBTED, SeqCst) | DOUBTED;
        shim::write_then_read();
        let (mut unseen, mut kept, mut outcome) = (doubted & CHILDREN, doubted, Search::Passed);
        while unseen != 0 && outcome != Search::Found {
            let child = unseen.trailing_zeros() as usize;
            unseen &= unseen - 1;
            match self.search_under(FANOUT * at + 1 + child, found) {
                Search::Emptied => kept &= !(1 << child),
                other => outcome = other,
            }
        }
        let cleared = node.compare_exchange(doubted, settled(kept), SeqCst, SeqCst).is_ok();
        if cleared && kept & CHILDREN == 0 { Search::Emptied } else { outcome }
    }
}

#[derive(PartialEq)]
enum Search {
    Found,
    /// Nothing was found, and no mark is left below.
    Emptied,
    /// Nothing was found, but another thread has been here meanwhile.
    Passed,
}
