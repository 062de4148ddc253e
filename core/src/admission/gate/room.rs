//! The room that one caller holds, and its wait in line for more.

use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Counts, Denied, Gate, Line, Trade, Waiter};
use crate::sync::shim::{AtomicBool, Ordering::SeqCst};
use crate::sync::signal::Signal;
use crate::sync::wait;

/// A place in a line, given up on drop.
struct Place<'a> {
    gate: &'a Gate,
    trade: Trade,
    waiter: Arc<Waiter>,
}

impl<'a> Place<'a> {
    #[cold]
    fn join(gate: &'a Gate, trade: Trade) -> Self {
        let line = &mut gate.lines.lock()[trade.line as usize];
        let is_first = AtomicBool::new(line.is_empty());
        let waiter = Arc::new(Waiter { is_first, signal: Signal::new() });
        line.push_back(waiter.clone());
        gate.word.fetch_or(trade.line.flag(), SeqCst);
        Self { gate, trade, waiter }
    }

    fn ask(&self) -> Option<Result<(), Denied>> {
        let answer = self.gate.trade(self.trade, self.waiter.is_first.load(SeqCst));
        Some(answer).filter(|answer| *answer != Err(Denied::NoRoom))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lines = self.gate.lines.lock();
        let line = &mut lines[self.trade.line as usize];
        if let Some(index) = line.iter().position(|waiter| Arc::ptr_eq(waiter, &self.waiter)) {
            line.remove(index);
        }
        let Some(first) = line.front().cloned() else {
            self.gate.word.fetch_and(!self.trade.line.flag(), SeqCst);
            return;
        };
        first.is_first.store(true, SeqCst);
        drop(lines);
        first.signal.notify_all();
    }
}

/// What a caller asks a [`Room`] for.
#[derive(Clone, Copy)]
pub(crate) enum Want {
    Pending(usize),
    InFlight(usize),
}

/// The room that one caller holds. Its drop is the only way in which room returns.
pub(crate) struct Room<G: Deref<Target = Gate>> {
    gate: G,
    held: Counts,
}

impl<G: Deref<Target = Gate>> Room<G> {
    #[inline(always)]
    pub(crate) fn empty(gate: G) -> Self {
        Self { gate, held: Counts::default() }
    }

    #[inline(always)]
    pub(crate) fn held(&self) -> Counts {
        self.held
    }

    /// Exchanges all that is held for `want`, in one step. A denial changes nothing.
    #[inline(always)]
    pub(crate) fn try_take(&mut self, want: Want) -> Result<(), Denied> {
        let trade = self.trade_for(want);
        self.gate.trade(trade, false).map(|()| self.held = trade.wanted)
    }

    /// As [`try_take`](Self::try_take), but waits in line, and takes the time out of `patience`.
    #[inline(always)]
    pub(crate) fn take(&mut self, want: Want, patience: &mut Duration) -> Result<(), Denied> {
        match self.try_take(want) {
            Err(Denied::NoRoom) => {}
            answer => return answer,
        }
        let trade = self.trade_for(want);
        let (answer, rest) = wait_in_turn(&self.gate, trade, *patience);
        *patience = rest;
        answer.map(|()| self.held = trade.wanted)
    }

    /// The async twin of [`take`](Self::take).
    pub(crate) async fn take_async(
        &mut self,
        want: Want,
        patience: &mut Duration,
    ) -> Result<(), Denied> {
        match self.try_take(want) {
            Err(Denied::NoRoom) => {}
            answer => return answer,
        }
        let (place, start) = (Place::join(&self.gate, self.trade_for(want)), Instant::now());
        let deadline = wait::deadline(*patience);
        let answer = wait::until_async(&place.waiter.signal, deadline, || place.ask()).await;
        *patience = patience.saturating_sub(start.elapsed());
        answer.unwrap_or(Err(Denied::NoRoom)).map(|()| self.held = place.trade.wanted)
    }

    /// The same room, held through an owning pointer to the same gate.
    pub(crate) fn into_owned(mut self, gate: Arc<Gate>) -> Room<Arc<Gate>> {
        debug_assert!(std::ptr::eq(&*self.gate, &*gate));
        Room { gate, held: mem::take(&mut self.held) }
    }

    #[inline(always)]
    fn trade_for(&self, want: Want) -> Trade {
        let (line, wanted) = match want {
            Want::Pending(pending) => (Line::Reserve, Counts { pending, in_flight: 0 }),
            Want::InFlight(in_flight) => (Line::Start, Counts { pending: 0, in_flight }),
        };
        Trade { line, held: self.held, wanted }
    }
}

/// Also returns what is left of `patience`. It borrows nothing of the caller's, which thus stays in registers.
#[cold]
fn wait_in_turn(gate: &Gate, trade: Trade, patience: Duration) -> (Result<(), Denied>, Duration) {
    let (place, start) = (Place::join(gate, trade), Instant::now());
    let answer = wait::until(&place.waiter.signal, wait::deadline(patience), || place.ask());
    (answer.unwrap_or(Err(Denied::NoRoom)), patience.saturating_sub(start.elapsed()))
}

impl<G: Deref<Target = Gate>> Drop for Room<G> {
    #[inline(always)]
    fn drop(&mut self) {
        let bits = self.held.bits();
        if bits != 0 {
            self.gate.announce(self.held, self.gate.word.fetch_sub(bits, SeqCst) - bits);
        }
    }
}
