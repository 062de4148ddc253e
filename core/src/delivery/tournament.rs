//! The lowest of a fixed number of ranks, any of which can change in logarithmic time.

use std::hint::select_unpredictable;

const UNRANKED: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Entrant {
    rank: u64,
    index: usize,
}

/// A binary tree in an array. Node 1 is the root, node `n` holds the winner of `2n` and `2n + 1`, and
/// the second half of the array is the entrants.
pub(super) struct Tournament(Box<[Entrant]>);

impl Tournament {
    pub(super) fn new(entrants: usize) -> Self {
        Self(vec![Entrant { rank: UNRANKED, index: 0 }; 2 * entrants].into())
    }

    /// The index and rank of the winner, if any entrant has a rank.
    #[inline]
    pub(super) fn lowest(&self) -> Option<(usize, u64)> {
        let Entrant { rank, index } = self.0[1];
        (rank != UNRANKED).then_some((index, rank))
    }

    #[inline]
    pub(super) fn set(&mut self, index: usize, rank: Option<u64>) {
        let mut winner = Entrant { rank: rank.unwrap_or(UNRANKED), index };
        let mut node = self.leaf(index);
        while node > 1 {
            self.0[node] = winner;
            let rival = self.0[node ^ 1];
            let lost = rival.rank < winner.rank;
            winner.rank = select_unpredictable(lost, rival.rank, winner.rank);
            winner.index = select_unpredictable(lost, rival.index, winner.index);
            node /= 2;
        }
        self.0[1] = winner;
    }

    /// A quicker [`set`](Self::set) for a rank that falls: it stops at the first match it loses.
    #[inline]
    pub(super) fn lower(&mut self, index: usize, rank: u64) {
        let mut node = self.leaf(index);
        while node > 0 && rank < self.0[node].rank {
            self.0[node] = Entrant { rank, index };
            node /= 2;
        }
    }

    fn leaf(&self, index: usize) -> usize {
        self.0.len() / 2 + index
    }
}
