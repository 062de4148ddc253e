//! A queue as operators use it.

use super::Queue;
use crate::api::{DeadLetter, MessageId, Page, Peeked, QueueStats, Setting};
use crate::call::{Done, FirstNow, Step};
use crate::error::Result;
use crate::queue::calls::{self, Counting, Listing, Redeclaring, Redriving};

impl Queue {
    /// Counts the messages by state.
    pub fn stats(&self) -> Result<QueueStats> {
        self.shared().run(self.stats_step())
    }

    /// The async twin of [`stats`](Self::stats).
    pub async fn stats_async(&self) -> Result<QueueStats> {
        self.shared().run_async(self.stats_step()).await
    }

    /// Lists ready, delayed and leased messages in id order, and leases none.
    pub fn peek(&self, page: Page) -> Result<Vec<Peeked>> {
        self.shared().run(self.peek_step(page))
    }

    /// The async twin of [`peek`](Self::peek).
    pub async fn peek_async(&self, page: Page) -> Result<Vec<Peeked>> {
        self.shared().run_async(self.peek_step(page)).await
    }

    /// Shows one message in whatever state, and leases nothing. `None` if it is gone. Its cost ignores the backlog.
    pub fn find(&self, id: MessageId) -> Result<Option<Peeked>> {
        self.shared().run(|| calls::find(&self.state, id).map(Done::now))
    }

    /// The async twin of [`find`](Self::find).
    pub async fn find_async(&self, id: MessageId) -> Result<Option<Peeked>> {
        self.shared().run_async(|| calls::find(&self.state, id).map(Done::now)).await
    }

    /// Lists dead letters in id order.
    pub fn dead_letters(&self, page: Page) -> Result<Vec<DeadLetter>> {
        self.shared().run(self.dead_letters_step(page))
    }

    /// The async twin of [`dead_letters`](Self::dead_letters).
    pub async fn dead_letters_async(&self, page: Page) -> Result<Vec<DeadLetter>> {
        self.shared().run_async(self.dead_letters_step(page)).await
    }

    /// Returns a dead letter to its old place in the queue, with its attempts and its time to live
    /// reset. False if the id names no dead letter.
    pub fn redrive(&self, id: MessageId) -> Result<bool> {
        self.shared().run(|| calls::redrive(&self.state, id))
    }

    /// The async twin of [`redrive`](Self::redrive).
    pub async fn redrive_async(&self, id: MessageId) -> Result<bool> {
        self.shared().run_async(|| calls::redrive(&self.state, id)).await
    }

    /// Redrives every dead letter, one by one, and returns the count.
    pub fn redrive_all(&self) -> Result<u64> {
        self.shared().run(self.redrive_all_step())
    }

    /// The async twin of [`redrive_all`](Self::redrive_all).
    pub async fn redrive_all_async(&self) -> Result<u64> {
        self.shared().run_async(self.redrive_all_step()).await
    }

    /// Removes a ready, delayed or dead message, and frees its dedupe key. False if the message is
    /// leased or gone.
    pub fn discard(&self, id: MessageId) -> Result<bool> {
        self.shared().run(|| calls::discard(&self.state, id))
    }

    /// The async twin of [`discard`](Self::discard).
    pub async fn discard_async(&self, id: MessageId) -> Result<bool> {
        self.shared().run_async(|| calls::discard(&self.state, id)).await
    }

    /// As [`discard`](Self::discard), but a leased message goes too. Its receipt is then no longer good, and a
    /// [`Worker`](crate::worker::Worker) interrupts its handler. False if the message is gone.
    pub fn cancel(&self, id: MessageId) -> Result<bool> {
        self.shared().run(|| self.cancel_step(id))
    }

    /// The async twin of [`cancel`](Self::cancel).
    pub async fn cancel_async(&self, id: MessageId) -> Result<bool> {
        self.shared().run_async(|| self.cancel_step(id)).await
    }

    /// Changes the settings given, all or none, and keeps the rest.
    ///
    /// ```
    /// use leaseq::{Engine, QueueSpec, Rate, Setting};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let calls = Engine::open(dir.path())?.declare(QueueSpec::new("calls").max_attempts(3))?;
    /// calls.alter(&[Setting::RateLimit(Some(Rate::per_second(10)))])?;
    /// assert_eq!(calls.spec().settings().max_attempts, Some(3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn alter(&self, settings: &[Setting]) -> Result<()> {
        self.shared().run(self.alter_step(settings))
    }

    /// The async twin of [`alter`](Self::alter).
    pub async fn alter_async(&self, settings: &[Setting]) -> Result<()> {
        self.shared().run_async(self.alter_step(settings)).await
    }

    /// Removes every message, leased and dead ones too, and frees all groups and dedupe keys.
    /// Returns how many messages there were.
    pub fn purge(&self) -> Result<u64> {
        self.shared().run(self.purge_step())
    }

    /// The async twin of [`purge`](Self::purge).
    pub async fn purge_async(&self) -> Result<u64> {
        self.shared().run_async(self.purge_step()).await
    }

    /// Stops deliveries until [`resume`](Self::resume), across restarts too. Enqueues and running
    /// leases go on.
    pub fn pause(&self) -> Result<()> {
        self.shared().run(|| calls::set_paused(&self.state, true).map(Done::from))
    }

    /// The async twin of [`pause`](Self::pause).
    pub async fn pause_async(&self) -> Result<()> {
        self.shared().run_async(|| calls::set_paused(&self.state, true).map(Done::from)).await
    }

    /// Ends a pause.
    pub fn resume(&self) -> Result<()> {
        self.shared().run(|| calls::set_paused(&self.state, false).map(Done::from))
    }

    /// The async twin of [`resume`](Self::resume).
    pub async fn resume_async(&self) -> Result<()> {
        self.shared().run_async(|| calls::set_paused(&self.state, false).map(Done::from)).await
    }

    fn redrive_all_step(&self) -> impl FnMut() -> Step<Done<u64>> {
        let mut redriving = Redriving::default();
        move || calls::redrive_all(&self.state, &mut redriving)
    }

    fn stats_step(&self) -> impl FnMut() -> Step<Done<QueueStats>> {
        let mut counting = Counting::default();
        move || calls::full_stats(&self.state, &mut counting).map(Done::now)
    }

    /// Unlike `stats`, it looks at no tenant.
    pub(crate) fn has_pending_step(&self) -> impl FnMut() -> Step<Done<bool>> {
        let first_now = FirstNow::default();
        move || calls::stats(&self.state, &first_now).map(|stats| Done::now(stats.pending() > 0))
    }

    pub(crate) fn cancel_step(&self, id: MessageId) -> Step<Done<bool>> {
        let done = calls::cancel(&self.state, id)?;
        if done.0 {
            self.shared().cancellations.announce(id);
        }
        Ok(done)
    }

    fn alter_step(&self, settings: &[Setting]) -> impl FnMut() -> Step<Done<()>> {
        let mut redeclaring = Redeclaring::default();
        move || self.shared().catalog.alter(&self.state, settings, &mut redeclaring).map(Done::from)
    }

    fn peek_step(&self, page: Page) -> impl FnMut() -> Step<Done<Vec<Peeked>>> {
        let mut listing = Listing::new(page);
        move || calls::peek(&self.state, &mut listing).map(Done::now)
    }

    fn dead_letters_step(&self, page: Page) -> impl FnMut() -> Step<Done<Vec<DeadLetter>>> {
        let mut listing = Listing::new(page);
        move || calls::dead_letters(&self.state, &mut listing).map(Done::now)
    }

    fn purge_step(&self) -> impl FnMut() -> Step<Done<u64>> {
        let first_now = FirstNow::default();
        move || calls::purge(&self.state, &first_now)
    }
}
