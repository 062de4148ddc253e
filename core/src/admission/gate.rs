//! The two counts of a channel, and the callers who wait in line for them.
//!
//! While nobody waits, each of reserve, start and release is one atomic update. A caller who finds no
//! room joins a line, whose flag then turns newcomers away: only the first in line may take room.

use std::collections::VecDeque;
use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::wait;
use crate::sync::shim::{AtomicBool, AtomicU64, Mutex, Ordering::SeqCst};
use crate::sync::signal::Signal;

const COUNT_BITS: u32 = 30;
pub(crate) const MAX_CAPACITY: usize = (1 << COUNT_BITS) - 1;
const COUNTS: u64 = (1 << (2 * COUNT_BITS)) - 1;
const CLOSED: u64 = 1 << 63;

/// Numbers of messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) pending: usize,
    pub(crate) in_flight: usize,
}

impl Counts {
    #[inline]
    fn of(word: u64) -> Self {
        let field = |shift: u32| (word >> shift) as usize & MAX_CAPACITY;
        Self { pending: field(0), in_flight: field(COUNT_BITS) }
    }

    #[inline]
    fn bits(self) -> u64 {
        self.pending as u64 | (self.in_flight as u64) << COUNT_BITS
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denied {
    NoRoom,
    Closed,
}

#[derive(Clone, Copy)]
enum Line {
    Reserve,
    Start,
}

impl Line {
    #[inline]
    fn flag(self) -> u64 {
        1 << (2 * COUNT_BITS + self as u32)
    }
}

/// An exchange of the room that a caller holds for the room that it wants.
#[derive(Clone, Copy)]
struct Trade {
    line: Line,
    held: Counts,
    wanted: Counts,
}

struct Waiter {
    is_first: AtomicBool,
    signal: Signal,
}

pub(crate) struct Gate {
    /// Bits 0 to 29 count pending messages, and 30 to 59 those in flight. Bits 60 and 61 say that a
    /// [`Line`] has somebody in it, and change only under the lock. Bit 63 is [`CLOSED`].
    word: AtomicU64,
    limits: Counts,
    lines: Mutex<[VecDeque<Arc<Waiter>>; 2]>,
    /// Notified when the gate closes, and when both counts reach zero.
    calm: Signal,
}

impl Gate {
    pub(crate) fn new(limits: Counts) -> Self {
        assert!(limits.pending.max(limits.in_flight) <= MAX_CAPACITY);
        let lines = Mutex::new(Default::default());
        Self { word: AtomicU64::new(0), limits, lines, calm: Signal::new() }
    }

    #[inline]
    pub(crate) fn limits(&self) -> Counts {
        self.limits
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts::of(self.word.load(SeqCst))
    }

    /// How many callers wait for room.
    pub(crate) fn waiting(&self) -> usize {
        self.lines.lock().iter().map(VecDeque::len).sum()
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.word.load(SeqCst) & CLOSED != 0
    }

    /// Denies all room from now on, and wakes those who wait.
    pub(crate) fn close(&self) {
        self.word.fetch_or(CLOSED, SeqCst);
        let waiters: Vec<_> = self.lines.lock().iter().flatten().cloned().collect();
        waiters.iter().for_each(|waiter| waiter.signal.notify_all());
        self.calm.notify_all();
    }

    /// Blocks until `holds`, which may ask whether the gate is closed or idle. False on a timeout.
    pub(crate) fn wait_until(&self, holds: fn(&Self) -> bool, timeout: Duration) -> bool {
        wait::until(&self.calm, wait::deadline(timeout), || holds(self).then_some(())).is_some()
    }

    /// The async twin of [`wait_until`](Self::wait_until).
    pub(crate) async fn until(&self, holds: fn(&Self) -> bool, timeout: Duration) -> bool {
        let check = || holds(self).then_some(());
        wait::until_async(&self.calm, wait::deadline(timeout), check).await.is_some()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.word.load(SeqCst) & COUNTS == 0
    }

    #[inline]
    fn trade(&self, trade: Trade, is_first: bool) -> Result<(), Denied> {
        // Whoever wants nothing overtakes nobody.
        let barred = if is_first || trade.wanted.bits() == 0 { 0 } else { trade.line.flag() };
        let exchange = |word: u64| {
            let (now, wanted) = (Counts::of(word - trade.held.bits()), trade.wanted);
            let fits = now.pending + wanted.pending <= self.limits.pending
                && now.in_flight + wanted.in_flight <= self.limits.in_flight;
            (fits && word & (CLOSED | barred) == 0)
                .then(|| word - trade.held.bits() + wanted.bits())
        };
        match self.word.fetch_update(SeqCst, SeqCst, exchange) {
            Ok(before) => {
                self.announce(trade.held, before - trade.held.bits() + trade.wanted.bits());
                Ok(())
            }
            Err(word) if word & CLOSED != 0 => Err(Denied::Closed),
            Err(_) => Err(Denied::NoRoom),
        }
    }

    /// Wakes whoever can use the room that was just `freed`, leaving `word`.
    #[inline]
    fn announce(&self, freed: Counts, word: u64) {
        for (line, freed) in [(Line::Reserve, freed.pending), (Line::Start, freed.in_flight)] {
            if freed > 0 && word & line.flag() != 0 {
                self.wake_first(line);
            }
        }
        if word & COUNTS == 0 {
            self.calm.notify_all();
        }
    }

    #[cold]
    fn wake_first(&self, line: Line) {
        let first = self.lines.lock()[line as usize].front().cloned();
        if let Some(first) = first {
            first.signal.notify_all();
        }
    }
}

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
    #[inline]
    pub(crate) fn empty(gate: G) -> Self {
        Self { gate, held: Counts::default() }
    }

    #[inline]
    pub(crate) fn held(&self) -> Counts {
        self.held
    }

    /// Exchanges all that is held for `want`, in one step. A denial changes nothing.
    #[inline]
    pub(crate) fn try_take(&mut self, want: Want) -> Result<(), Denied> {
        let trade = self.trade_for(want);
        self.gate.trade(trade, false).map(|()| self.held = trade.wanted)
    }

    /// As [`try_take`](Self::try_take), but waits in line, and takes the time out of `patience`.
    #[inline]
    pub(crate) fn take(&mut self, want: Want, patience: &mut Duration) -> Result<(), Denied> {
        match self.try_take(want) {
            Err(Denied::NoRoom) => self.take_in_turn(want, patience),
            answer => answer,
        }
    }

    #[cold]
    fn take_in_turn(&mut self, want: Want, patience: &mut Duration) -> Result<(), Denied> {
        let (place, start) = (Place::join(&self.gate, self.trade_for(want)), Instant::now());
        let answer = wait::until(&place.waiter.signal, wait::deadline(*patience), || place.ask());
        *patience = patience.saturating_sub(start.elapsed());
        answer.unwrap_or(Err(Denied::NoRoom)).map(|()| self.held = place.trade.wanted)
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

    #[inline]
    fn trade_for(&self, want: Want) -> Trade {
        let (line, wanted) = match want {
            Want::Pending(pending) => (Line::Reserve, Counts { pending, in_flight: 0 }),
            Want::InFlight(in_flight) => (Line::Start, Counts { pending: 0, in_flight }),
        };
        Trade { line, held: self.held, wanted }
    }
}

impl<G: Deref<Target = Gate>> Drop for Room<G> {
    #[inline]
    fn drop(&mut self) {
        let bits = self.held.bits();
        if bits != 0 {
            self.gate.announce(self.held, self.gate.word.fetch_sub(bits, SeqCst) - bits);
        }
    }
}
