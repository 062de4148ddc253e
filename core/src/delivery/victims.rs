//! The order in which a full queue gives up its ephemeral records.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::cell::{State, Ticket};
use super::order::Order;
use super::record::Key;

/// A cell's state, index and key.
type SeenCell = (State, usize, Option<Key>);

/// Ranks cells: superseded records first, and among equals the oldest.
///
/// The ranks are hints (D8). The consumer does not update them, so one may belong to a record that has
/// left, which `try_evict` sees by its ticket. A cell has at most one rank and one key, so nothing grows.
pub(super) struct Victims {
    order: Order,
    /// The cell of each key's newest record. Callers choose the keys, so the hasher is seeded at random.
    newest: HashMap<Key, u32, RandomState>,
    /// The inverse of `newest`.
    keys: Box<[Option<Key>]>,
    /// The buffer of [`update_all`](Self::update_all), kept so that steady traffic allocates nothing.
    seen: Vec<SeenCell>,
}

impl Victims {
    pub(super) fn new(cells: usize) -> Self {
        Self {
            order: Order::new(cells),
            newest: HashMap::default(),
            keys: vec![None; cells].into(),
            seen: Vec::new(),
        }
    }

    /// The cell to evict from, and the ticket that it is thought to hold.
    #[inline]
    pub(super) fn best(&mut self) -> Option<(usize, Ticket)> {
        self.order.best().map(|(cell, ticket)| (cell, Ticket(ticket)))
    }

    /// Notes that a record with `key` is arriving.
    #[inline]
    pub(super) fn supersede_newest(&mut self, key: Key) {
        if let Some(&cell) = self.newest.get(&key) {
            self.order.supersede(cell as usize);
        }
    }

    /// Notes what `cell` holds now. Cells may come more than once, and in any order. That of their tickets is quickest.
    #[inline]
    pub(super) fn update(&mut self, cell: usize, state: State, key: Option<Key>) {
        let ticket = state.is_ephemeral().then(|| state.ticket());
        if ticket == self.ticket(cell) {
            return;
        }
        let key = ticket.and(key);
        if let Some(old) = self.keys[cell].take().filter(|&old| Some(old) != key) {
            self.newest.remove(&old);
        }
        self.order.remove(cell);
        ticket.inspect(|ticket| self.order.insert(cell, ticket.0));
        if let Some(key) = key {
            self.keep_newest_of_key(cell, key);
        }
    }

    /// As [`update`](Self::update), for the cells that `look` adds to a list in any order.
    pub(super) fn update_all(&mut self, look: impl FnOnce(&mut Vec<SeenCell>)) {
        let mut seen = std::mem::take(&mut self.seen);
        look(&mut seen);
        seen.sort_unstable();
        seen.drain(..).for_each(|(state, cell, key)| self.update(cell, state, key));
        self.seen = seen;
    }

    /// Decides whether `cell` or the one known so far has the newest record of `key`.
    fn keep_newest_of_key(&mut self, cell: usize, key: Key) {
        self.keys[cell] = Some(key);
        let Some(rival) = self.newest.insert(key, cell as u32) else { return };
        let mut loser = rival as usize;
        if loser == cell {
            return;
        }
        if self.ticket(loser) > self.ticket(cell) {
            self.newest.insert(key, rival);
            loser = cell;
        }
        self.keys[loser] = None;
        self.order.supersede(loser);
    }

    fn ticket(&self, cell: usize) -> Option<Ticket> {
        self.order.ticket(cell).map(Ticket)
    }
}
