//! Limits on leases and on the rate of deliveries, for a queue or for one tenant.

use crate::api::Rate;
use crate::clock::{Millis, span_ms};

const NANOS_PER_MILLI: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limit {
    max_leased: Option<u32>,
    /// What one delivery takes of a [`Credit`]. Zero if there is no rate.
    cost_ns: u64,
    /// What a full credit holds.
    burst_ns: u64,
}

/// What is left of a burst, as the time at which it will be whole again. Each delivery moves that on by its cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Credit {
    pub(crate) full_at_ns: u64,
}

impl Limit {
    pub(super) fn new(max_leased: Option<u32>, rate: Option<Rate>) -> Self {
        let (count, period_ms) =
            rate.map_or((1, 0), |it| (it.count.max(1).into(), span_ms(it.period)));
        let cost_ns = period_ms.saturating_mul(NANOS_PER_MILLI).div_ceil(count);
        Self { max_leased, cost_ns, burst_ns: cost_ns.saturating_mul(count) }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.max_leased.is_some() || self.has_rate()
    }

    pub(crate) fn counts_leases(&self) -> bool {
        self.max_leased.is_some()
    }

    #[inline]
    pub(crate) fn has_rate(&self) -> bool {
        self.cost_ns > 0
    }

    /// Until when the next delivery has to wait, if it has to. `NEVER` stands for the end of a lease.
    #[inline]
    pub(crate) fn holds_until(
        &self,
        leased: impl FnOnce() -> u64,
        credit: &mut Credit,
        now: Millis,
    ) -> Option<Millis> {
        if self.max_leased.is_some_and(|most| leased() >= most.into()) {
            return Some(Millis::NEVER);
        }
        let latest_ns = now.0 * NANOS_PER_MILLI + self.burst_ns;
        // A slower rate, which has been replaced, may have left a debt of more than one burst.
        credit.full_at_ns = credit.full_at_ns.min(latest_ns);
        let short_ns = (credit.full_at_ns + self.cost_ns).saturating_sub(latest_ns);
        (short_ns > 0).then(|| now.plus(short_ns.div_ceil(NANOS_PER_MILLI)))
    }

    pub(crate) fn allows_another_lease(&self, leased: u64) -> bool {
        self.max_leased.is_none_or(|most| leased < most.into())
    }

    #[inline]
    pub(crate) fn spend(&self, credit: &mut Credit, now: Millis) {
        let from_ns = credit.full_at_ns.max(now.0 * NANOS_PER_MILLI);
        credit.full_at_ns = if self.has_rate() { from_ns + self.cost_ns } else { 0 };
    }
}

impl Credit {
    /// Zero if no rate has taken from it.
    #[inline]
    pub(crate) fn full_at(self) -> Millis {
        Millis(self.full_at_ns.div_ceil(NANOS_PER_MILLI))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn no_span_has_more_than_a_burst_and_its_share_and_no_wait_is_too_long() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, period_ms) = (random.u64(1..8), random.u64(1..40));
            let limit =
                Limit::new(None, Some(Rate::new(count as u32, Duration::from_millis(period_ms))));
            let (mut credit, mut now, mut times) = (Credit::default(), Millis(1 << 40), Vec::new());
            for _ in 0..60 {
                now = now.plus(if random.u8(..10) == 0 { random.u64(..2 * period_ms) } else { 0 });
                if let Some(until) = limit.holds_until(|| 0, &mut credit, now) {
                    assert!(times.len() >= count as usize, "seed {seed}");
                    assert!(until <= now.plus(period_ms.div_ceil(count)), "seed {seed}");
                    assert_eq!(
                        limit.holds_until(|| 0, &mut credit, Millis(until.0 - 1)),
                        Some(until)
                    );
                    now = until;
                    assert_eq!(limit.holds_until(|| 0, &mut credit, now), None, "seed {seed}");
                }
                limit.spend(&mut credit, now);
                times.push(now.0);
                for (earlier, since) in times.iter().rev().zip(1..) {
                    assert!(since <= count + (now.0 - earlier) * count / period_ms, "seed {seed}");
                }
            }
        }
    }
}
