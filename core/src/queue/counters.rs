//! How much a queue holds, and its caps, counted without a lock.

use crossbeam_utils::CachePadded;

use super::lanes::{Count, Lanes};
use super::rules::{Amount, Cap, Totals};
use crate::sync::shim::Ordering::{Relaxed, SeqCst};
use crate::sync::shim::{AtomicU64, MODEL, tracks_pins};

/// A queue gets [`Lanes`] once this many messages have entered.
const BUSY_MESSAGES: u64 = if MODEL { 0 } else { 1024 };

/// What has entered less what has left. Each [`Count`] is the sum of a shared counter and of the threads' lanes.
/// Producers and consumers each write a line of their own.
pub(super) struct Counters {
    lanes: Lanes,
    entered: CachePadded<Entered>,
    left: CachePadded<Left>,
}

struct Entered {
    counts: [AtomicU64; 3],
    /// Old readings of what has left, which keep producers off the consumers' cache line. A stale one
    /// is too low, which only costs a fresh reading, so these are `Relaxed` and pair with nothing.
    messages_seen_leaving: AtomicU64,
    bytes_seen_leaving: AtomicU64,
    /// Messages that were there at open, or that entered and then could not be stored.
    not_enqueued: AtomicU64,
}

struct Left {
    counts: [AtomicU64; 5],
    /// The leases in the ring that ended otherwise than by an ack in the ring.
    unleased: AtomicU64,
}

impl Counters {
    pub(super) fn new(held: Amount) -> Self {
        let entered = Entered {
            counts: [held.messages, held.payload_bytes, held.attribute_bytes].map(AtomicU64::new),
            messages_seen_leaving: AtomicU64::new(0),
            bytes_seen_leaving: AtomicU64::new(0),
            not_enqueued: AtomicU64::new(held.messages),
        };
        let left = Left { counts: [0; 5].map(AtomicU64::new), unleased: AtomicU64::new(0) };
        Self { lanes: Lanes::new(), entered: entered.into(), left: left.into() }
    }

    /// Counts `amount` in, unless that passes a cap. `credit` is about to leave in the same step, and
    /// a step that adds nothing on balance is always allowed.
    ///
    /// A producer that loses a race for the last bytes takes its messages back out, and calls `undone`:
    /// for a moment they may have kept another out.
    #[inline(always)]
    pub(super) fn enter(
        &self,
        amount: Amount,
        credit: Amount,
        caps: (Option<u64>, Option<u64>),
        undone: impl FnOnce(),
    ) -> Result<(), Cap> {
        if caps != (None, None) {
            return self.enter_under(caps, amount, credit, undone);
        }
        let (messages, bytes) = (Count::EnteredMessages, Count::EnteredPayloadBytes);
        let attributes = (Count::EnteredAttributeBytes, amount.attribute_bytes);
        let is_shared =
            self.add([(messages, amount.messages), (bytes, amount.payload_bytes), attributes]);
        // Only a hint, so it needs no ordering.
        if is_shared && tracks_pins() && self.shared(messages).load(Relaxed) > BUSY_MESSAGES {
            self.lanes.open();
        }
        Ok(())
    }

    #[inline]
    fn enter_under(
        &self,
        (max_messages, max_bytes): (Option<u64>, Option<u64>),
        amount: Amount,
        credit: Amount,
        undone: impl FnOnce(),
    ) -> Result<(), Cap> {
        self.lanes.close();
        let gauge =
            |[entered, left]: [Count; 2], seen_leaving, amount, credit, limit: Option<u64>| {
                // What has left is read first, so that the lanes never seem to hold less than they do.
                let credit_in_lanes = self.lanes.sum(left);
                Gauge {
                    entered: self.shared(entered),
                    seen_leaving,
                    left: self.shared(left),
                    amount,
                    in_lanes: self.lanes.sum(entered),
                    limit: limit.filter(|_| amount > credit),
                    credit: credit + credit_in_lanes,
                }
            };
        let Entered { messages_seen_leaving, bytes_seen_leaving, .. } = &*self.entered;
        let counts = [Count::EnteredMessages, Count::LeftMessages];
        let messages =
            gauge(counts, messages_seen_leaving, amount.messages, credit.messages, max_messages);
        let counts = [Count::EnteredPayloadBytes, Count::LeftPayloadBytes];
        let bytes = gauge(
            counts,
            bytes_seen_leaving,
            amount.payload_bytes,
            credit.payload_bytes,
            max_bytes,
        );
        bytes.check().map_err(Cap::Bytes)?;
        messages.enter().map_err(Cap::Messages)?;
        if let Err(limit) = bytes.enter() {
            messages.entered.fetch_sub(amount.messages, SeqCst);
            undone();
            return Err(Cap::Bytes(limit));
        }
        self.add([(Count::EnteredAttributeBytes, amount.attribute_bytes)]);
        Ok(())
    }

    /// Whether [`enter`](Self::enter) would succeed now.
    pub(super) fn would_fit(
        &self,
        amount: Amount,
        credit: Amount,
        caps: (Option<u64>, Option<u64>),
    ) -> bool {
        let (free_messages, free_bytes) = self.free(caps);
        amount.messages <= credit.messages.saturating_add(free_messages)
            && amount.payload_bytes <= credit.payload_bytes.saturating_add(free_bytes)
    }

    /// The messages and payload bytes that the caps have room for.
    pub(super) fn free(&self, (max_messages, max_bytes): (Option<u64>, Option<u64>)) -> (u64, u64) {
        let held = self.held();
        let free =
            |limit: Option<u64>, held| limit.map_or(u64::MAX, |limit| limit.saturating_sub(held));
        (free(max_messages, held.messages), free(max_bytes, held.payload_bytes))
    }

    /// Counts out messages that were leased in the ring.
    #[inline(always)]
    pub(super) fn leave_leased(&self, amount: Amount) {
        self.add([
            (Count::LeftMessages, amount.messages),
            (Count::LeftPayloadBytes, amount.payload_bytes),
            (Count::LeftAttributeBytes, amount.attribute_bytes),
        ]);
    }

    /// Counts out any others.
    pub(super) fn leave(&self, amount: Amount) {
        self.add([(Count::Others, amount.messages)]);
        self.leave_leased(amount);
    }

    /// Notes that messages which have entered will leave without having been stored.
    pub(super) fn disown(&self, messages: u64) {
        self.entered.not_enqueued.fetch_add(messages, SeqCst);
    }

    #[inline(always)]
    pub(super) fn lease(&self, messages: u64) {
        self.add([(Count::Leased, messages)]);
    }

    /// Notes that leased messages have left the ring otherwise than by an ack.
    pub(super) fn unlease(&self, messages: u64) {
        self.left.unleased.fetch_add(messages, SeqCst);
    }

    pub(super) fn leased_in_ring(&self) -> u64 {
        // A queue that has always had limits spares itself the other sums.
        if self.get(Count::Leased) == 0 {
            return 0;
        }
        let Totals { delivered, acked, .. } = self.totals();
        delivered.saturating_sub(acked + self.left.unleased.load(SeqCst))
    }

    /// All enqueues, and the ring's deliveries and acks.
    pub(super) fn totals(&self) -> Totals {
        let entered = self.get(Count::EnteredMessages);
        Totals {
            enqueued: entered.saturating_sub(self.entered.not_enqueued.load(SeqCst)),
            acked: self.get(Count::LeftMessages).saturating_sub(self.get(Count::Others)),
            delivered: self.get(Count::Leased),
        }
    }

    pub(super) fn held(&self) -> Amount {
        let held = |entered, left| {
            let left = self.get(left);
            self.get(entered).saturating_sub(left)
        };
        Amount {
            messages: held(Count::EnteredMessages, Count::LeftMessages),
            payload_bytes: held(Count::EnteredPayloadBytes, Count::LeftPayloadBytes),
            attribute_bytes: held(Count::EnteredAttributeBytes, Count::LeftAttributeBytes),
        }
    }

    /// Says whether it had to use the shared counters.
    #[inline(always)]
    fn add<const N: usize>(&self, amounts: [(Count, u64); N]) -> bool {
        let lane = self.lanes.own();
        for (count, amount) in amounts {
            match lane {
                _ if amount == 0 => {}
                Some(lane) => lane.add(count, amount),
                None => _ = self.shared(count).fetch_add(amount, SeqCst),
            }
        }
        lane.is_none()
    }

    fn get(&self, count: Count) -> u64 {
        self.shared(count).load(SeqCst) + self.lanes.sum(count)
    }

    #[inline(always)]
    fn shared(&self, count: Count) -> &AtomicU64 {
        match (count as usize).checked_sub(self.entered.counts.len()) {
            Some(index) => &self.left.counts[index],
            None => &self.entered.counts[count as usize],
        }
    }
}

/// One count, and an amount that wants to enter it.
struct Gauge<'a> {
    entered: &'a AtomicU64,
    seen_leaving: &'a AtomicU64,
    left: &'a AtomicU64,
    amount: u64,
    /// What had entered through the lanes before the queue had a cap. `credit` has what left through them.
    in_lanes: u64,
    credit: u64,
    limit: Option<u64>,
}

impl Gauge<'_> {
    /// Fails with the limit if the amount does not fit now.
    #[inline]
    fn check(&self) -> Result<(), u64> {
        self.limit.filter(|&limit| !self.fits(self.entered.load(SeqCst), limit)).map_or(Ok(()), Err)
    }

    #[inline]
    fn enter(&self) -> Result<(), u64> {
        let Some(limit) = self.limit else {
            self.entered.fetch_add(self.amount, SeqCst);
            return Ok(());
        };
        let add = |entered: u64| self.fits(entered, limit).then_some(entered + self.amount);
        self.entered.fetch_update(SeqCst, SeqCst, add).map(drop).map_err(|_| limit)
    }

    #[inline]
    fn fits(&self, entered: u64, limit: u64) -> bool {
        let fits = |left: u64| {
            (entered + self.in_lanes + self.amount).saturating_sub(self.credit + left) <= limit
        };
        fits(self.seen_leaving.load(Relaxed)) || {
            let left = self.left.load(SeqCst);
            self.seen_leaving.store(left, Relaxed);
            fits(left)
        }
    }
}
