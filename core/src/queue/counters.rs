//! How much a queue holds, and its caps, counted without a lock.

use crossbeam_utils::CachePadded;

use super::rules::{Amount, Totals};
use crate::sync::shim::AtomicU64;
use crate::sync::shim::Ordering::{Relaxed, SeqCst};

/// Which cap refused an amount.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cap {
    Messages(u64),
    Bytes(u64),
}

/// What has entered less what has left. Producers and consumers each write a line of their own.
pub(super) struct Counters {
    entered: CachePadded<Entered>,
    left: CachePadded<Left>,
}

struct Entered {
    counts: Counts,
    /// Old readings of what has left, which keep producers off the consumers' cache line. A stale one
    /// is too low, which only costs a fresh reading, so these are `Relaxed` and pair with nothing.
    messages_seen_leaving: AtomicU64,
    bytes_seen_leaving: AtomicU64,
    /// Messages that were there at open, or that entered and then could not be stored.
    not_enqueued: AtomicU64,
}

struct Left {
    counts: Counts,
    /// Leases granted in the ring.
    leased: AtomicU64,
    /// Those of them that ended otherwise than by an ack in the ring.
    unleased: AtomicU64,
    /// Messages that left otherwise than by an ack in the ring. Those acks are what remains of
    /// `counts`, so the commonest call has no counter of its own to raise.
    others: AtomicU64,
}

struct Counts {
    messages: AtomicU64,
    payload_bytes: AtomicU64,
    attribute_bytes: AtomicU64,
}

impl Counts {
    fn new(amount: Amount) -> Self {
        Self {
            messages: AtomicU64::new(amount.messages),
            payload_bytes: AtomicU64::new(amount.payload_bytes),
            attribute_bytes: AtomicU64::new(amount.attribute_bytes),
        }
    }

    #[inline]
    fn add_attributes(&self, amount: Amount) {
        if amount.attribute_bytes != 0 {
            self.attribute_bytes.fetch_add(amount.attribute_bytes, SeqCst);
        }
    }
}

impl Counters {
    pub(super) fn new(held: Amount) -> Self {
        let entered = Entered {
            counts: Counts::new(held),
            messages_seen_leaving: AtomicU64::new(0),
            bytes_seen_leaving: AtomicU64::new(0),
            not_enqueued: AtomicU64::new(held.messages),
        };
        let [leased, unleased, others] = [0; 3].map(AtomicU64::new);
        let left = Left { counts: Counts::new(Amount::default()), leased, unleased, others };
        Self { entered: entered.into(), left: left.into() }
    }

    /// Counts `amount` in, unless that passes a cap. `credit` is about to leave in the same step, and
    /// a step that adds nothing on balance is always allowed.
    ///
    /// A producer that loses a race for the last bytes takes its messages back out, and calls `undone`:
    /// for a moment they may have kept another out.
    #[inline]
    pub(super) fn enter(
        &self,
        amount: Amount,
        credit: Amount,
        (max_messages, max_bytes): (Option<u64>, Option<u64>),
        undone: impl FnOnce(),
    ) -> Result<(), Cap> {
        let (entered, left) = (&*self.entered, &self.left.counts);
        let messages = Gauge {
            entered: &entered.counts.messages,
            seen_leaving: &entered.messages_seen_leaving,
            left: &left.messages,
            amount: amount.messages,
            limit: max_messages.filter(|_| amount.messages > credit.messages),
            credit: credit.messages,
        };
        let bytes = Gauge {
            entered: &entered.counts.payload_bytes,
            seen_leaving: &entered.bytes_seen_leaving,
            left: &left.payload_bytes,
            amount: amount.payload_bytes,
            limit: max_bytes.filter(|_| amount.payload_bytes > credit.payload_bytes),
            credit: credit.payload_bytes,
        };
        bytes.check().map_err(Cap::Bytes)?;
        messages.enter().map_err(Cap::Messages)?;
        if let Err(limit) = bytes.enter() {
            entered.counts.messages.fetch_sub(amount.messages, SeqCst);
            undone();
            return Err(Cap::Bytes(limit));
        }
        entered.counts.add_attributes(amount);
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
    #[inline]
    pub(super) fn leave_leased(&self, amount: Amount) {
        self.left.counts.messages.fetch_add(amount.messages, SeqCst);
        self.left.counts.payload_bytes.fetch_add(amount.payload_bytes, SeqCst);
        self.left.counts.add_attributes(amount);
    }

    /// Counts out any others.
    pub(super) fn leave(&self, amount: Amount) {
        self.left.others.fetch_add(amount.messages, SeqCst);
        self.leave_leased(amount);
    }

    /// Notes that messages which have entered will leave without having been stored.
    pub(super) fn disown(&self, messages: u64) {
        self.entered.not_enqueued.fetch_add(messages, SeqCst);
    }

    #[inline]
    pub(super) fn lease(&self, messages: u64) {
        self.left.leased.fetch_add(messages, SeqCst);
    }

    /// Notes that leased messages have left the ring otherwise than by an ack.
    pub(super) fn unlease(&self, messages: u64) {
        self.left.unleased.fetch_add(messages, SeqCst);
    }

    pub(super) fn leased_in_ring(&self) -> u64 {
        let Totals { delivered, acked, .. } = self.totals();
        delivered.saturating_sub(acked + self.left.unleased.load(SeqCst))
    }

    /// All enqueues, and the ring's deliveries and acks.
    pub(super) fn totals(&self) -> Totals {
        let less =
            |all: &AtomicU64, part: &AtomicU64| all.load(SeqCst).saturating_sub(part.load(SeqCst));
        Totals {
            enqueued: less(&self.entered.counts.messages, &self.entered.not_enqueued),
            acked: less(&self.left.counts.messages, &self.left.others),
            delivered: self.left.leased.load(SeqCst),
        }
    }

    pub(super) fn held(&self) -> Amount {
        let held = |count: fn(&Counts) -> &AtomicU64| {
            let left = count(&self.left.counts).load(SeqCst);
            count(&self.entered.counts).load(SeqCst).saturating_sub(left)
        };
        Amount {
            messages: held(|counts| &counts.messages),
            payload_bytes: held(|counts| &counts.payload_bytes),
            attribute_bytes: held(|counts| &counts.attribute_bytes),
        }
    }
}

/// One count, and an amount that wants to enter it.
struct Gauge<'a> {
    entered: &'a AtomicU64,
    seen_leaving: &'a AtomicU64,
    left: &'a AtomicU64,
    amount: u64,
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
        let fits = |left: u64| (entered + self.amount - self.credit).saturating_sub(left) <= limit;
        fits(self.seen_leaving.load(Relaxed)) || {
            let left = self.left.load(SeqCst);
            self.seen_leaving.store(left, Relaxed);
            fits(left)
        }
    }
}
