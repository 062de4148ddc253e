//! Cells in the order of their tickets, and the first of them that is superseded.

use super::tournament::Tournament;

/// Records mostly arrive in order and leave from near the front, so a list is quicker than a tree. A cursor
/// moves along it to the first superseded cell, and passes each other cell once. Only a cell that is superseded
/// behind the cursor needs the tournament.
pub(super) struct Order {
    /// A circular list. The last node is no cell, and stands before the first and after the last.
    nodes: Box<[Node]>,
    cursor: usize,
    /// How many cells from the cursor on are superseded.
    superseded_ahead: usize,
    superseded_behind: Tournament,
}

#[derive(Clone, Copy)]
struct Node {
    /// [`UNLISTED`] if the cell is not in the list.
    ticket: u64,
    previous: u32,
    next: u32,
    is_behind: bool,
    is_superseded: bool,
}

const UNLISTED: u64 = u64::MAX;

impl Order {
    pub(super) fn new(cells: usize) -> Self {
        let (previous, next) = (cells as u32, cells as u32);
        let node =
            Node { ticket: UNLISTED, previous, next, is_behind: false, is_superseded: false };
        let (nodes, superseded_behind) = (vec![node; cells + 1].into(), Tournament::new(cells));
        Self { nodes, cursor: cells, superseded_ahead: 0, superseded_behind }
    }

    #[inline]
    pub(super) fn ticket(&self, cell: usize) -> Option<u64> {
        Some(self.nodes[cell].ticket).filter(|&ticket| ticket != UNLISTED)
    }

    /// The first superseded cell, or else the first of all, with its ticket.
    #[inline]
    pub(super) fn best(&mut self) -> Option<(usize, u64)> {
        if let Some(best) = self.superseded_behind.lowest() {
            return Some(best);
        }
        let mut cell = self.nodes[self.end()].next as usize;
        if self.superseded_ahead > 0 {
            while let node @ Node { is_superseded: false, .. } = &mut self.nodes[self.cursor] {
                (node.is_behind, self.cursor) = (true, node.next as usize);
            }
            cell = self.cursor;
        }
        Some((cell, self.ticket(cell)?))
    }

    /// `cell` is not in the list. Its cost follows the number of cells with later tickets.
    #[inline]
    pub(super) fn insert(&mut self, cell: usize, ticket: u64) {
        let (end, mut next) = (self.end(), self.end());
        let previous = loop {
            match self.nodes[next].previous as usize {
                previous if previous != end && self.nodes[previous].ticket > ticket => {
                    next = previous
                }
                previous => break previous,
            }
        };
        let is_behind = self.nodes[next].is_behind;
        self.nodes[cell] = Node {
            ticket,
            previous: previous as u32,
            next: next as u32,
            is_behind,
            is_superseded: false,
        };
        (self.nodes[previous].next, self.nodes[next].previous) = (cell as u32, cell as u32);
        if self.cursor == next {
            self.cursor = cell;
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, cell: usize) {
        let Node { ticket, previous, next, is_behind, is_superseded } = self.nodes[cell];
        if ticket == UNLISTED {
            return;
        }
        self.nodes[cell].ticket = UNLISTED;
        (self.nodes[previous as usize].next, self.nodes[next as usize].previous) = (next, previous);
        if self.cursor == cell {
            self.cursor = next as usize;
        }
        match (is_superseded, is_behind) {
            (true, true) => self.superseded_behind.set(cell, None),
            (true, false) => self.superseded_ahead -= 1,
            (false, _) => {}
        }
    }

    #[inline]
    pub(super) fn supersede(&mut self, cell: usize) {
        let node = &mut self.nodes[cell];
        if node.ticket != UNLISTED && !std::mem::replace(&mut node.is_superseded, true) {
            match node.is_behind {
                true => self.superseded_behind.lower(cell, node.ticket),
                false => self.superseded_ahead += 1,
            }
        }
    }

    #[inline]
    fn end(&self) -> usize {
        self.nodes.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn agrees_with_a_plain_search() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut order, mut plain) = (Order::new(12), BTreeMap::<usize, (bool, u64)>::new());
            for step in 0..200 {
                let cell = random.usize(..12);
                if random.u8(..3) == 0 {
                    order.supersede(cell);
                    plain.entry(cell).and_modify(|(is_latest, _)| *is_latest = false);
                } else if plain.remove(&cell).is_some() {
                    order.remove(cell);
                } else {
                    let ticket = (step + random.u64(..20)) * 12 + cell as u64;
                    order.insert(cell, ticket);
                    plain.insert(cell, (true, ticket));
                }
                let best =
                    plain.iter().min_by_key(|it| it.1).map(|(&cell, &(_, ticket))| (cell, ticket));
                assert_eq!(order.best(), best, "seed {seed}");
            }
        }
    }
}
