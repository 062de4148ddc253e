//! A queue as consumers use it: receiving and settling.

use std::time::Duration;
use std::{iter, mem, slice};

use super::Queue;
use crate::api::{Lease, Nack, Receipt, Receive, ReceiveParts};
use crate::call::driver::{self, Host, WaitLimit, answered};
use crate::call::{Done, FirstNow, Step};
use crate::error::Result;
use crate::limits;
use crate::queue::calls;

impl Queue {
    /// Leases the next message, and blocks until there is one or the engine closes.
    pub fn receive(&self) -> Result<Lease> {
        answered(self.receive_timeout(Duration::MAX))
    }

    /// The async twin of [`receive`](Self::receive).
    pub async fn receive_async(&self) -> Result<Lease> {
        answered(self.receive_timeout_async(Duration::MAX).await)
    }

    /// Leases the next message, if one is deliverable now.
    pub fn try_receive(&self) -> Result<Option<Lease>> {
        self.receive_timeout(Duration::ZERO)
    }

    /// Leases the next message, waiting up to `timeout` of real time for one.
    pub fn receive_timeout(&self, timeout: Duration) -> Result<Option<Lease>> {
        self.shared().keep_up();
        calls::single::receive(&self.state, Some, |is_empty| {
            if is_empty && timeout.is_zero() { Ok(None) } else { self.receive_in_steps(timeout) }
        })
    }

    /// The async twin of [`receive_timeout`](Self::receive_timeout).
    pub async fn receive_timeout_async(&self, timeout: Duration) -> Result<Option<Lease>> {
        self.shared().keep_up_elsewhere();
        if let Some(lease) = calls::single::receive(&self.state, Some, |_| Ok(None))? {
            return Ok(Some(lease));
        }
        let (mut lease, first_now) = (None, FirstNow::default());
        self.run_async(timeout, || self.receive_step(&first_now, &mut lease)).await?;
        Ok(lease)
    }

    /// Leases what `request` asks for, in delivery order. It blocks only if the request says to wait,
    /// and then only for the first message.
    pub fn receive_batch(&self, request: Receive) -> Result<Vec<Lease>> {
        let mut leases = Vec::new();
        self.receive_into(&request, &mut leases).map(|_| leases)
    }

    /// The async twin of [`receive_batch`](Self::receive_batch).
    pub async fn receive_batch_async(&self, request: Receive) -> Result<Vec<Lease>> {
        let mut leases = Vec::new();
        self.receive_into_async(&request, &mut leases).await.map(|_| leases)
    }

    /// As [`receive_batch`](Self::receive_batch), but adds to a buffer that the caller reuses, and
    /// returns how many it added.
    pub fn receive_into(&self, request: &Receive, leases: &mut Vec<Lease>) -> Result<usize> {
        if let ReceiveParts {
            count: 1, max_bytes: None, visibility: None, consumer: None, ..
        } = request.parts()
        {
            self.shared().keep_up();
            leases.reserve(1);
            let deliver = |lease| {
                leases.push(lease);
                true
            };
            if calls::single::receive(&self.state, deliver, |_| Ok(false))? {
                return Ok(1);
            }
        }
        self.receive_into_in_steps(request, leases)
    }

    /// The async twin of [`receive_into`](Self::receive_into).
    pub async fn receive_into_async(
        &self,
        request: &Receive,
        leases: &mut Vec<Lease>,
    ) -> Result<usize> {
        request.check()?;
        let first_now = FirstNow::default();
        let step = || self.receive_batch_step(request, &first_now, leases);
        Ok(driver::run_async(self.shared(), self.wait_limit(request), step).await?.unwrap_or(0))
    }

    /// Removes a message for good. False, with nothing changed, if the receipt is no longer good.
    pub fn ack(&self, receipt: Receipt) -> Result<bool> {
        self.shared().keep_up();
        calls::single::ack(&self.state, receipt).map_or_else(|| self.ack_in_steps(receipt), Ok)
    }

    /// The async twin of [`ack`](Self::ack).
    pub async fn ack_async(&self, receipt: Receipt) -> Result<bool> {
        self.shared()
            .run_async(self.ack_step(slice::from_ref(&receipt)))
            .await
            .map(|held| held == 1)
    }

    /// Acknowledges up to 10,000 messages with one wait, and returns how many receipts were good.
    pub fn ack_batch(&self, receipts: impl IntoIterator<Item = Receipt>) -> Result<usize> {
        self.shared().run(self.ack_step(&limits::collect_batch(receipts)?))
    }

    /// The async twin of [`ack_batch`](Self::ack_batch).
    pub async fn ack_batch_async(
        &self,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<usize> {
        let receipts = limits::collect_batch(receipts)?;
        self.shared().run_async(self.ack_step(&receipts)).await
    }

    /// As [`ack_batch`](Self::ack_batch), but says for each receipt, in order, whether it was good.
    pub fn ack_each(&self, receipts: impl IntoIterator<Item = Receipt>) -> Result<Vec<bool>> {
        self.shared().run(self.ack_each_step(&limits::collect_batch(receipts)?))
    }

    /// The async twin of [`ack_each`](Self::ack_each).
    pub async fn ack_each_async(
        &self,
        receipts: impl IntoIterator<Item = Receipt>,
    ) -> Result<Vec<bool>> {
        let receipts = limits::collect_batch(receipts)?;
        self.shared().run_async(self.ack_each_step(&receipts)).await
    }

    /// Reports a failed attempt. False, with nothing changed, if the receipt is no longer good.
    pub fn nack(&self, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        self.shared().run(|| self.shared().nack(&self.state, receipt, &nack))
    }

    /// The async twin of [`nack`](Self::nack).
    pub async fn nack_async(&self, receipt: Receipt, nack: Nack) -> Result<bool> {
        nack.check()?;
        self.shared().run_async(|| self.shared().nack(&self.state, receipt, &nack)).await
    }

    /// Gives a message back without spending the attempt. False, with nothing changed, if the receipt
    /// is no longer good.
    pub fn release(&self, receipt: Receipt) -> Result<bool> {
        self.release_after(receipt, Duration::ZERO)
    }

    /// The async twin of [`release`](Self::release).
    pub async fn release_async(&self, receipt: Receipt) -> Result<bool> {
        self.release_after_async(receipt, Duration::ZERO).await
    }

    /// As [`release`](Self::release), but the message is delayed for this long first. It keeps its group waiting.
    pub fn release_after(&self, receipt: Receipt, delay: Duration) -> Result<bool> {
        let delay_ms = limits::span("a delay", delay)?;
        self.shared().run(|| calls::release(&self.state, receipt, delay_ms))
    }

    /// The async twin of [`release_after`](Self::release_after).
    pub async fn release_after_async(&self, receipt: Receipt, delay: Duration) -> Result<bool> {
        let delay_ms = limits::span("a delay", delay)?;
        self.shared().run_async(|| calls::release(&self.state, receipt, delay_ms)).await
    }

    /// Sets a lease's deadline to `visibility` from now, which may be earlier than it was. False, with
    /// nothing changed, if the receipt is no longer good, or if the lease has lapsed and a limit on leases has been
    /// reached since.
    pub fn extend(&self, receipt: Receipt, visibility: Duration) -> Result<bool> {
        let visibility_ms = limits::visibility(visibility)?;
        self.shared().run(|| calls::extend(&self.state, receipt, visibility_ms).map(Done::now))
    }

    /// The async twin of [`extend`](Self::extend).
    pub async fn extend_async(&self, receipt: Receipt, visibility: Duration) -> Result<bool> {
        let visibility_ms = limits::visibility(visibility)?;
        self.shared()
            .run_async(|| calls::extend(&self.state, receipt, visibility_ms).map(Done::now))
            .await
    }

    fn wait_limit(&self, request: &Receive) -> WaitLimit<'_> {
        WaitLimit::on(&*self.state, request.parts().wait).spinning(request.parts().spin)
    }

    #[inline(never)]
    fn receive_in_steps(&self, timeout: Duration) -> Result<Option<Lease>> {
        let (mut lease, first_now) = (None, FirstNow::default());
        self.run(timeout, || self.receive_step(&first_now, &mut lease))?;
        Ok(lease)
    }

    #[inline(never)]
    fn receive_into_in_steps(&self, request: &Receive, leases: &mut Vec<Lease>) -> Result<usize> {
        request.check()?;
        let first_now = FirstNow::default();
        let step = || self.receive_batch_step(request, &first_now, leases);
        Ok(driver::run(self.shared(), self.wait_limit(request), step)?.unwrap_or(0))
    }

    #[inline(never)]
    fn ack_in_steps(&self, receipt: Receipt) -> Result<bool> {
        self.shared().run(self.ack_step(slice::from_ref(&receipt))).map(|held| held == 1)
    }

    #[inline]
    fn receive_step(&self, first_now: &FirstNow, lease: &mut Option<Lease>) -> Step<Done<usize>> {
        calls::receive(&self.state, Receive::up_to(1).parts(), first_now, |one| *lease = Some(one))
            .map(Done::now)
    }

    fn receive_batch_step(
        &self,
        request: &Receive,
        first_now: &FirstNow,
        leases: &mut Vec<Lease>,
    ) -> Step<Done<usize>> {
        let request = request.parts();
        let deliver = |lease| {
            leases.reserve(if leases.capacity() == 0 { request.count.min(256) } else { 1 });
            leases.push(lease);
        };
        calls::receive(&self.state, request, first_now, deliver).map(Done::now)
    }

    #[inline]
    pub(crate) fn ack_step<'a>(
        &'a self,
        mut receipts: &'a [Receipt],
    ) -> impl FnMut() -> Step<Done<usize>> + 'a {
        let mut held = 0;
        move || {
            calls::ack(&self.state, &mut receipts, &mut held, |_, _| {})
                .map(|ticket| Done(held, ticket))
        }
    }

    pub(crate) fn ack_each_step<'a>(
        &'a self,
        mut receipts: &'a [Receipt],
    ) -> impl FnMut() -> Step<Done<Vec<bool>>> + 'a {
        let (mut held, mut answers) = (0, Vec::with_capacity(receipts.len()));
        move || {
            let answer = |count, has_held| answers.extend(iter::repeat_n(has_held, count));
            let ticket = calls::ack(&self.state, &mut receipts, &mut held, answer)?;
            Ok(Done(mem::take(&mut answers), ticket))
        }
    }
}
